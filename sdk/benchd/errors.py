"""Every error that this package raises."""


class BenchdError(Exception):
    """The root of the tree."""


class InvalidJobError(BenchdError):
    """A job that cannot be read. The message names the field, the cause and the fix."""


class UnreachableError(BenchdError):
    """The server did not answer."""


class ApiError(BenchdError):
    """The server answered with a problem document."""

    def __init__(self, status: int, code: str, detail: str) -> None:
        super().__init__(detail)
        self.status = status
        self.code = code
        self.detail = detail
