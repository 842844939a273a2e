"""Errors that Talweg reports to its users. The API maps each class to an HTTP status."""


class TalwegError(Exception):
    """`code` is stable, for programs. `detail` names the field, its value and the fix."""

    def __init__(self, code: str, detail: str) -> None:
        super().__init__(code, detail)
        self.code = code
        self.detail = detail

    def __str__(self) -> str:
        return self.detail


class InvalidInputError(TalwegError):
    """A request or a file is invalid."""


class NotFoundError(TalwegError):
    """No resource has the given id or name."""


class ConflictError(TalwegError):
    """The request is valid, but conflicts with the current state of a resource."""


class LimitExceededError(TalwegError):
    """The input exceeds a size limit."""


class OverloadedError(TalwegError):
    """A queue or a memory budget is full. The same request may succeed later."""


class ServiceUnavailableError(TalwegError):
    """The database, the storage or the broker is unreachable or out of space."""


def create_disk_full_error() -> ServiceUnavailableError:
    return ServiceUnavailableError(
        "storage_full", "The disk is full. Free some space, or delete datasets or models."
    )
