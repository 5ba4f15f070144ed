import ast
import pkgutil
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def entries(folder):
    return {path.stem for path in (ROOT / folder).iterdir() if not path.name.startswith((".", "_"))} - {"README"}


def test_each_question_has_one_experiment_and_one_folder_of_results():
    assert entries("experiments") - {"gallery", "make_results"} == entries("results")


@pytest.mark.parametrize("folder", ["experiments", "results"])
def test_the_readme_links_to_the_files_of_every_question(folder):
    links = re.findall(r"\]\(([^)]+)\)", (ROOT / folder / "README.md").read_text(encoding="utf-8"))
    assert [link for link in links if not (ROOT / folder / link).exists()] == []
    assert {Path(Path(link).parts[0]).stem for link in links} >= entries("results")


def names_from_gpzoo(script):
    """Yield the full name of each thing that a script imports from gpzoo, or reads from `gz`."""
    for node in ast.walk(ast.parse(script.read_bytes())):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("gpzoo"):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Attribute) and ast.unparse(node.value) == "gz":
            yield f"gpzoo.{node.attr}"


@pytest.mark.parametrize("folder", ["experiments", "benchmarks"])
def test_the_names_that_scripts_take_from_gpzoo_exist(folder):
    scripts = [*(ROOT / folder).glob("*.py"), *(ROOT / folder).glob("[a-z]*/**/*.py")]
    names = {name for script in scripts for name in names_from_gpzoo(script)}
    assert "gpzoo.GP" in names
    assert [name for name in names if pkgutil.resolve_name(name) is None] == []
