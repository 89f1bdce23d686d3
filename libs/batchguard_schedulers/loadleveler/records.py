"""Finished steps in the output of `llq -l [-x]` and `llsummary -l [-x]`."""

import re

from batchguard_events.jobs import Job
from batchguard_schedulers.loadleveler import steps
from batchguard_schedulers.reader import Reader, ReadOptions, Reject

_BANNER = re.compile(r"^={5,}+ Job \S.*+\n++ *+Job (?:Step )?Id: ", re.MULTILINE)
_UP_TO_LAST_BORDER = re.compile(b"(?s).*" + steps.BORDER.encode()).match
_STEP = re.compile(r"={5,}+ Job Step |-{5,}+ Step ").match
_JOB = re.compile(r"={5,}+ Job ").match


class LongListing(Reader):
    name = "loadleveler"

    @classmethod
    def recognises(cls, head: str, options: ReadOptions) -> bool:
        # Another scheduler's job name can hold these lines too, but its log begins with fields.
        first_line = head.lstrip().partition("\n")[0]
        return bool(_BANNER.search(head)) and len(re.findall(r"\w=|[|;]", first_line)) < 4

    def whole(self, data: bytes) -> int:
        found = _UP_TO_LAST_BORDER(data)
        return found.end() if found else 0

    def read(self, text: str, reject: Reject) -> list[Job]:
        jobs = []
        line = 0
        for block in steps.blocks(text):
            try:
                if job := self._job(block):
                    jobs.append(job)
            except ValueError as error:
                reject(line, str(error))
            line += block.count("\n") + 1
        return jobs

    def _job(self, block: str) -> Job | None:
        step = steps.parse(block)
        if not _STEP(block) and "Job Step Id" not in step.fields:
            if _JOB(block):
                self._remember(step)
            return None
        if block.startswith("-"):  # llsummary names the owner once, above the job's steps
            step.fields.update(self.memory)
        return steps.finished(step, self.options.zone)

    def _remember(self, heading: steps.Step) -> None:
        for field in ("Owner", "Job Name"):
            self.memory[field] = "" if heading.doubt else heading.fields[field][:1024]


READERS = [LongListing]
