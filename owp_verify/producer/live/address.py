"""Where the recorder listens. The command hook loads this, so it imports nothing of HTTP."""

from typing import NamedTuple

HOST = "127.0.0.1"


class Address(NamedTuple):
    """What a client of the server has to know."""

    port: int
    token: str

    def url(self, path: str) -> str:
        """Return the URL of a route."""
        return f"http://{HOST}:{self.port}{path}"

    @property
    def headers(self) -> dict[str, str]:
        """The headers that a request needs."""
        return {"Authorization": f"Bearer {self.token}"}

    def __str__(self) -> str:
        return f"{self.port} {self.token}"
