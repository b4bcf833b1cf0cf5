"""Approving a call from another terminal, while `owp-bundle run` records the job.

The agent's client owns the first terminal, and only the recorder has the Sidecar's key. So the
person signs the approval in a process of their own, and sends it to the recorder. The agent can
reach the recorder too, but it cannot make the Maintainer's signature.
"""

import json
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any, Self

import msgspec

from bundle_format.errors import UsageError
from bundle_format.strict_json import encode
from bundle_format.wire import open_receipts as wire
from bundle_format.wire import open_v2
from owp_verify.producer.job import Answer, Job
from owp_verify.producer.live.address import HOST, Address
from owp_verify.producer.live.server import Route
from owp_verify.profiles.open.versions import V1

_ADDRESS_FILE = "recorder"  # in the job folder
_SECONDS = 60


class ApprovalDesk:
    """The recorder's side: it shows the arguments of denied calls, and records approvals."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._arguments: dict[int, object] = {}  # by receipt; the ledger has only their digest
        self.routes: dict[str, Route] = {"/arguments": self._show, "/approvals": self._record}

    def open(self, address: Address) -> None:
        """Leave the recorder's address in the job folder, where `RunningRecorder` finds it."""
        file = self._job.folder / _ADDRESS_FILE
        file.touch(mode=0o600)
        file.write_text(str(address))

    def close(self) -> None:
        """Remove the recorder's address."""
        (self._job.folder / _ADDRESS_FILE).unlink(missing_ok=True)

    def remember(self, call: int, arguments: object) -> None:
        """Keep the arguments of a call that was denied for lack of an approval."""
        self._arguments[call] = arguments

    def _show(self, body: bytes) -> object:
        return self._arguments.get(_decoded(body, int))

    def _record(self, body: bytes) -> object:
        kind = wire.Approval if self._job.terms.version is V1 else open_v2.Approval
        answer = self._job.record_approval(_decoded(body, kind))
        return [answer.sequence, answer.denial, answer.reason]


class RunningRecorder:
    """The person's side: a connection to the recorder of a job."""

    def __init__(self, address: Address) -> None:
        self._address = address

    @classmethod
    def of(cls, job_folder: Path) -> Self | None:
        """Return the recorder that serves a job, or None if `run` has not started one."""
        try:
            port, token = (job_folder / _ADDRESS_FILE).read_text().split()
        except FileNotFoundError:
            return None
        return cls(Address(int(port), token))

    def arguments(self, call: int) -> object:
        """Fetch a denied call's arguments, for `Job.known_arguments` to check."""
        return self._post("/arguments", str(call).encode())

    def submit(self, approval: wire.Approval) -> Answer:
        """Have the recorder add a signed approval to the job."""
        return Answer(*self._post("/approvals", encode(approval)))

    def _post(self, path: str, body: bytes) -> Any:
        connection = HTTPConnection(HOST, self._address.port, timeout=_SECONDS)
        try:
            connection.request("POST", path, body, self._address.headers)
            reply = connection.getresponse()
            text = reply.read().decode(errors="replace")
        except (OSError, HTTPException) as error:
            raise UsageError(f"the job's `owp-bundle run` does not answer: {error}") from None
        finally:
            connection.close()
        if reply.status != 200:
            raise UsageError(f"the recorder refused: {text}")
        return json.loads(text)


def _decoded[T](body: bytes, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(body, type=kind)
    except msgspec.DecodeError as error:
        raise UsageError(f"the request is malformed: {error}") from None
