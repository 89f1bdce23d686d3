"""News as messages. Nothing that a cluster's user writes goes into a title."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

from batchguard_events.text import printable
from batchguard_notifier.news import Backlog, Item, Message
from batchguard_schedulers.hostlist import fold

MAX_DETAILS = 5  # nodes described in full, of those that fared alike
MAX_TITLE = 200
STATES = {  # gravest first: of one node, and of several
    "black-hole": ("is a black hole", "are black holes"),
    "suspect": ("is suspect", "are suspect"),
    "cleared": ("is cleared", "are cleared"),
}
HEADLINES = {  # as it begins, and as it ends
    "broken-workload": ("a workload fails on every node", "a broken workload has recovered"),
    "cluster-failure": ("jobs fail across the cluster", "the cluster has recovered"),
    "silent-source": ("the job records have stopped", "the job records are back"),
    "clock-skew": ("the source's clock disagrees with ours", "the clocks agree again"),
    "unreadable-source": ("the source cannot be read", "the source can be read again"),
    "pause": ("draining is paused", "draining has resumed"),
    "start-up": ("started", ""),
    "statistics": ("node statistics", ""),
}
# Chat services find mentions, links and markup even in plain text, each by its own rules.
LOOKALIKES = str.maketrans(
    "@<>*`~|\\", "\uff20\u2039\u203a\u2217\u02cb\u223c\u00a6\u29f5"
)  # fmt: skip
BREAKS = re.compile(r"(?<=\])(?=[(\[:])|(?<=:)(?=//)|(?<=www)(?=\.)", re.IGNORECASE)
EMPHASIS = re.compile(r"(?<![^\W_])_")


def inert(text: str) -> str:
    """`text` as it reads, with nothing left that a chat service would act on."""
    return EMPHASIS.sub("\u02cd", BREAKS.sub("\u200b", text.translate(LOOKALIKES)))


def headline(items: Sequence[Item]) -> str:
    """Of items in one state."""
    first = items[0]
    if not first.about_node:
        return HEADLINES.get(first.kind, (first.kind, first.kind))[first.outcome == "over"]
    nodes = list(dict.fromkeys(item.subject for item in items))
    named = hosts(nodes)
    if len(named) > MAX_TITLE // 2 and len(nodes) > 1:
        named = f"{len(nodes)} nodes"
    outcomes = Counter(item.outcome for item in items if item.outcome)
    if outcomes.total() == len(items) and len(outcomes) == 1:
        fate: str = first.outcome
    else:
        fate = ", ".join(f"{count} {outcome}" for outcome, count in outcomes.items())
    state = STATES[first.state][len(nodes) > 1]
    if fate == "released" and not any(item.found for item in items):
        return f"{named} released"
    return f"{named} {state} ({fate})" if fate else f"{named} {state}"


def story(item: Item) -> str:
    if item.state == "report":
        return item.found
    done = item.done or ("Alert only: a suspect is not drained." if item.state == "suspect" else "")
    return "\n".join(printable(line) for line in (item.found, done) if line)


def message(items: Sequence[Item]) -> Message:
    """One cluster's news, the gravest first."""
    sections: dict[tuple[str, ...], list[Item]] = {}
    for item in sorted(items, key=gravity):
        key = (item.state,) if item.about_node else (item.kind, item.outcome)
        sections.setdefault(key, []).append(item)
    lead = next(iter(sections.values()))
    headlines = "; ".join(map(headline, sections.values()))
    if len(items) == 1:
        paragraphs = [story(items[0])]
    else:
        paragraphs = [text for section in sections.values() for text in _section(section)]
    if lead[0].about_node and lead[0].state != "cleared":
        node = printable(lead[0].subject) if len(items) == 1 else "NODE"
        paragraphs.append(f"For the evidence: batchguard explain {node}")
    heading, body = title(lead[0].cluster, headlines), "\n\n".join(paragraphs)
    if lead[0].state == "report":
        return Message(heading, body)
    if not lead[0].stands:
        return Message(heading, body, "success")
    return Message(heading, body, "failure" if lead[0].state == "black-hole" else "warning")


def summary(cluster: str, backlog: Backlog) -> Message:
    nouns = {"black-hole": "black hole", "suspect": "suspect", "notice": "notice"}
    found = ", ".join(
        f"{count} {noun}{'s' * (count > 1)}"
        for state, noun in nouns.items()
        if (count := backlog.counts.get(state))
    )
    paragraphs = [
        f"Records from {moment(backlog.first)} to {moment(backlog.last)} show {found}."
        " These times are too far from our clock to act on, so nothing was drained."
        " If the records are in fact current, check the cluster's timezone setting."
    ]
    if backlog.black_holes:
        more = " and more" * (backlog.counts["black-hole"] > len(backlog.black_holes))
        paragraphs += [f"Black holes: {hosts(backlog.black_holes)}{more}"]
        paragraphs += map(printable, backlog.examples)
    return Message(title(cluster, f"{found} in old records"), "\n\n".join(paragraphs))


def _section(items: list[Item]) -> Iterable[str]:
    alike: dict[tuple[str, str], list[Item]] = {}
    for item in items:
        alike.setdefault((item.outcome, item.cause), []).append(item)
    for group in alike.values():
        if group[0].about_node:
            fate = group[0].outcome or group[0].state
            yield f"{fate.capitalize()}: {hosts(item.subject for item in group)}"
        yield from map(story, group[:MAX_DETAILS])
        if len(group) > MAX_DETAILS:
            yield f"And {len(group) - MAX_DETAILS} more like these."


def gravity(item: Item) -> int:
    return ("black-hole", "notice", "suspect", "cleared", "report").index(item.state)


def title(cluster: str, text: str) -> str:
    return printable(f"{f'batchguard {cluster}'.strip()}: {text}")[:MAX_TITLE]


def hosts(nodes: Iterable[str]) -> str:
    return printable(fold(nodes))


def moment(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M} UTC"
