"""A snapshot that a release wrote opens in every later one. Never write its file again."""

from pathlib import Path

from batchguard_detection.detector import Detector
from batchguard_detection.settings import Settings
from tests.support.timeline import T0, Timeline, in_state

VERSION_1 = Path(__file__).parents[1] / "fixtures/stored/detector-v1.msgpack"
TAKEN_AT = T0 + 125


def events():
    """When the snapshot is taken, `first` is convicted and `second` has three victims."""
    timeline = Timeline()
    timeline.peers(12, at=0, lasts=3600, rounds=2)
    timeline.stream("first", 0, 60, 4, "failed", pause=6)
    timeline.stream("second", 100, 60, 4, "failed", pause=6)
    return timeline.events()


def test_version_1_keeps_its_incidents_and_its_evidence():
    detector = Detector.restore("test", Settings(), VERSION_1.read_bytes())
    holes = in_state(detector.observe(job for job in events() if job.time > TAKEN_AT))
    assert holes["first"].incident == f"first@{T0 + 44}"
    assert "more jobs since" in holes["first"].reason
    assert holes["second"].evidence.onset.timestamp() == T0 + 100
