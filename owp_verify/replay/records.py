"""From bytes to an authentic record, or to the finding that says why there is none. SPEC 1."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from hashlib import sha256
from io import BytesIO
from typing import Any, Generic, TypeVar

import msgspec

from bundle_format import strict_json
from bundle_format.errors import FormatError
from bundle_format.limits import Limits
from bundle_format.signing import Signed, holds, message_of
from bundle_format.values import from_base64url, shape_problem
from owp_verify.replay.audit import Audit
from owp_verify.replay.signatures import SignatureCheck

R = TypeVar("R", bound=Signed)
Keys = Mapping[str, bytes]  # public keys by id


class RecordKind(Generic[R]):
    """A type of signed record, with every domain that one can be signed in."""

    def __init__(
        self,
        wire_type: Any,
        domains: Sequence[str],
        versions: Sequence[str] = (),
    ) -> None:
        self.wire_type = wire_type
        self.domains = domains
        self.versions = versions  # of `protocol_version`; any other is for a later release

    def decode(self, raw: bytes, limits: Limits | None = None) -> R | str:
        """The record, or what is wrong with its shape."""
        if limits and len(raw) > limits.record_bytes:
            return "it is too long"
        try:
            record: R = self.parse(raw)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            return shape_problem(error)
        # This also rules out repeated members, which the decoder would pass over.
        return record if strict_json.encode(record) == raw else "it is not in its RFC 8785 form"

    @cached_property
    def parse(self) -> Callable[[bytes], Any]:
        # Building a decoder takes milliseconds, so only the kinds that occur get one.
        return msgspec.json.Decoder(self.wire_type).decode


def signature_check(record: Signed, canonical: bytes, keys: Keys) -> SignatureCheck:
    """The check that remains once the signer and the digest have been looked at."""
    signed_bytes = message_of(record, canonical, record.domain())
    public_key = keys.get(record.signer_key_id)
    if public_key is None or sha256(signed_bytes).hexdigest() != record.digest:
        return SignatureCheck(b"", b"", False)
    return SignatureCheck(from_base64url(record.signature) + signed_bytes, public_key)


def is_authentic(record: Signed, canonical: bytes, keys: Keys) -> bool:
    return signature_check(record, canonical, keys).holds()


def read_record(audit: Audit, raw: bytes, kind: RecordKind[R], keys: Keys, where: str) -> R | None:
    """A record that one of `keys` signed for the audit's work order. Otherwise a finding."""
    record = kind.decode(raw, audit.limits)
    if isinstance(record, str):
        explain_unreadable(audit, raw, record, kind, lambda _: keys, where)
    elif not is_authentic(record, raw, keys):
        explain_unsigned(audit, record, keys, where)
    elif not is_foreign(audit, getattr(record, "work_order_digest", None), where):
        return record
    return None


def lines_of(content: bytes) -> Iterator[bytes]:
    for line in BytesIO(content):
        yield line.removesuffix(b"\n")


def is_foreign(audit: Audit, order_digest: object, where: str) -> bool:
    if audit.order is None or order_digest is None or order_digest == audit.order.digest:
        return False
    problem = f"is genuine, but belongs to the work order {str(order_digest)[:64]}"
    audit.add("record-foreign", where, problem)
    return True


def explain_unsigned(
    audit: Audit, record: Signed, keys: Keys, where: str, receipt: int | None = None
) -> None:
    if record.signer_key_id in keys:
        problem = "does not match its digest and signature"
    else:
        problem = f"names the signer {record.signer_key_id}, who may not sign it"
    audit.add("signature-invalid", where, problem, receipt=receipt)


def explain_unreadable(
    audit: Audit,
    raw: bytes,
    problem: str,
    kind: RecordKind[R],
    keys_in: Callable[[Any], Keys],
    where: str,
) -> None:
    """A misshapen record is its signer's fault only if the signature covers just these bytes."""
    try:
        audit.limits.enforce("record_bytes", len(raw), where)
        value = strict_json.parse(raw, where, audit.limits)
    except FormatError as fault:
        code = "signature-invalid" if fault.code == "json-invalid" else fault.code
        audit.add(code, where, fault.message)
        return
    version = value.get("protocol_version") if isinstance(value, dict) else None
    if kind.versions and isinstance(version, str) and version not in kind.versions:
        audit.add("version-unsupported", where, f"has the protocol version {version[:40]!r}")
    elif (signer := _signer_of(value, raw, kind, keys_in)) is None:
        audit.add(
            "signature-invalid", where, f"is not a record that was signed so: {problem[:300]}"
        )
    elif not is_foreign(audit, value.get("work_order_digest"), where):
        audit.flag_for(where, signer)("record-malformed", f"is signed, but: {problem[:300]}")


def _signer_of(
    value: Any, raw: bytes, kind: RecordKind[R], keys_in: Callable[[Any], Keys]
) -> str | None:
    try:
        signed = msgspec.convert(
            {name: value[name] for name in Signed.__struct_fields__}, type=Signed
        )
        public_key, signature = keys_in(value)[signed.signer_key_id], signed.signature
        messages = (message_of(signed, raw, domain) for domain in kind.domains)
        if not any(holds(from_base64url(signature) + one, public_key) for one in messages):
            return None
        # Last, since it is by far the slowest step.
        return signed.signer_key_id if strict_json.encode_free_form(value) == raw else None
    except (LookupError, TypeError, ValueError, AttributeError, msgspec.ValidationError):
        return None
