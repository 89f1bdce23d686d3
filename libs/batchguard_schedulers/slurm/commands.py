"""Asking Slurm's commands for fields, whatever users have written in them."""

from collections.abc import Sequence
from secrets import token_hex

from batchguard_schedulers.site import SchedulerError, Site

# Epoch times, and arrays' task lists in full. sudo drops these, so nothing relies on them.
ENV = {"SLURM_TIME_FORMAT": "%s", "SLURM_BITSTR_LEN": "0"}


def squeue(site: Site, letters: str, *options: str) -> list[list[str]]:
    """The fields with those format letters, for each job in any partition."""
    mark = _mark()
    layout = "".join(f"%{letter}{mark}" for letter in letters)
    argv = "squeue", "--noheader", "--all", "--noconvert", *options, f"--format={layout}"
    return rows("squeue", site.output(*argv, env=ENV), mark, len(letters))


def sacct(site: Site, fields: Sequence[str], *options: str) -> list[list[str]]:
    """Those fields, for each attempt of any user."""
    mark = _mark()
    output = site.output(
        "sacct", "--noheader", "--allusers", "--duplicates", "--noconvert", "--parsable",
        *options, f"--delimiter={mark}", f"--format={','.join(fields)}", env=ENV,
    )  # fmt: skip
    return rows("sacct", output, mark, len(fields))


def _mark() -> str:
    """Slurm escapes nothing, so fields end in a mark that no stored text can have foreseen."""
    return f"<{token_hex(6)}>"


def rows(command: str, output: str, mark: str, width: int) -> list[list[str]]:
    *fields, rest = output.split(mark)
    firsts = fields[width::width]
    if rest.strip() or len(fields) % width or not all(text.startswith("\n") for text in firsts):
        raise SchedulerError(f"the output of {command} is cut off, or not what was asked for")
    fields[::width] = [text.strip() for text in fields[::width]]
    return [fields[at : at + width] for at in range(0, len(fields), width)]
