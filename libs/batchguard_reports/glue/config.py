"""The provider's `key=value` file. Keys that are not ours belong to other tools."""

import re
from fnmatch import fnmatchcase
from pathlib import Path

from msgspec import Struct

from batchguard_events.errors import BatchguardError

LONGEST_FILE = 64 * 1024 * 1024
_SOURCES = {"project": "account", "account": "account", "group": "group", "user": "user"}


class GlueConfig(Struct, kw_only=True):
    ldif_file: Path
    vos: tuple[str, ...] = ()
    vo_from: tuple[str, ...] = ()  # fields of a job, in the order tried; none is the default
    vo_map: dict[str, str] = {}  # pattern -> VO
    scheduler: str | None = None
    command_prefix: str | None = None

    def vo_of(self, name: str) -> str | None:
        """The VO that a project, account, group or user stands for, if it is one of ours."""
        mapped = (vo for pattern, vo in self.vo_map.items() if fnmatchcase(name, pattern))
        vo = next(mapped, name).lower()  # as in LDAP, case does not tell VOs apart
        return vo if vo in self.vos else None


def text_of(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(LONGEST_FILE + 1)
    except OSError as error:
        raise BatchguardError(f"cannot read {path}: {error.strerror}") from None
    if len(text) > LONGEST_FILE:
        raise BatchguardError(f"{path} is larger than 64 MiB")
    if "\0" in text:
        raise BatchguardError(f"{path} is not UTF-8 text")
    return text


def load(path: Path) -> GlueConfig:
    settings = {}
    for line in text_of(path).splitlines():
        key, _, value = re.split(r"(?:^|\s)#", line, maxsplit=1)[0].partition("=")
        value = value.strip()
        quoted = re.fullmatch(r"""(["'])([^"']*)\1""", value)
        settings[key.strip().lower()] = quoted[2] if quoted else value

    def words(key: str) -> list[str]:
        return re.findall(r"[^\s,;]+", settings.get(key, ""))

    if not settings.get("ldif_file"):
        raise BatchguardError(f"{path}: no ldif_file=, the path of the static LDIF")
    ldif_file = Path(settings["ldif_file"])
    if not ldif_file.exists():
        ldif_file = path.parent / ldif_file
    sources = [word.lower() for word in words("vo_from")]
    if unknown := set(sources) - _SOURCES.keys():
        raise BatchguardError(f"{path}: vo_from takes {', '.join(_SOURCES)}, not {min(unknown)!r}")
    vos = tuple(vo.lower() for vo in words("vos"))
    vo_map = {}
    for pair in words("vo_map"):
        pattern, _, vo = pair.rpartition(":")
        if not pattern or vo.lower() not in vos:
            raise BatchguardError(f"{path}: {pair!r} in vo_map is not NAME:VO with a VO from vos=")
        vo_map[pattern] = vo
    return GlueConfig(
        ldif_file=ldif_file,
        vos=vos,
        vo_from=tuple(dict.fromkeys(_SOURCES[word] for word in sources)),
        vo_map=vo_map,
        scheduler=settings.get("scheduler") or None,
        command_prefix=settings.get("command_prefix") or None,
    )
