"""What Imputo tells its users: errors that stop a request, and notices that do not."""

from imputo.stored import stored


class ImputoError(Exception):
    """The message names the cause and the remedy, in a user's words."""


class InvalidInputError(ImputoError):
    pass


class TooLargeError(ImputoError):
    pass


class NotFoundError(ImputoError):
    pass


class ConflictError(ImputoError):
    pass


class SetupError(ImputoError):
    """The installation, the settings or the store is at fault, and not the request."""


@stored("notice")
class Notice:
    code: str
    column: str | None
    message: str


def quoted(value: object) -> str:
    """A user's value, short enough for a message."""
    text = repr(value)
    return text if len(text) <= 80 else f"{text[:77]}..."


def counted(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"
