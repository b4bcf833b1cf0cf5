"""Version 1 of the open profile, in which the Sidecar signs each receipt."""

from functools import reduce
from operator import or_
from typing import Any, Literal, get_args

import msgspec

from bundle_format.signatures.signing import Chained
from bundle_format.wire import open_receipts as shared
from bundle_format.wire.open_order import domain

PROFILE = "owp-open/1"

_RECEIPT_DOMAIN = domain("receipt")
_SIGNED_MEMBERS = [(field.name, field.type) for field in msgspec.structs.fields(Chained)]
# Members that can have more values in version 2.
_NARROWER: dict[str, Any] = {
    "denial": ("denial", shared.SidecarDenial | None, None),
    "status": ("status", Literal["succeeded", "failed", "blocked"]),
}


def _signed(event: type[shared.Event]) -> type[Any]:
    narrower = [_NARROWER[name] for name in event.__struct_fields__ if name in _NARROWER]
    return msgspec.defstruct(
        event.__name__,
        [*_SIGNED_MEMBERS, *narrower],
        bases=(event,),
        module=__name__,
        namespace={"domain": lambda _: _RECEIPT_DOMAIN, "__doc__": event.__doc__},
        kw_only=True,
    )


# Each shared event's type in this version, which adds the members of a signed, chained record.
EVENTS: dict[type[Any], type[Any]] = {event: _signed(event) for event in get_args(shared.Receipt)}
Receipt: Any = reduce(or_, EVENTS.values())
