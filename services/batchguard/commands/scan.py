"""`batchguard scan`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from batchguard import terminal
from batchguard.reading import Columns, Format, Json, Logs, Timezone, read_options, reading
from batchguard_detection.detector import Conclusion, Detector
from batchguard_detection.settings import Settings
from batchguard_events.errors import BatchguardError
from batchguard_events.verdicts import NodeVerdict
from batchguard_reports import sentences
from batchguard_reports.statistics import Statistics, Summary, as_text
from batchguard_schedulers.logs import replay

if TYPE_CHECKING:
    from batchguard_reports.html import Page

CLUSTER = "main"
COLOURS = {"black-hole": "red", "suspect": "yellow", "cleared": "green"}


def scan(
    logs: Logs,
    json: Json = False,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write a report page.")
    ] = None,
    format_name: Format = None,
    columns: Columns = "",
    timezone: Timezone = None,
    sensitivity: Annotated[
        Literal["low", "normal", "high"], typer.Option(help="How readily a node is convicted.")
    ] = "normal",
    every_row: Annotated[
        bool, typer.Option("--all", help="Print the tables in full, not their first 20 rows.")
    ] = False,
) -> None:
    """Replay logs, and print the verdicts and statistics. Changes nothing."""
    options = read_options(format_name, columns, timezone)
    detector, statistics = Detector(CLUSTER, Settings(sensitivity=sensitivity)), Statistics()
    page = _page(html, logs) if html else None
    news: list[Conclusion] = []
    states: dict[str, str] = {}
    with reading(logs) as (rejections, progress):
        for jobs in replay(logs, options, rejections, progress):
            conclusions = detector.observe(jobs)
            statistics.add(jobs)
            if page:
                page.add(jobs)
                page.note(conclusions)
            for each in conclusions:
                if isinstance(each, NodeVerdict):
                    if states.get(each.node) == each.state and not json:
                        continue  # reissued: people need to be told only once
                    states[each.node] = each.state
                news.append(each)
    summary = statistics.summary(node for node, state in states.items() if state == "black-hole")
    if json:
        terminal.json_lines([*news, summary])
    else:
        _show(news, summary, None if every_row else 20)
    if html and page:
        try:
            html.write_text(page.render(summary), encoding="utf-8")
        except OSError as error:
            raise BatchguardError(f"{html}: {error.strerror}") from None


def _page(target: Path, logs: list[Path]) -> "Page":
    from batchguard_reports.html import Page

    if target.resolve() in [log.resolve() for log in logs]:
        raise BatchguardError(f"{target} is one of the logs: give --html another file")
    return Page(", ".join(log.name for log in logs[:3]) + ", ..." * (len(logs) > 3))


def _show(news: list[Conclusion], summary: Summary, most: int | None) -> None:
    for each in news:
        colour = COLOURS[each.state] if isinstance(each, NodeVerdict) else "cyan"
        label = sentences.label(each)
        typer.echo(sentences.line(each).replace(label, typer.style(label, colour, bold=True), 1))
    if not any(isinstance(each, NodeVerdict) and each.state == "black-hole" for each in news):
        typer.echo("No black holes.")
    typer.echo(f"\n{as_text(summary, most, drained_as='Nodes to drain')}")
