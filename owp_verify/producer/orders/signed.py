"""The file that takes a signed work order to the machine on which its job starts."""

from pathlib import Path
from typing import Self

import msgspec

from bundle_format.errors import UsageError
from bundle_format.files import PathName
from bundle_format.strict_json import decode, encode
from bundle_format.values import Wire, shape_problem
from bundle_format.wire import open_v2
from owp_verify.profiles.open.order import Terms, order_faults
from owp_verify.replay.records import is_authentic


class SignedOrder(Wire):
    """A signed work order, with the two facts of its draft that the recorder still needs."""

    work_order: open_v2.WorkOrder
    allow_secrets: list[str]
    is_base_named: bool  # the base is a revision, and not the files as they stood

    @classmethod
    def read(cls, path: PathName) -> Self:
        """Read such a file. Raises UsageError unless its work order and signature are valid."""
        try:
            signed = decode(Path(path).read_bytes(), cls)
        except msgspec.DecodeError as error:
            raise UsageError(f"{path} is not a signed work order: {shape_problem(error)}") from None
        order = signed.work_order
        for fault in order_faults(order):
            raise UsageError(f"the work order in {path} is not valid: {fault.problem}")
        if not is_authentic(order, encode(order), Terms(order).keys):
            raise UsageError(f"the signature of the work order in {path} is not valid")
        return signed


def is_signed_order(path: PathName) -> bool:
    """Whether a file is meant as a signed work order. A TOML file cannot start with a brace."""
    if not Path(path).is_file():
        return False
    with open(path, "rb") as file:
        return file.read(1) == b"{"
