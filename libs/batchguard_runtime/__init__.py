"""What every service stands on.

config      the TOML file
service     `Context`, and running a service: signals, logs, /metrics and /health
connection  `connect`, for operator commands
layout      subjects, streams, buckets, and what each NATS user needs
bus         publishing and reading back
consumers   durable consumers that replicas share
store       versioned values with compare-and-set
leases      work that one replica does at a time
sources     how each cluster's source is doing
private     the nats-server that `batchguard run` supervises
"""
