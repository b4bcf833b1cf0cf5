"""From bytes to an authentic record, or to the finding that says why there is none. SPEC 1."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from hashlib import sha256
from io import BytesIO
from typing import Any

import msgspec

from bundle_format import strict_json
from bundle_format.errors import FormatError
from bundle_format.limits import Limits
from bundle_format.signatures.signing import SignatureCheck, Signed, message_of, verify_signature
from bundle_format.values import from_base64url, shape_problem
from owp_verify.replay.context import Context

Keys = Mapping[str, bytes]  # public keys by id


class MalformedRecord(ValueError):
    """The bytes are not a record of the expected kind. The message says why."""


class RecordKind[R: Signed]:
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

    def decode(self, raw: bytes, limits: Limits | None = None) -> R:
        """Decode a record in its canonical form, or raise MalformedRecord. Checks no signature."""
        if limits and len(raw) > limits.record_bytes:
            raise MalformedRecord("it is too long")
        try:
            record: R = self.parse(raw)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise MalformedRecord(shape_problem(error)) from None
        # This also rules out repeated members, which the decoder would ignore.
        if strict_json.encode(record) != raw:
            raise MalformedRecord("it is not in its RFC 8785 form")
        return record

    def try_decode(self, raw: bytes, limits: Limits | None = None) -> R | None:
        """As `decode`, but returns None for a malformed record."""
        try:
            return self.decode(raw, limits)
        except MalformedRecord:
            return None

    def problem_with(self, raw: bytes) -> str:
        """Why `decode` refuses these bytes; empty if it does not."""
        try:
            self.decode(raw)
        except MalformedRecord as error:
            return str(error)
        return ""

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
    return signature_check(record, canonical, keys).is_valid()


def read_record[R: Signed](
    context: Context, raw: bytes, kind: RecordKind[R], keys: Keys, where: str
) -> R | None:
    """A record that one of `keys` signed for the audit's work order. Otherwise a finding."""
    record = kind.try_decode(raw, context.settings.limits)
    if record is None:
        explain_unreadable(context, raw, kind, lambda _: keys, where)
    elif not is_authentic(record, raw, keys):
        explain_unsigned(context, record, keys, where)
    elif not is_foreign(context, getattr(record, "work_order_digest", None), where):
        return record
    return None


def lines_of(content: bytes) -> Iterator[bytes]:
    for line in BytesIO(content):
        yield line.removesuffix(b"\n")


def is_foreign(context: Context, order_digest: object, where: str) -> bool:
    if context.order is None or order_digest is None or order_digest == context.order.digest:
        return False
    problem = f"is genuine, but belongs to the work order {str(order_digest)[:64]}"
    context.findings.add("record-foreign", where, problem)
    return True


def explain_unsigned(
    context: Context, record: Signed, keys: Keys, where: str, receipt: int | None = None
) -> None:
    if record.signer_key_id in keys:
        problem = "does not match its digest and signature"
    else:
        problem = f"names the signer {record.signer_key_id}, who may not sign it"
    context.findings.add("signature-invalid", where, problem, receipt=receipt)


def explain_unreadable[R: Signed](
    context: Context,
    raw: bytes,
    kind: RecordKind[R],
    keys_in: Callable[[Any], Keys],
    where: str,
) -> None:
    """A misshapen record is its signer's fault only if the signature covers just these bytes."""
    try:
        context.settings.limits.enforce("record_bytes", len(raw), where)
        value = strict_json.parse(raw, where, context.settings.limits)
    except FormatError as fault:
        code = "signature-invalid" if fault.code == "json-invalid" else fault.code
        context.findings.add(code, where, fault.message)
        return
    problem = kind.problem_with(raw)
    version = value.get("protocol_version") if isinstance(value, dict) else None
    if kind.versions and isinstance(version, str) and version not in kind.versions:
        context.findings.add(
            "version-unsupported", where, f"has the protocol version {version[:40]!r}"
        )
    elif (signer := _signer_of(value, raw, kind, keys_in)) is None:
        context.findings.add(
            "signature-invalid", where, f"is not a record that was signed so: {problem[:300]}"
        )
    elif not is_foreign(context, value.get("work_order_digest"), where):
        context.findings.flag_for(where, signer)(
            "record-malformed", f"is signed, but: {problem[:300]}"
        )


def _signer_of[R: Signed](
    value: Any, raw: bytes, kind: RecordKind[R], keys_in: Callable[[Any], Keys]
) -> str | None:
    try:
        signed = msgspec.convert(
            {name: value[name] for name in Signed.__struct_fields__}, type=Signed
        )
        public_key, signature = keys_in(value)[signed.signer_key_id], signed.signature
        messages = (message_of(signed, raw, domain) for domain in kind.domains)
        if not any(
            verify_signature(from_base64url(signature) + one, public_key) for one in messages
        ):
            return None
        # Last, since it is by far the slowest step.
        return signed.signer_key_id if strict_json.encode_free_form(value) == raw else None
    except LookupError, TypeError, ValueError, AttributeError, msgspec.ValidationError:
        return None
