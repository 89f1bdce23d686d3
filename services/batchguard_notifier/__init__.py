"""Tells the operators what was found and what was done, and sends the daily report."""
