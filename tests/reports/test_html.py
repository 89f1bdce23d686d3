import json
import re
import struct
import zlib
from base64 import b64decode

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from batchguard_reports.html import incidents
from batchguard_reports.html.heatmap import MAX_COLUMNS, HeatMap
from tests.notifier.findings import action, verdict
from tests.reports.html_pages import HOSTILE, T, hostile, job, rendered


def saved(page):
    return tuple(re.search(rf'id="saved-{what}">(.*?)<', page)[1] for what in ("jobs", "hours"))


def stream(start, count, **how):
    return [job("wn03", start + 10 * number, **how) for number in range(count)]


def convicted(node="wn03", **how):
    return verdict(node, at=T + 95, **how)


CLEARED = verdict(state="cleared", at=T + 9000)


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([stream(0, 30, life=3600, cores=2), convicted()], ("20", "40")),
        ([stream(0, 15), convicted(), stream(150, 15), verdict(at=T + 200)], ("20", "0.0")),
        ([convicted(), stream(0, 30)], ("20", "0.0")),
        ([stream(0, 30), convicted(state="suspect")], ("0", "0")),
        ([stream(0, 30, outcome="ok"), convicted(kind="silent")], ("20", "0.0")),
        ([stream(0, 30, outcome="ok", life=900), convicted(kind="silent")], ("0", "0")),
        ([convicted(), action(action="release", at=T + 195), stream(0, 30)], ("10", "0.0")),
        ([convicted(), stream(0, 30), stream(400, 50, outcome="ok"), stream(5000, 40)],
         ("20", "0.0")),
        ([convicted(), stream(0, 30), stream(400, 16, outcome="ok"), CLEARED], ("20", "0.0")),
        ([convicted(), stream(0, 30), CLEARED], ("0", "0")),
        ([[job(("wn03", "wn04"), 200)], convicted(), [], convicted("wn04")], ("1", "0.0")),
        ([convicted(), convicted("wn04"), [job(("wn03", "wn04"), 200)]], ("1", "0.0")),
    ],
    ids=[
        "the verdict's own batch", "reissued", "verdicts first", "a suspect", "silent",
        "silent but sound", "released", "mended", "recovered", "exonerated", "wide", "wide, later",
    ],
)  # fmt: skip
def test_what_a_drain_would_have_saved(steps, expected):
    assert saved(rendered(*steps)) == expected


def test_no_jobs_is_not_reported_as_no_black_holes():
    assert "No jobs in this period" in rendered()
    assert "No black holes" in rendered([job("wn01", 0)])


def test_users_text_is_never_markup():
    page = hostile()
    assert "<img" not in page
    assert "\x1b" not in page
    assert page.count("</script>") == 2
    data = json.loads(re.search(r'type="application/json">(.*?)</script>', page)[1])
    assert HOSTILE in data["grid"]["nodes"]


def test_incidents_are_bounded_and_black_holes_kept(monkeypatch):
    monkeypatch.setattr(incidents, "MAX_INCIDENTS", 20)
    page = rendered(convicted(), *(verdict(f"n{n}", "suspect", T) for n in range(100)))
    assert page.count('class="card incident') <= 20
    assert "1 black hole: <em>wn03" in page
    assert "lesser incidents left out" in page


def counts(grid):
    """Jobs and failures by node and column."""
    pairs = enumerate(struct.iter_unpack("<II", zlib.decompress(b64decode(grid.cells))))
    size = len(grid.nodes)
    return {(grid.nodes[at % size], at // size): pair for at, pair in pairs if pair[0]}


def grid_of(*batches):
    heat = HeatMap()
    for batch in batches:
        heat.add(batch)
    return heat.grid()


@given(
    st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 10**7), st.booleans()), min_size=1)
)
def test_each_job_is_in_the_cell_of_its_node_and_time(runs):
    jobs = [job(node, start, outcome="failed" if bad else "ok") for node, start, bad in runs]
    grid, expected = grid_of(jobs[:3], jobs[3:]), {}
    for each in jobs:
        cell = each.nodes[0], (each.time - grid.start) // grid.width
        total, failed = expected.get(cell, (0, 0))
        expected[cell] = total + 1, failed + (each.outcome == "failed")
    assert counts(grid) == expected
    assert grid.columns <= MAX_COLUMNS


def test_absurd_times_do_not_squeeze_the_heat_map():
    day = [job("wn01", second) for second in range(0, 86400, 30)]
    grid = grid_of([replace(day[0], time=0)], day, [replace(day[0], time=2**37)])
    assert grid.width == grid_of(day).width == 900
    assert sum(jobs for jobs, _ in counts(grid).values()) == len(day)
