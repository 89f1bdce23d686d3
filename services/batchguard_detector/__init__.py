"""Turns each cluster's jobs into verdicts, each published once."""
