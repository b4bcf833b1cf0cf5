"""The two ways in which reading can go wrong: the input's fault, or the caller's."""


class FormatError(Exception):
    """The input is not what it should be. `code` is one of the codes in SPEC.md."""

    def __init__(self, code: str, where: str, message: str) -> None:
        super().__init__(code, where, message)
        self.code = code
        self.where = where
        self.message = message

    def __str__(self) -> str:
        return f"{self.where}: {self.message}"


class UsageError(ValueError):
    """The caller's mistake: a bad option, or a path or key that cannot be opened."""
