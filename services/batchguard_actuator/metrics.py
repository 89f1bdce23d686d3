"""What the actuator tells Prometheus. Every replica reports the same gauges."""

from prometheus_client import Counter, Gauge, Histogram

ACTIONS = Counter("batchguard_actions", "Actions published.", ["cluster", "action", "result"])
FAILED = Counter(
    "batchguard_failed_actions", "Drains and releases given up on.", ["cluster", "action"]
)
RECORD_TO_DRAIN = Histogram(
    "batchguard_record_to_drain_seconds",
    "From the time in the deciding record, a whole second, to the start of the drain command.",
    ["cluster"],
    buckets=(0.25, 0.5, 1, 1.5, 2.5, 5, 10, 20, 60, 180, 600),
)
DRAINED = Gauge("batchguard_drained_nodes", "Nodes that batchguard holds drained.", ["cluster"])
REMAINING = Gauge("batchguard_drain_limit_remaining", "Drains that the limit allows.", ["cluster"])
PAUSED = Gauge("batchguard_paused", "1 while acting is paused.", ["cluster"])
SCHEDULER_UP = Gauge("batchguard_scheduler_up", "1 if nodes could be listed.", ["cluster"])
