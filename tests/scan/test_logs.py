"""However a log is saved or handed in, it reads the same."""

import gzip

import pytest

from batchguard_events.errors import BatchguardError
from batchguard_events.jobs import Job
from batchguard_schedulers import ordering
from batchguard_schedulers.logs import read_logs, replay
from batchguard_schedulers.reader import ReadOptions


def finished(*paths, rejections=None):
    rejected = pytest.fail if rejections is None else rejections.append
    batches = read_logs(paths, ReadOptions(), rejected)
    jobs = [job for batch in batches for job in batch if job.outcome]
    assert [job.time for job in jobs] == sorted(job.time for job in jobs)
    return sorted(jobs, key=lambda job: job.id)


@pytest.fixture
def clean(write, lines):
    jobs = finished(write("clean", lines))
    assert len(jobs) == len(lines) // 2
    return jobs


@pytest.mark.parametrize(
    "save",
    [
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: b"\n \n" + data.replace(b"\n", b"\n\n"),
        lambda data: data.rstrip(),
        lambda data: data.replace(b"group=users", b"group=\xe9quipe"),
        lambda data: data + data,
        gzip.compress,
    ],
    ids=["crlf", "bom", "blank-lines", "no-last-newline", "latin-1", "twice", "gzip"],
)
def test_ways_of_saving(write, lines, clean, save):
    assert finished(write("log", save("".join(lines).encode()))) == clean


def test_files_out_of_order_twice_and_overlapping(write, lines, clean):
    early, late = write("logs/b", lines[:900]), write("logs/a", lines[700:])
    copy = write("logs/b.gz", gzip.compress(early.read_bytes()))
    assert finished(late, early, late, copy) == clean
    assert finished(early.parent, early) == clean


def test_order_and_repeats_hold_across_the_sorting_window(write, lines, clean, monkeypatch):
    for name, size in {"WINDOW": 2000, "STEP": 100, "BATCH": 7}.items():
        monkeypatch.setattr(ordering, name, size)
    assert finished(write("a", lines), write("b", lines)) == clean


def test_a_long_log_written_newest_first_is_refused(monkeypatch):
    monkeypatch.setattr(ordering, "WINDOW", 20)
    monkeypatch.setattr(ordering, "STEP", 20)
    hours = range(400, 0, -1)
    jobs = [[Job(str(n), "u", "x", "q", ("n",), None, None, n * 3600, "ok")] for n in hours]
    with pytest.raises(BatchguardError, match="oldest first"):
        list(ordering.in_order(jobs))


def test_bad_lines_are_counted_with_their_place(write, lines, clean):
    rejections = []
    log = write("log", ["Accounting, May\n", *lines[:5], "x" * 5_000_000, "\n", *lines[5:]])
    assert finished(log, rejections=rejections) == clean
    assert [(each.source, each.line) for each in rejections] == [(str(log), 1), (str(log), 7)]
    assert "4 MiB" in rejections[1].cause


def test_other_files_in_a_folder_are_passed_over(write, lines, clean):
    rejections = []
    write("logs/README", "Kept for a year.\n")
    assert finished(write("logs/day", lines).parent, rejections=rejections) == clean
    assert len(rejections) == 1


def test_a_cut_off_gzip_file_gives_what_it_holds(write, lines, clean):
    rejections, data = [], gzip.compress("".join(lines).encode())
    jobs = finished(write("log.gz", data[: len(data) // 2]), rejections=rejections)
    assert len(clean) // 3 < len(jobs) < len(clean)
    assert [each.cause for each in rejections] == ["the gzip data is cut off or damaged"]


def test_starts_are_derived_only_where_the_log_has_none(write, lines):
    def starts(log):
        batches = replay([log], ReadOptions(), pytest.fail)
        return sorted((job.time, job.id) for batch in batches for job in batch if not job.outcome)

    ends_only = write("ends", [line for line in lines if ";E;" in line])
    assert starts(ends_only) == starts(write("both", lines))
