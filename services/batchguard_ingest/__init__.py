"""Follows each cluster's source and publishes its jobs, each once."""
