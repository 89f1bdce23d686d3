from batchguard_schedulers.reader import Reader

READERS: list[type[Reader]] = []
