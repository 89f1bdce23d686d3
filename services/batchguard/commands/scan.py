"""`batchguard scan`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, get_args

import click

from batchguard import options, terminal
from batchguard.reading import read_options, reading
from batchguard_detection.detector import Conclusion, Detector
from batchguard_detection.settings import Sensitivity, Settings
from batchguard_events.errors import BatchguardError
from batchguard_events.verdicts import NodeVerdict
from batchguard_reports import sentences
from batchguard_reports.statistics import Statistics, Summary, as_text
from batchguard_schedulers.logs import replay

if TYPE_CHECKING:
    from batchguard_reports.html import Page

CLUSTER = "main"
COLOURS = {"black-hole": "red", "suspect": "yellow", "cleared": "green"}


@click.command()
@options.logs
@options.json
@options.html
@options.records
@click.option(
    "--sensitivity",
    type=click.Choice(get_args(Sensitivity)),
    default="normal",
    help="How readily a node is convicted.",
)
@click.option("--all", "every_row", is_flag=True, help="Print whole tables, not 20 rows of each.")
def scan(
    logs: Sequence[Path],
    json: bool,
    html: Path | None,
    format_name: str | None,
    columns: str,
    timezone: str | None,
    sensitivity: Sensitivity,
    every_row: bool,
) -> None:
    """Replay logs, and print the verdicts and statistics. Changes nothing.

    Each LOG is a file, a gzip file, a folder, or - for standard input.
    """
    how = read_options(format_name, columns, timezone)
    detector, statistics = Detector(CLUSTER, Settings(sensitivity=sensitivity)), Statistics()
    page = _page(html, logs) if html else None
    news: list[Conclusion] = []
    states: dict[str, str] = {}
    with reading(logs) as (rejections, progress):
        for jobs in replay(logs, how, rejections, progress):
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
        terminal.save(html, page.render(summary))


def _page(target: Path, logs: Sequence[Path]) -> "Page":
    from batchguard_reports.html import Page

    if target.resolve() in [log.resolve() for log in logs]:
        raise BatchguardError(f"{target} is one of the logs: give --html another file")
    return Page(", ".join(log.name for log in logs[:3]) + ", ..." * (len(logs) > 3))


def _show(news: list[Conclusion], summary: Summary, most: int | None) -> None:
    for each in news:
        colour = COLOURS[each.state] if isinstance(each, NodeVerdict) else "cyan"
        label = sentences.label(each)
        click.echo(sentences.line(each).replace(label, click.style(label, colour, bold=True), 1))
    if not any(isinstance(each, NodeVerdict) and each.state == "black-hole" for each in news):
        click.echo("No black holes.")
    click.echo(f"\n{as_text(summary, most, drained_as='Nodes to drain')}")
