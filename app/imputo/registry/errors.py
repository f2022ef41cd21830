"""Errors that only a running service has."""

import errno

from imputo.errors import ImputoError


class UnavailableError(ImputoError):
    """The same request may succeed later."""


class ClearedError(UnavailableError):
    def __init__(self) -> None:
        super().__init__("The server stalled for so long that its file was cleared away. Try again.")


class BusyError(ImputoError):
    pass


class GoneError(ImputoError):
    pass


class DiskFullError(ImputoError):
    def __init__(self) -> None:
        super().__init__("The server's disk is full. Delete datasets, models or results, or give the store more room.")


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
