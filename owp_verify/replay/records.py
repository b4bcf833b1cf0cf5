"""Reading a signed record, and explaining why one is not authentic. SPEC 1."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from hashlib import sha256
from io import BytesIO
from typing import Any, Literal

import msgspec

from bundle_format import strict_json
from bundle_format.errors import FormatError, shortened
from bundle_format.limits import Limits
from bundle_format.signatures.signing import (
    SignatureCheck,
    Signed,
    message_of,
    prepare_check,
)
from bundle_format.values import shape_problem
from owp_verify.replay.context import Context

Keys = Mapping[str, bytes]  # public keys by id
_encode_lines = msgspec.json.Encoder(order="sorted").encode_lines


class _AnySigned(Signed, kw_only=True):
    """The signature members of a malformed record, whichever algorithm they name."""

    signature: str
    signature_alg: Literal["Ed25519", "sshsig"]  # type: ignore[assignment]


class MalformedRecord(ValueError):
    """The bytes are not a record of the expected kind. The message says why."""


class RecordKind[R]:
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
            record: R = strict_json.decode_canonical(raw, self.wire_type)
        except msgspec.DecodeError as error:
            raise MalformedRecord(shape_problem(error)) from None
        return record

    def try_decode(self, raw: bytes, limits: Limits | None = None) -> R | None:
        """As `decode`, but returns None for a malformed record."""
        try:
            return self.decode(raw, limits)
        except MalformedRecord:
            return None

    def try_decode_each(self, lines: Sequence[bytes], limits: Limits) -> list[R | None]:
        """As `try_decode` for each line, and faster if all are well formed."""
        joined = b"\n".join([*lines, b""])
        if len(joined) <= limits.record_bytes:
            # A line that is nested too deeply fails here either way, and `try_decode` decides.
            with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
                records: list[R | None] = list(map(self.parse, lines))
                if _encode_lines(records) == joined:
                    return records
        return [self.try_decode(line, limits) for line in lines]

    def problem_with(self, raw: bytes) -> str:
        """Why `decode` refuses these bytes; empty if it does not."""
        try:
            self.decode(raw)
        except MalformedRecord as error:
            return str(error)
        return ""

    @cached_property
    def parse(self) -> Callable[[bytes], Any]:
        """The decoder alone. Building one takes milliseconds, so only kinds that occur get one."""
        return msgspec.json.Decoder(self.wire_type).decode


def signature_check(record: Signed, canonical: bytes, keys: Keys) -> SignatureCheck:
    """Check a record's signer and digest now, and return the check of its signature."""
    signed_bytes = message_of(record, canonical, record.domain())
    public_key = keys.get(record.signer_key_id)
    if public_key is None or sha256(signed_bytes).hexdigest() != record.digest:
        return SignatureCheck(b"", b"", False)
    return prepare_check(record, signed_bytes, record.domain(), public_key)


def is_authentic(record: Signed, canonical: bytes, keys: Keys) -> bool:
    """Whether one of `keys` signed the record, and its digest is right."""
    return signature_check(record, canonical, keys).is_valid()


def read_record[R: Signed](
    context: Context, raw: bytes, kind: RecordKind[R], keys: Keys, where: str
) -> R | None:
    """Return the record if one of `keys` signed it for this work order, or else add a finding."""
    record = kind.try_decode(raw, context.settings.limits)
    if record is None:
        explain_unreadable(context, raw, kind, lambda _: keys, where)
    elif not is_authentic(record, raw, keys):
        explain_unsigned(context, record, keys, where)
    elif not is_foreign(context, getattr(record, "work_order_digest", None), where):
        return record
    return None


def lines_of(content: bytes) -> Iterator[bytes]:
    """The lines of a segment, without their line feeds."""
    for line in BytesIO(content):
        yield line.removesuffix(b"\n")


def is_foreign(context: Context, order_digest: object, where: str) -> bool:
    """Whether a record belongs to another work order. If so, this adds the finding."""
    if context.order is None or order_digest is None or order_digest == context.order.digest:
        return False
    problem = f"is genuine, but belongs to the work order {str(order_digest)[:64]}"
    context.findings.add("record-foreign", where, problem)
    return True


def explain_unsigned(
    context: Context, record: Signed, keys: Keys, where: str, receipt: int | None = None
) -> None:
    """Add the finding for a well-formed record that has no valid signature."""
    if record.signer_key_id in keys:
        problem = "does not match its digest and signature"
    else:
        problem = f"names the signer {record.signer_key_id}, who may not sign it"
    context.findings.add("signature-invalid", where, problem, receipt=receipt)


def explain_unreadable[R](
    context: Context,
    raw: bytes,
    kind: RecordKind[R],
    keys_in: Callable[[Any], Keys],
    where: str,
) -> None:
    """Add the finding for a malformed record.

    Its signer is blamed only if the signature is valid for exactly these bytes.
    """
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
            "version-unsupported", where, f"has the protocol version {shortened(version, 200)!r}"
        )
    elif (signer := _signer_of(value, raw, kind, keys_in)) is None:
        context.findings.add(
            "signature-invalid",
            where,
            f"is not a record that was signed so: {shortened(problem, 300)}",
        )
    elif not is_foreign(context, value.get("work_order_digest"), where):
        context.findings.flag_for(where, signer)(
            "record-malformed", f"is signed, but: {shortened(problem, 300)}"
        )


def _signer_of[R](
    value: Any, raw: bytes, kind: RecordKind[R], keys_in: Callable[[Any], Keys]
) -> str | None:
    try:
        signed = msgspec.convert(
            {name: value[name] for name in Signed.__struct_fields__}, _AnySigned
        )
        public_key = keys_in(value)[signed.signer_key_id]
        checks = (
            prepare_check(signed, message_of(signed, raw, domain), domain, public_key)
            for domain in kind.domains
        )
        if not any(check.is_valid() for check in checks):
            return None
        # Last, since it is by far the slowest step.
        return signed.signer_key_id if strict_json.encode_free_form(value) == raw else None
    except LookupError, TypeError, ValueError, AttributeError, msgspec.ValidationError:
        return None
