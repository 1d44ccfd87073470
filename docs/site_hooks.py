"""Brings the root's pages, and the source files that the manual links to, into the MkDocs site."""

import posixpath
import re
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File, Files

ROOT = Path(__file__).resolve().parent.parent
_LINK = re.compile(r'(?<=\]\()[^)#:\s]+(?=[#)])|(?<=src=")[^":]+')


def _place(path: Path) -> str:
    """Where a file of the repository is in the site."""
    if path.is_relative_to(ROOT / "docs"):
        return path.relative_to(ROOT / "docs").as_posix()
    name = path.relative_to(ROOT).as_posix()
    return {"README.md": "index.md"}.get(
        name, name if path.match(f"{ROOT}/*.md") else f"{name}.txt"
    )


def _relinked(page: Path, linked: set[Path]) -> str:
    """Adds to `linked` the files outside docs/ that the page links to."""

    def moved(link: re.Match[str]) -> str:
        if not (target := (page.parent / link[0]).resolve()).is_file():
            return link[0]  # MkDocs reports it.
        if _place(target).endswith(".txt"):
            linked.add(target)
        return posixpath.relpath(_place(target), posixpath.dirname(_place(page)) or ".")

    return _LINK.sub(moved, page.read_text("utf-8"))


def on_files(files: Files, config: Any) -> Files:
    linked: set[Path] = set()
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]:
        if found := files.get_file_from_path(_place(page)):
            files.remove(found)
        files.append(File.generated(config, _place(page), content=_relinked(page, linked)))
    for path in linked:
        files.append(File.generated(config, _place(path), abs_src_path=str(path)))
    return files
