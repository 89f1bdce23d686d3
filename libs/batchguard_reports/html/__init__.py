"""The report as one page that needs no network."""

from batchguard_reports.html.page import Page

__all__ = ["Page"]
