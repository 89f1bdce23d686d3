"""Drains and releases nodes, within limits."""
