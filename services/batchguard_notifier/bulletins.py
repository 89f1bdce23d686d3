"""Reports and the start-up notice: posted once by any replica, and fetched by every route."""

import socket
from datetime import datetime, time, timedelta
from importlib.metadata import version

from msgspec import Struct

from batchguard_events.base import utc
from batchguard_notifier.news import Item
from batchguard_runtime.bus import Bus
from batchguard_runtime.config import Config
from batchguard_runtime.store import Expendable

RESTART_QUIET = timedelta(minutes=10)  # a service that keeps restarting says so only this often


class Bulletins(Struct):
    latest: dict[str, Item] = {}
    reported: float = 0  # when the last daily report was due


class Board:
    def __init__(self, bus: Bus) -> None:
        self._stored = Expendable(bus, "notifier", "bulletins", Bulletins)

    async def since(self, positions: dict[str, int]) -> list[Item]:
        """All that is up, if any of it is new."""
        stored = self._stored
        if not await stored.bus.message(stored.stream, stored.subject, positions.get("board", 0)):
            return []
        board, positions["board"] = await stored.get()
        return list(board.latest.values()) if board else []

    async def post(self, items: list[Item], due: float | None = None) -> None:
        """Of the daily reports that replicas post for one `due`, the first counts."""

        def change(board: Bulletins) -> None:
            if due is None or board.reported < due:
                board.reported = due or board.reported
                board.latest |= {item.key: item for item in items}

        await self._stored.update(change, Bulletins)

    async def post_start(self, item: Item) -> None:
        def change(board: Bulletins) -> None:
            last = board.latest.get(item.key)
            if not last or abs(item.at - last.at) > RESTART_QUIET:
                board.latest[item.key] = item

        await self._stored.update(change, Bulletins)

    async def reported(self, now: float) -> float:
        """A new installation owes no report for the day before it."""

        def change(board: Bulletins) -> float:
            board.reported = board.reported or now
            return board.reported

        return await self._stored.update(change, Bulletins)


def last_due(at: time, now: float) -> float:
    """The latest moment at which the clock showed `at`."""
    today = utc(now).astimezone(at.tzinfo).date()
    moments = (datetime.combine(today - timedelta(days), at).timestamp() for days in (0, 1))
    return next(moment for moment in moments if moment <= now)


def start_up(config: Config, now: float) -> Item:
    lines = [f"batchguard {version('batchguard')} has started on {socket.gethostname()}."]
    for name, cluster in config.clusters.items():
        mode = "drains black holes" if cluster.drain else "observes only, and drains nothing"
        lines.append(f"Cluster {name} ({cluster.scheduler}): {mode}.")
    return Item("", "", "report", "start-up", utc(now), "\n".join(lines))
