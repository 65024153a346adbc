"""The one exception tree. The command line prints these as a single line, with no traceback."""


class FairpackError(Exception):
    """A failure that the user can act on. The message names the cause."""


class InputError(FairpackError):
    """A file, setting, label or annotation is wrong. The message says where, and the fix."""
