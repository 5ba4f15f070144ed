"""The manual and the docstrings are complete, and the manual's examples run.

Each page's Python blocks and `$ gpzoo` lines run in order, in an empty folder.
"""

import inspect
import re
import shlex
from pathlib import Path

import jax
import pytest
from expected import expects

import gpzoo
from gpzoo._cli import main

pytestmark = pytest.mark.optimised

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)
# Users are handed these, and never call their constructors.
RETURNED = (gpzoo.Fit, gpzoo.Prediction)


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name)
@expects("The posterior has several modes")
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "example"}
    try:
        for language, code in BLOCK.findall(page.read_text()):
            if language == "python":
                exec(compile(code, page.name, "exec"), namespace)
                continue
            for command in re.findall(r"^\$ gpzoo (.*)$", code.replace("\\\n", " "), re.MULTILINE):
                assert not main(shlex.split(command.partition(" > ")[0], comments=True)), command
    finally:
        jax.config.update("jax_enable_x64", False)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_example_needs_the_arviz_package_that_python_3_11_lacks(page):
    assert re.findall(r"(?:import|from) arviz\b.*|\b(?:arviz|az)\.\w+\(.*", page.read_text()) == []


def public_names(module):
    """Yield the full name and the object of everything public, in this module and in the public modules in it."""
    for name in dir(module) if module is gpzoo else module.__all__:
        member = getattr(module, name)
        yield from public_names(member) if inspect.ismodule(member) else [(f"{module.__name__}.{name}", member)]


def test_the_reference_names_everything_public():
    text = (ROOT / "docs" / "api.md").read_text()
    names = [name.rpartition(".")[2] for name, _ in public_names(gpzoo)]
    assert [name for name in names if not re.search(rf"[`.]{name}\b", text)] == []


def test_the_readme_lists_every_page():
    text = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in text] == []


def public_callables(module):
    """Yield each public class and function, and each method that gpzoo gives a class, with all that it overrides."""
    for name, member in public_names(module):
        if callable(member) and (member.__module__ or "").startswith("gpzoo"):
            yield name, (member.__mro__ if inspect.isclass(member) else [member])
        for inner, method in inspect.getmembers(member) if inspect.isclass(member) else ():
            function = getattr(method, "fget", getattr(method, "func", method))
            is_ours = inspect.isroutine(function) and (getattr(function, "__module__", None) or "").startswith("gpzoo")
            if is_ours and not inner.startswith("_"):
                yield f"{name}.{inner}", [getattr(base, inner) for base in member.__mro__ if hasattr(base, inner)]


def undescribed(member, *inherited):
    """Return the arguments that have no entry `name: text` in the docstring, or in that of what it inherits from."""
    if not inspect.getdoc(member):
        return ["the docstring"]
    is_class = inspect.isclass(member)
    if not callable(member) or (is_class and issubclass(member, BaseException)) or member in RETURNED:
        return []
    text = "\n".join(inspect.getdoc(owner) or "" for owner in (member, *inherited))
    described = re.findall(r"\w+", " ".join(re.findall(r"^ {4}([\w*, ]+): \S", text, re.MULTILINE)))
    return [name for name in inspect.signature(member).parameters if name not in ("self", *described)]


def test_an_argument_that_is_only_mentioned_is_not_described():
    def scale(x, factor, *more):
        """Multiply x by factor.

        Args:
            x: The values, and not the factor: that is left out.
            *more: Further values.
        """

    assert undescribed(scale) == ["factor"]


def test_every_public_argument_is_described():
    assert {name: missing for name, line in public_callables(gpzoo) if (missing := undescribed(*line))} == {}


@pytest.mark.parametrize("page", sorted((ROOT / "docs").glob("case_*.md")), ids=lambda page: page.name)
def test_a_case_study_shows_its_model_as_the_zoo_has_it(page):
    (shown,) = re.findall(r"^```py\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    assert (ROOT / "models" / f"{page.stem.removeprefix('case_')}.py").read_text().endswith(shown)
