"""The errors that a user can cause. Each message gives the cause and the remedy."""


class CpbError(Exception):
    """Base of every error that cpb raises on purpose."""

    exit_code = 1


class DataError(CpbError):
    """A file is damaged, or cannot be read or written as asked."""


class UnsupportedError(DataError):
    """The data is sound, but too little or too poor for the guarantee that was asked for."""


class UsageError(CpbError):
    """A setting is unknown, out of range, or means nothing beside the others."""

    exit_code = 2
