"""Reading records from memory, as a scan or a follower would from a file."""

from batchguard_schedulers.reader import ReadOptions
from batchguard_schedulers.stream import PIECE, RecordStream


def read(data, piece=PIECE, **options):
    """The jobs and the rejections in `data`, fed in pieces of the given size."""
    data = data.encode() if isinstance(data, str) else data
    rejections = []
    stream = RecordStream("log", ReadOptions(**options), rejections.append)
    jobs = [job for at in range(0, len(data), piece) for job in stream.feed(data[at : at + piece])]
    return jobs + stream.close(), rejections
