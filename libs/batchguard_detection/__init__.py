"""Blames a node only when the same work does well elsewhere. No I/O, no clock."""
