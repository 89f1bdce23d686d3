"""The one kind of error that reaches a person as a line, not as a traceback."""


class BatchguardError(Exception):
    """Something the operator can put right. The message says what, in one line."""
