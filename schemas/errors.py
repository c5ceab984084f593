"""Failures that the user can mend."""


class UserError(Exception):
    """Bad input or set-up. The message is one line with the cause and the remedy, and no trace content."""
