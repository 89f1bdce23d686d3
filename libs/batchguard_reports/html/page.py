"""Collects what the page shows while the jobs stream past, and fills in the template."""

from base64 import b64encode
from collections import Counter, deque
from collections.abc import Iterable
from datetime import UTC, datetime
from hashlib import sha256
from importlib.resources import files

import msgspec
from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from batchguard_events.actions import NodeAction
from batchguard_events.jobs import Job
from batchguard_events.notices import Notice
from batchguard_events.text import printable
from batchguard_events.verdicts import NodeVerdict
from batchguard_reports.html.heatmap import HeatMap
from batchguard_reports.html.incidents import Incidents
from batchguard_reports.html.picture import picture
from batchguard_reports.html.tables import tables
from batchguard_reports.statistics import Summary
from batchguard_schedulers.hostlist import fold

MAX_NOTICES = 200
OPEN_CARDS, CARDS = 4, 100  # incidents shown at once, and with a picture


class Page:
    def __init__(self, title: str) -> None:
        self._title = title
        self._heat = HeatMap()
        self._incidents = Incidents()
        self._notices: deque[Notice] = deque(maxlen=MAX_NOTICES)

    def add(self, jobs: Iterable[Job]) -> None:
        finished = [job for job in jobs if job.outcome is not None]
        self._heat.add(finished)
        self._incidents.add(finished)

    def note(self, findings: Iterable[NodeVerdict | Notice | NodeAction]) -> None:
        """Call it after `add` of the batch that led to the findings, or before any job."""
        findings = list(findings)
        self._notices.extend(each for each in findings if isinstance(each, Notice))
        self._incidents.note(each for each in findings if not isinstance(each, Notice))

    def render(self, summary: Summary) -> str:
        incidents, grid = self._incidents.ranked(), self._heat.grid()
        tolls = [each.cost for each in incidents if each.cost]
        convicted = dict.fromkeys(toll.verdict.node for toll in tolls)
        states = {each.verdict.node: each.state for each in reversed(incidents)}
        marks = [(each.verdict.node, each.verdict.at.timestamp()) for each in incidents]
        data = {"grid": grid, "marks": marks, "tables": tables(summary, states)}
        script = _asset("heatmap.js") + _asset("tables.js")
        return _template().render(
            title=self._title,
            summary=summary,
            grid=grid,
            incidents=incidents,
            left_out=self._incidents.left_out,
            states=Counter(states.values()),
            convicted=len(convicted),
            black_holes=fold(convicted),
            saved_jobs=sum(toll.jobs for toll in tolls),
            saved_seconds=sum(toll.core_seconds for toll in tolls),
            notices=self._notices,
            style=_asset("page.css"),
            script=script,
            script_hash=b64encode(sha256(script.encode()).digest()).decode(),
            # Without "<", no text can end the element that holds it.
            data=msgspec.json.encode(data).decode().replace("<", "\\u003c"),
        )


def _asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")


def _template() -> Template:
    templates = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "text": printable,
        "number": "{:,}".format,
        "hours": _hours,
        "moment": _moment,
    }
    shared = {"picture": picture, "OPEN_CARDS": OPEN_CARDS, "CARDS": CARDS}
    return templates.get_template("page.html", globals=shared)


def _hours(seconds: int) -> str:
    return f"{seconds / 3600:,.{1 if 0 < seconds < 36000 else 0}f}"


def _moment(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M:%S}"
