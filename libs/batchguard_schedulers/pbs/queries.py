"""The output of pbsnodes, qstat and pbs_rstat, in one shape for both families."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any
from xml.etree import ElementTree

from batchguard_schedulers.site import SchedulerError, Site

Attributes = dict[str, str]  # a resource is `Resource_List.walltime`
Listing = dict[str, Attributes]  # by the name of the node, job, queue or server

_PLAIN = {"TZ": "UTC", "LC_ALL": "C"}  # PBS Pro prints times in its client's zone

# Neither family escapes all that users write, and one odd job must not hide the others.
_NOT_XML = re.compile(r"<\?xml[^>]*+>|[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_BARE_AMPERSAND = re.compile(r"&(?!(?:amp|lt|gt|quot|apos);)")
_BARE_VALUE = re.compile(r'^( *+"[^"\n]*+": ?)([^\s"{\[][^\s",]*+)(?=,?$)', re.MULTILINE)
_BACKSLASH = re.compile(r'(\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})|\\')


def is_torque(site: Site) -> bool:
    return site.scheduler == "torque"


def vnodes(site: Site, host: str | None = None) -> Listing:
    """The nodes of Torque or the vnodes of PBS Pro: all, or those of one host."""
    if is_torque(site):
        argv = ["pbsnodes", "-x", *([host] if host else [])]
        return _ask(site, argv, lambda text: from_xml(text, "Node", "name"))
    argv = ["pbsnodes", "-F", "json", *(["-H", host] if host else ["-av"])]
    return _ask(site, argv, lambda text: from_json(text, "nodes"))


def jobs(site: Site) -> Listing:
    if is_torque(site):
        return _ask(site, ["qstat", "-t", "-x"], lambda text: from_xml(text, "Job", "Job_Id"))
    return _ask(site, ["qstat", "-t", "-f", "-F", "json"], lambda text: from_json(text, "Jobs"))


def queues(site: Site) -> Listing:
    return _settings(site, "-Q", "Queue")


def server(site: Site) -> Attributes:
    for name, attributes in _settings(site, "-B", "Server").items():
        return {"name": name, **attributes}
    raise SchedulerError("qstat -B named no server")


def reservations(site: Site) -> Listing:
    if is_torque(site):  # they live in Maui or Moab
        return {}
    return _ask(site, ["pbs_rstat", "-f"], lambda text: from_text(text, "Resv ID"))


def _settings(site: Site, flag: str, title: str) -> Listing:
    if is_torque(site):
        return _ask(site, ["qstat", flag, "-f"], lambda text: from_text(text, title))
    return _ask(site, ["qstat", flag, "-f", "-F", "json"], lambda text: from_json(text, title))


def _ask(site: Site, argv: list[str], parse: Callable[[str], Listing]) -> Listing:
    text = site.output(*argv, env=_PLAIN)
    try:
        return parse(text) if text.strip() else {}
    except (ValueError, KeyError, AttributeError, ElementTree.ParseError) as error:
        raise SchedulerError(f"cannot read the output of {argv[0]}: {error}") from None


def from_xml(text: str, tag: str, key: str) -> Listing:
    text = _BARE_AMPERSAND.sub("&amp;", _NOT_XML.sub("", text))
    root = ElementTree.fromstring(f"<All>{text}</All>")  # some versions print a <Data> a job
    if root.find("Data") is None:
        raise ValueError("it is not Torque's XML")
    listing = {}
    for element in root.iterfind(f"Data/{tag}"):
        attributes = {}
        for child in element:
            attributes[child.tag] = child.text or ""
            for part in child:
                attributes[f"{child.tag}.{part.tag}"] = part.text or ""
        listing[attributes[key]] = attributes
    return listing


def from_json(text: str, section: str) -> Listing:
    decode = json.JSONDecoder(parse_int=str, parse_float=str, strict=False).decode
    try:
        document = decode(text)
    except ValueError:  # such as a job called 007, which is printed as a number
        text = _BACKSLASH.sub(lambda escape: escape[1] or "\\\\", text)
        document = decode(_BARE_VALUE.sub(r'\1"\2"', text))
    return {name: dict(_flat(each)) for name, each in document.get(section, {}).items()}


def _flat(attributes: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for key, value in attributes.items():
        if not isinstance(value, dict):
            yield key, str(value)
        elif key != "Variable_List":
            yield from ((f"{key}.{name}", str(part)) for name, part in value.items())


def from_text(text: str, title: str) -> Listing:
    listing: Listing = {}
    attributes = None
    for line in text.replace("\n\t", "").splitlines():
        if line.startswith(f"{title}: "):
            attributes = listing.setdefault(line.partition(": ")[2].strip(), {})
        elif attributes is not None and " = " in line:
            key, _, value = line.partition(" = ")
            attributes[key.strip()] = value.strip()
    if not listing or not all(listing.values()) or not text.endswith("\n"):
        raise ValueError("it is cut off, or in another format")
    return listing
