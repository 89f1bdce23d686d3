"""What the commands that read logs share: their options, bad records, and a progress bar."""

import gc
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from batchguard_schedulers.clock import zone_named
from batchguard_schedulers.logs import Progress, files_of
from batchguard_schedulers.reader import ReadOptions
from batchguard_schedulers.stream import Rejection

SHOWN_REJECTIONS = 10
WORTH_A_BAR = 20_000_000  # bytes


def read_options(format_name: str | None, columns: str, timezone: str | None) -> ReadOptions:
    names = tuple(columns.replace(",", " ").replace("|", " ").split())
    return ReadOptions(format=format_name, zone=zone_named(timezone), columns=names)


class Rejections:
    """Counts the records that cannot be read, and reports the first few at the end."""

    def __init__(self) -> None:
        self.count = 0
        self.first: list[Rejection] = []

    def __call__(self, rejection: Rejection) -> None:
        self.count += 1
        if self.count <= SHOWN_REJECTIONS:
            self.first.append(rejection)

    def report(self) -> None:
        for rejection in self.first:
            print(f"batchguard: {rejection}", file=sys.stderr)
        if self.count:
            records = "1 record was" if self.count == 1 else f"{self.count:,} records were"
            print(f"batchguard: {records} rejected and passed over", file=sys.stderr)


@contextmanager
def reading(logs: Sequence[Path], bar: bool = True) -> Iterator[tuple[Rejections, Progress]]:
    gc.set_threshold(100_000)  # jobs hold no cycles, and there are very many
    rejections = Rejections()
    size = 0
    if bar and sys.stderr.isatty():
        size = sum(path.stat().st_size for path in files_of(logs) if path.is_file())
    if size < WORTH_A_BAR:
        yield rejections, int
    else:
        import rich.console
        import rich.progress

        console = rich.console.Console(stderr=True)
        with rich.progress.Progress(
            console=console, transient=True, redirect_stdout=False
        ) as shown:
            task = shown.add_task("Reading", total=size)
            yield rejections, lambda more: shown.advance(task, more)
    rejections.report()
