"""The scalar types that wire objects are made of."""

import re
import time
from base64 import urlsafe_b64encode
from binascii import URLSAFE_BASE64_ALPHABET, a2b_base64
from datetime import datetime
from functools import lru_cache
from typing import Annotated

from msgspec import Meta, Struct

MAX_INTEGER = 2**53 - 1
END = r"$(?!\n)"  # Python's `$` alone lets a final line feed through

_DIGEST, _KEY_ID = "^[0-9a-f]{64}$", "^ed25519:[0-9a-f]{64}$"
_ANY_KEY_ID = "^(?:ed25519|ssh):[0-9a-f]{64}$"
_DAY = (
    "(?:0[1-9]|1[0-2])-(?:0[1-9]|1[0-9]|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31"
)
_LEAP_YEAR = "[0-9]{2}(?:0[48]|[2468][048]|[13579][26])|(?:[2468][048]|[3579][26])00"
_DATE = f"(?=19[7-9]|[2-9])(?:[0-9]{{4}}-(?:{_DAY})|(?:{_LEAP_YEAR})-02-29)"

Count = Annotated[int, Meta(ge=0, le=MAX_INTEGER)]
Positive = Annotated[int, Meta(ge=1, le=MAX_INTEGER)]
Digest = Annotated[str, Meta(pattern=_DIGEST, max_length=64)]
KeyId = Annotated[str, Meta(pattern=_KEY_ID, max_length=72)]
# These are always compared with a known value, which checks their form too, and at far less cost.
KnownDigest = Annotated[str, Meta(max_length=64, extra_json_schema={"pattern": _DIGEST})]
KnownKeyId = Annotated[str, Meta(max_length=72, extra_json_schema={"pattern": _ANY_KEY_ID})]
# The last character's spare bits are zero, so each value has one spelling.
PublicKey = Annotated[str, Meta(pattern="^[A-Za-z0-9_-]{42}[AEIMQUYcgkosw048]$", max_length=43)]
Signature = Annotated[str, Meta(pattern="^[A-Za-z0-9_-]{85}[AQgw]$", max_length=86)]
Time = Annotated[
    str, Meta(pattern=f"^{_DATE}T(?:[01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]Z$", max_length=20)
]


class Wire(Struct, forbid_unknown_fields=True, kw_only=True, gc=False):
    """A JSON object that may have no members but those listed."""


def shape_problem(error: Exception) -> str:
    """A decoding error's message, without the long regular expression that msgspec quotes."""
    return re.sub(
        r"`str` matching regex .*?(?= - at `|$)", "text in its prescribed form", str(error)
    )


@lru_cache(maxsize=256)
def to_seconds(moment: str) -> int:
    """A record's time as seconds since 1970."""
    return int(datetime.fromisoformat(moment).timestamp())


@lru_cache(maxsize=256)
def to_time(seconds: int) -> str:
    """Seconds since 1970 as a time in the form that records use."""
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def current_time() -> str:
    """The present time, as records state it. Only writers call this: verifying reads no clock."""
    return to_time(int(time.time()))


def to_base64url(data: bytes) -> str:
    """Encode bytes as base64url without padding."""
    return urlsafe_b64encode(data, padded=False).decode()


def from_base64url(text: str) -> bytes:
    """Decode base64url without padding."""
    return a2b_base64(text, padded=False, alphabet=URLSAFE_BASE64_ALPHABET)
