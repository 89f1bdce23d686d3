"""ARC has no nodes of its own to close: they belong to the batch system behind it."""

from typing import NoReturn

from batchguard_schedulers.site import Site
from batchguard_schedulers.state import UnsupportedError


def _refuse(site: Site) -> NoReturn:
    raise UnsupportedError("ARC cannot drain nodes: set batch_system to the scheduler behind it")


CONTROL = _refuse
