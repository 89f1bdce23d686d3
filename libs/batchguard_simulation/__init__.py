"""Simulated clusters whose faults are known: for the demo, the tests and the figures."""
