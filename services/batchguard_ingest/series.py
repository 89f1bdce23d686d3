"""The files that one log is spread over.

A log has a name, such as `jobcomp.log`, and rotations of it: `jobcomp.log.1` or
`jobcomp.log-20270101.gz`. In a folder it may go on under a later name of the same shape, as
`20270101` does in `20270102`.
"""

import re
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_ROTATION = re.compile(r"(?:[._-](?:[0-9][0-9T_.-]{0,40}|old))?(?:\.gz)?\Z")
FIRST_DAYS = 7  # of a folder that is read for the first time


class Member(NamedTuple):
    """They sort in the order of writing."""

    order: list[str]
    live: bool  # not rotated
    modified: float
    name: str  # of the log when this file was being written
    path: Path
    inode: int
    size: int


def _order(name: str) -> list[str]:
    return [digits.zfill(30) for digits in re.findall(r"[0-9]+", name)]


def _shape(name: str) -> list[str]:
    return re.split(r"[0-9]+", name)


def _is_rotation(file: str, name: str) -> bool:
    return file.startswith(name) and bool(_ROTATION.match(file, len(name)))


class Series:
    def __init__(self, source: Path) -> None:
        self.in_folder = source.is_dir()
        self.source = source
        self.folder = source if self.in_folder else source.parent
        self._listed: tuple[float, str] | None = None
        self._names: dict[str, str] = {}

    def first(self, is_log: Callable[[Path], bool]) -> Member | None:
        """Where to begin, with no position to go by."""
        if not self.in_folder:
            return _member(self.source, self.source.name)
        files = {path.name for path in self.folder.iterdir() if not path.name.startswith(".")}
        members = self._members({file: _name_of(file, files) for file in files})
        newest_first = sorted(members, key=lambda member: member.modified, reverse=True)
        newest = next((member for member in newest_first if is_log(member.path)), None)
        if not newest:
            return None
        since, shape = newest.modified - FIRST_DAYS * 86400, _shape(newest.name)
        return next(m for m in members if m.modified >= since and _shape(m.name) == shape)

    def onward(self, name: str) -> list[Member]:
        """The files of the log of that name, and those of later names."""
        before = None
        while True:
            members = self._look(name)
            # A file that is renamed during a look is missed, and would be skipped for good.
            found = [(member.path, member.inode) for member in members]
            if found == before or (self._listed and self._listed[0] == self.folder.stat().st_mtime):
                return members
            before = found

    def _look(self, name: str) -> list[Member]:
        changed = self.folder.stat().st_mtime
        if (changed, name) != self._listed:
            files = (path.name for path in self.folder.iterdir())
            self._names = {file: of for file in files if (of := self._belongs(file, name))}
            # Within one tick of its clock, a folder can change and not show it.
            self._listed = (changed, name) if time.time() - changed > 2 else None
        return self._members(self._names)

    def with_inode(self, inode: int) -> list[Path]:
        members = self._members({path.name: "" for path in self.folder.iterdir()})
        return [member.path for member in members if member.inode == inode]

    def _belongs(self, file: str, name: str) -> str | None:
        if _is_rotation(file, name):
            return name
        other = file.removesuffix(".gz")
        later = self.in_folder and _shape(other) == _shape(name) and _order(other) > _order(name)
        return other if later else None

    def _members(self, names: dict[str, str]) -> list[Member]:
        members = []
        for file, name in names.items():
            with suppress(FileNotFoundError):
                if (self.folder / file).is_file():
                    members.append(_member(self.folder / file, name))
        return sorted(members)


def _name_of(file: str, files: set[str]) -> str:
    stems = (file[: cut.start()] for cut in re.finditer(r"[._-]", file))
    rotated = (stem for stem in stems if stem in files and _is_rotation(file, stem))
    return next(rotated, file.removesuffix(".gz"))


def _member(path: Path, name: str) -> Member:
    stat = path.stat()
    return Member(
        _order(name), path.name == name, stat.st_mtime, name, path, stat.st_ino, stat.st_size
    )
