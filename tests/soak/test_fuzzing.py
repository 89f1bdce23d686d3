"""Every reader in the table, on damaged logs and on logs made to be slow."""

import gzip
import random
import re
import time
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules

import msgspec
import pytest

from batchguard_detection.detector import Detector
from batchguard_detection.settings import Settings
from batchguard_events.errors import BatchguardError
from batchguard_events.jobs import JobEvent, to_event
from batchguard_schedulers import readers
from batchguard_schedulers.arc.records import finished_jobs
from batchguard_schedulers.reader import ReadOptions
from batchguard_schedulers.stream import RecordStream
from batchguard_simulation import formats
from batchguard_simulation.formats import arc
from tests.support.reading import read
from tests.support.services import black_hole

pytestmark = pytest.mark.soak

FIXTURES = Path(__file__).parent.parent / "fixtures"
FORMATS = [reader.name for reader in readers()]
RUNS = black_hole(end=1_780_000_000)[-6:]
MUTANTS = 600
NOISE = [
    *(bytes([byte]) for byte in b" \t\r\n\0\xff,;:|=+-*/\\.@#%'\"()[]{}<>09a"),
    *(b"\r\n", b'""', b'\\"', b"[1-", b"a,", b"1-9,", b"a=", b" a=", b'{"a":', b"\n***", b"\n "),
]
VALUES = [
    *(b"", b"-1", b"0", b"1e999", b"nan", b"inf", b"null", b"true", b"[]", b"{}", b"\\ud800"),
    *(b"9" * digits for digits in (10, 13, 20, 400, 5000)),
    *(b"n[1-99999999]", "²".encode(), "٣".encode(), "\u2028".encode(), b"\x0c"),
]
RUN = 40_000  # long enough for quadratic work to take seconds
SLOW = 0.5  # CPU seconds


def format_of(data):
    stream = RecordStream("log", ReadOptions(), lambda rejection: None)
    with suppress(BatchguardError):
        stream.feed(data)
    return stream.place.format


@cache
def samples():
    """By format: simulated logs, and the first records of the fixtures."""
    found = [b"ClusterId ProcId Owner\n1 0 ann\n"]
    for module in iter_modules(formats.__path__):
        if log := getattr(import_module(f"{formats.__name__}.{module.name}"), "log", None):
            found.append("".join(log(RUNS)).encode())
    for path in sorted(filter(Path.is_file, FIXTURES.glob("*/*"))):
        data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        found.append(data[: data.find(b"\n", 12_000) + 1 or None])
    by_format = {name: [] for name in [*FORMATS, None]}
    for data in found:
        by_format[format_of(data)].append(data)
    return by_format


def mutant(data, rng):
    for _ in range(rng.choice([1, 2, 8])):
        at, other = rng.randint(0, len(data)), rng.randint(0, len(data))
        word = re.compile(rb"[\w.]+").search(data, at)
        kind = rng.randrange(6)
        if kind < 3 and word:
            data = data[: word.start()] + rng.choice(VALUES) + data[word.end() :]
        elif kind == 3:
            data = data[:at] + rng.choice(NOISE) + data[at + rng.randrange(3) :]
        elif kind == 4:
            data = data[:at] + data[other : other + 200] + data[at:]
        else:
            data = data[:at] + data[at + rng.choice([1, 30, 100_000]) :]
    return data


def padded(data, rng):
    """With a long run of each separator and bracket, first and last and inside some values."""
    edges = [found.end() for found in re.finditer(rb'[\n =:|"]+', data)] or [0]
    for noise in NOISE:
        for at in 0, len(data), *rng.choices(edges, k=3):
            yield data[:at] + noise * (RUN // len(noise)) + data[at:]


def withstands(reading, data):
    """Whatever is read must also get through the wire and the detector."""
    began, jobs = time.process_time(), []
    with suppress(BatchguardError):
        jobs = reading(data)
    assert time.process_time() - began < SLOW, re.sub(rb"(?s)(.{1,5}?)\1{99,}", rb"<\1...>", data)
    wire = msgspec.json.Encoder().encode_lines(map(to_event, jobs))
    assert len(msgspec.json.Decoder(JobEvent).decode_lines(wire)) == len(jobs)
    detector = Detector("main", Settings())
    detector.observe(jobs)
    detector.snapshot()


@pytest.mark.parametrize("name", FORMATS)
def test_a_log_reader(name):
    rng, logs = random.Random(name), samples()[name]
    assert logs, "add a simulated log or a fixture in this format"
    inputs = [mutant(rng.choice(logs), rng) for _ in range(MUTANTS)]
    for data in [*inputs, *padded(logs[0], rng), *padded(logs[-1], rng)]:
        withstands(lambda data: read(data, format=rng.choice([name, None]))[0], data)


def test_a_control_directory(tmp_path):
    rng = random.Random(1)
    arc.write(RUNS[-1:], tmp_path)
    assert finished_jobs(tmp_path, print)
    for path in sorted(filter(Path.is_file, tmp_path.rglob("*"))):
        intact = path.read_bytes()
        for data in [*(mutant(intact, rng) for _ in range(MUTANTS // 5)), *padded(intact, rng)]:
            path.write_bytes(data)
            withstands(lambda _: finished_jobs(tmp_path, lambda rejection: None), data)
        path.write_bytes(intact)
