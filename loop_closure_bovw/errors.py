"""The one public error type."""


class BovwError(Exception):
    """Bad input or settings. The message is one line that names the cause."""
