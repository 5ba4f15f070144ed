"""MkDocs hooks that make the README the front page, and add the reference and every file that the manual links to.

The manual's links are written for the repository, where they can point outside docs/. Such a file is copied into the
site under repository/, with source code shown as a page.
"""

import inspect
import posixpath
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import griffe
from mkdocs.structure.files import File, Files, InclusionLevel

import gpzoo

ROOT = Path(__file__).resolve().parents[1]
LINK = re.compile(r"(?<=\]\()(?![a-z]+:)[^)#\s]+(?=[)#])")
AS_THEY_ARE = (".md", ".png", ".svg", ".html")


def _place(source: Path) -> str:
    """Return where a file of the repository lies in the site."""
    if source == ROOT / "README.md":
        return "index.md"
    if source.is_relative_to(ROOT / "docs"):
        return source.relative_to(ROOT / "docs").as_posix()
    return f"repository/{source.relative_to(ROOT).as_posix()}{'' if source.suffix in AS_THEY_ARE else '.md'}"


def _targets(page: Path) -> list[Path]:
    found = ((page.parent / link).resolve() for link in LINK.findall(page.read_text("utf-8")))
    return [target for target in found if target.exists()]


def _content(source: Path) -> str | bytes:
    """Return a page with its links rewritten, a picture as it is, or a page that shows any other file or folder."""
    title = f"# {source.relative_to(ROOT).as_posix()}\n\n"
    if source.is_dir():
        return title + "".join(f"- `{entry.name}`\n" for entry in sorted(source.iterdir()))
    if source.suffix not in AS_THEY_ARE:
        return f"{title}````{source.suffix[1:]}\n{source.read_text('utf-8')}\n````\n"
    if source.suffix != ".md":
        return source.read_bytes()

    def moved(link: re.Match[str]) -> str:
        target = (source.parent / link[0]).resolve()
        return posixpath.relpath(_place(target), posixpath.dirname(_place(source))) if target.exists() else link[0]

    return LINK.sub(moved, source.read_text("utf-8"))


def _reference(module: Any) -> Iterator[tuple[str, str]]:
    """Yield the name and the page of a public module, and then those of the public modules in it."""
    members = {name: getattr(module, name) for name in (dir(module) if module is gpzoo else module.__all__)}
    entries = [f"::: {module.__name__}.{name}" for name, member in members.items() if not inspect.ismodule(member)]
    yield module.__name__, "\n\n".join([f"# {module.__name__}", inspect.getdoc(module) or "", *entries])
    for member in filter(inspect.ismodule, members.values()):
        yield from _reference(member)


def on_files(files: Files, config: Any) -> Files:
    """Add the pages, and arrange them as the README's table does."""
    manual = sorted((ROOT / "docs").glob("*.md"))
    sources = [ROOT / "README.md", *manual]
    for source in sources:  # The list grows as links are found.
        if source.suffix == ".md":
            sources += [target for target in dict.fromkeys(_targets(source)) if target not in sources]
        if existing := files.get_file_from_path(_place(source)):
            files.remove(existing)
        files.append(
            File.generated(config, _place(source), content=_content(source), inclusion=InclusionLevel.NOT_IN_NAV)
        )
    reference = dict(_reference(gpzoo))
    for name, page in reference.items():
        files.append(File.generated(config, f"reference/{name}.md", content=page))
    rows = re.findall(r"^\| ([^|]+) \| (\[.*) \|$", (ROOT / "README.md").read_text("utf-8"), re.MULTILINE)
    config.nav = [
        {"Home": "index.md"},
        *({part: [Path(link).name for link in LINK.findall(links)]} for part, links in rows),
        {"Reference": [{name: f"reference/{name}.md"} for name in reference]},
    ]
    return files


class Docstrings(griffe.Extension):
    """Shows an `Example:` section as code. Griffe does so only if it is headed `Examples:`."""

    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring:
            obj.docstring.value = re.sub(r"^Example:$", "Examples:", obj.docstring.value, flags=re.MULTILINE)
