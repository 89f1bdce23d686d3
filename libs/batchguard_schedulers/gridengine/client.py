"""Running Grid Engine's commands, and the XML and settings that they print."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from xml.etree.ElementTree import Element, ParseError, XMLPullParser

from batchguard_schedulers.clock import epoch
from batchguard_schedulers.site import SchedulerError, Site

# Users' text is printed with its control characters, which XML forbids.
_FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_CHUNK = 4096  # so small that elements are gone before the garbage collector looks at them


def environment(site: Site) -> dict[str, str]:
    """Clients print times in their own zone, without naming it, and translate messages."""
    return {"TZ": str(site.zone or "UTC"), "LC_ALL": "C"}


def output(site: Site, *argv: str) -> str:
    return site.output(*argv, env=environment(site))


def moment(site: Site, text: str | None) -> int | None:
    return epoch(datetime.fromisoformat(text), site.zone or UTC) if text else None


@contextmanager
def reading(command: str) -> Iterator[None]:
    """Output that is cut off or lacks a field is an error, never a smaller cluster."""
    try:
        yield
    except (ParseError, ValueError, LookupError) as error:
        raise SchedulerError(f"cannot read the output of {command}: {error!r}") from None


def elements(xml: str, root: str, *tags: str) -> Iterator[Element]:
    """Each element of these names as it closes. It is then emptied, to keep memory flat."""
    xml = xml.replace("%lt;", "&lt;")  # Son of Grid Engine 8.1.9 misspells this escape
    parser: XMLPullParser[Element] = XMLPullParser()
    last = None
    for at in range(0, len(xml), _CHUNK):
        parser.feed(_FORBIDDEN.sub("\ufffd", xml[at : at + _CHUNK]))
        for event in parser.read_events():
            last = event[-1]
            if isinstance(last, Element) and last.tag in tags:
                yield last
                last.clear()
    parser.close()
    if not (isinstance(last, Element) and last.tag == root):
        raise ValueError(f"no <{root}> document")


def fields(element: Element) -> dict[str, str]:
    return {child.tag: child.text or "" for child in element}


def named(element: Element, tag: str) -> dict[str, str]:
    """The children like `<tag name="key">value</tag>`."""
    return {child.attrib["name"]: child.text or "" for child in element.findall(tag)}


def settings(text: str) -> list[dict[str, str]]:
    """The objects that `qconf -s...` prints, each from its first key to that key's return."""
    if not text.endswith("\n"):
        raise ValueError("it is cut off")
    objects: list[dict[str, str]] = [{}]
    for line in text.replace("\\\n", " ").splitlines():
        if line.strip() and not line.startswith("#"):
            key, *value = line.split()
            if key in objects[-1]:
                objects.append({})
            objects[-1][key] = " ".join(value)
    return objects
