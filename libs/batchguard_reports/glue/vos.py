"""Which VO a job belongs to, and which VOs a queue is closed to."""

from functools import cache

from batchguard_reports.glue.config import GlueConfig
from batchguard_schedulers.model import Queue, QueuedJob


class Membership:
    def __init__(self, config: GlueConfig, scheduler: str) -> None:
        usual = ("account",) if scheduler == "gridengine" else ("account", "group")
        self._sources = config.vo_from or usual
        self._vos = set(config.vos)
        self._vo_of = cache(config.vo_of)

    def of(self, job: QueuedJob) -> str | None:
        for source in self._sources:
            if (name := getattr(job, source)) and (vo := self._vo_of(name)):
                return vo
        return None

    def shut_out(self, queue: Queue) -> set[str]:
        """Only where the lists leave no doubt: a name that is no VO's may hold anyone."""
        lists = {"account": queue.accounts, "group": queue.groups, "user": queue.users}
        shut: set[str] = set()
        for source, access in lists.items():
            allowed = set(map(self._vo_of, access.allowed))
            if allowed and (None not in allowed or self._sources == (source,)):
                shut |= self._vos - allowed
            if source != "user":  # neither one member nor a mapped subgroup is the whole VO
                shut |= self._vos & {name.lower() for name in access.barred}
        return shut
