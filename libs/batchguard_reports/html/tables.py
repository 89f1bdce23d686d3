"""The rows that the page's script sorts, filters and shows."""

from msgspec import Struct

from batchguard_events.text import printable
from batchguard_reports.statistics import Row, Summary

FIGURES = [
    ("Jobs", "count"),
    ("Errors", "count"),
    ("Error rate", "percent"),
    ("Cancelled", "count"),
    ("Mean run time", "seconds"),
]


class Table(Struct):
    columns: list[tuple[str, str]]  # heading, and how the script writes the values
    rows: list[tuple[object, ...]]
    sort: int


def tables(summary: Summary, states: dict[str, str]) -> dict[str, Table]:
    states = dict.fromkeys(summary.drained, "black-hole") | states
    nodes = [
        (printable(row.name), states.get(row.name, ""), *_figures(row), row.remark)
        for row in summary.nodes
    ]
    users = [(printable(row.name), *_figures(row)) for row in summary.users]
    node_columns = [("Node", "name"), ("Verdict", "state"), *FIGURES, ("Remark", "name")]
    return {
        "nodes": Table(node_columns, nodes, node_columns.index(FIGURES[1])),
        "users": Table([("User", "name"), *FIGURES], users, 1),
    }


def _figures(row: Row) -> tuple[object, ...]:
    return row.jobs, row.errors, row.error_rate, row.cancelled, row.run_seconds // row.jobs
