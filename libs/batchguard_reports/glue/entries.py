"""Reading the static LDIF, and writing ours."""

import re
from collections.abc import Collection, Iterable, Mapping
from io import BytesIO
from pathlib import Path

from ldif import LDIFParser, LDIFWriter
from msgspec import Struct

from batchguard_events.errors import BatchguardError
from batchguard_reports.glue.config import text_of

_DN = re.compile(
    r"(?:GlueVOViewLocalID *= *([^,]++), *)?GlueCEUniqueID *= *([^,]++),", re.IGNORECASE
)
_USUAL_ID = re.compile(r"[^/]*+/(?:jobmanager|cream|nordugrid)-[^-]++-(.+)")
_UNFOLDED = 10_000  # columns; sites search this output with grep


class Entry(Struct):
    dn: str
    element: str  # the GlueCEUniqueID
    vo: str | None  # of a GlueVOView

    def queue(self, names: Collection[str]) -> str:
        """The queue that the element's id ends in. It may no longer exist."""
        if usual := _USUAL_ID.fullmatch(self.element):
            return usual[1]
        fitting = (name for name in names if self.element.endswith((f"-{name}", f"/{name}")))
        return max(fitting, key=len, default="")


def static_entries(path: Path, vos: Collection[str]) -> list[Entry]:
    """The computing elements, and their views for these VOs."""
    # To LDIF, a line of spaces continues the one before; to whoever typed it, it is empty.
    text = "\n".join(line if line.strip() else "" for line in text_of(path).split("\n"))
    parser = LDIFParser(BytesIO(text.encode()))
    try:
        names = dict.fromkeys(dn for dn, _ in parser.parse() if dn)
    except ValueError as error:
        raise BatchguardError(
            f"{path}: entry {parser.records_read} is not valid LDIF: {str(error)[:200]}"
        ) from None
    entries = [
        Entry(dn, found[2].strip(), found[1] and found[1].strip().lower())
        for dn in names
        if (found := _DN.match(dn))
    ]
    if not entries:
        raise BatchguardError(f"{path}: no entry begins with dn: GlueCEUniqueID=")
    return [entry for entry in entries if entry.vo is None or entry.vo in vos]


def as_ldif(records: Iterable[tuple[str, Mapping[str, object]]]) -> bytes:
    output = BytesIO()
    writer = LDIFWriter(output, cols=_UNFOLDED)
    for dn, attributes in records:
        # An empty value is invalid in LDAP, and would lose the whole entry.
        writer.unparse(dn, {key: [str(value)] for key, value in attributes.items() if value != ""})
    return output.getvalue()
