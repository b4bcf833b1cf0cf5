"""The trust file: the caller's keys as TOML, with names, periods, revocations and time roots."""

import tomllib
from datetime import UTC, date, datetime, time
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec
lazy from cryptography import x509

from bundle_format.errors import UsageError
from bundle_format.signatures.public_keys import resolve_key
from owp_verify.trust.keys import ROLES, Authority, Trust, TrustedKey

_DAY_END = time(23, 59, 59)
_ROOT_FILE_BYTES = 1 << 20
_TRUST_FILE_BYTES = 64 << 20
_KEY_STARTS = (b"-----BEGIN", b"ssh-")
_SHAPE = "a key is a [[keys]] with `role` and `key`, a time root an [[authorities]] with `root`"


class _Entry(msgspec.Struct, forbid_unknown_fields=True):
    key: str
    role: str | None = None
    name: str | None = None
    valid_from: Any = None
    valid_until: Any = None
    revoked_at: Any = None


class _AuthorityEntry(msgspec.Struct, forbid_unknown_fields=True):
    root: str
    name: str | None = None


class _File(msgspec.Struct, forbid_unknown_fields=True):
    keys: list[_Entry] = []
    authorities: list[_AuthorityEntry] = []
    at: Any = None


def read_trust_file(path: str | PathLike[str]) -> Trust:
    path, raw = Path(path), b""
    try:
        with path.open("rb") as opened:
            raw = opened.read(_TRUST_FILE_BYTES + 1)
        if len(raw) > _TRUST_FILE_BYTES:
            raise ValueError("it is too large for a trust file")
        file = msgspec.convert(tomllib.loads(raw.decode("utf-8-sig")), _File)
    except OSError as error:
        raise UsageError(f"cannot read the trust file {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8; TOML has to be saved as UTF-8") from None
    except (ValueError, msgspec.ValidationError, RecursionError) as error:
        advice = "pass a key file with --key" if raw.startswith(_KEY_STARTS) else _SHAPE
        raise UsageError(f"{path}: {error}; {advice}") from None
    if not (file.keys or file.authorities):
        raise UsageError(f"{path} lists no key; {_SHAPE}")
    keys = []
    for number, entry in enumerate(file.keys, 1):
        try:
            keys.append(_trusted_key(entry, path.parent))
        except UsageError as error:
            raise UsageError(f"{path}, key {number}: {error}") from None
    authorities = tuple(_authority(entry, path) for entry in file.authorities)
    return Trust(tuple(keys), parse_present(file.at, f"{path}: at"), authorities)


def parse_present(given: object, what: str) -> str | None:
    """A bare date stands for its end, which is the reading that trusts least."""
    return parse_time(given, what, day_time=_DAY_END)


def parse_time(given: object, what: str, day_time: time = time.min) -> str | None:
    """A TOML date, a time with a zone, ISO text of either, or "now". A date is a day in UTC."""
    if given is None:
        return None
    if isinstance(given, str):
        text = given.strip().upper()
        try:
            parse = date.fromisoformat if len(text) <= 10 else datetime.fromisoformat
            given = datetime.now(UTC) if text == "NOW" else parse(text)
        except ValueError:
            pass
    if isinstance(given, datetime):
        if given.tzinfo is None:
            raise UsageError(f"{what} has no time zone; end it with Z or an offset")
    elif isinstance(given, date):
        given = datetime.combine(given, day_time, UTC)
    else:
        raise UsageError(f"{what} is not a date; write it as 2027-01-31 or 2027-01-31T12:00:00Z")
    try:
        return given.astimezone(UTC).replace(tzinfo=None).isoformat(timespec="seconds") + "Z"
    except OverflowError:
        raise UsageError(f"{what} is out of range") from None


def _trusted_key(entry: _Entry, folder: Path) -> TrustedKey:
    role = None if entry.role is None else entry.role.strip().lower()
    if role not in ROLES and not (role is None and entry.revoked_at):
        raise UsageError(f"`role` must be one of {', '.join(ROLES)}")
    key_id, public_key = resolve_key(entry.key, folder)
    key = TrustedKey(
        role=role,
        key_id=key_id,
        public_key=public_key,
        name=entry.name,
        valid_from=parse_time(entry.valid_from, "valid_from"),
        valid_until=parse_time(entry.valid_until, "valid_until", day_time=_DAY_END),
        revoked_at=parse_time(entry.revoked_at, "revoked_at"),
    )
    if key.valid_from and key.valid_until and key.valid_from > key.valid_until:
        raise UsageError("valid_from is after valid_until")
    return key


def _authority(entry: _AuthorityEntry, trust_file: Path) -> Authority:

    where = f"{trust_file}, authority {entry.name or entry.root[:80].strip()}"
    try:
        if "-----BEGIN" in entry.root:
            roots = entry.root.encode()
        else:
            with (trust_file.parent / entry.root).expanduser().open("rb") as file:
                roots = file.read(_ROOT_FILE_BYTES)
        subject = x509.load_pem_x509_certificates(roots)[0].subject.rfc4514_string()
    except OSError as error:
        raise UsageError(f"{where}: cannot read {error.filename}: {error.strerror}") from None
    except ValueError, RuntimeError, x509.InvalidVersion:
        advice = "`openssl x509 -in FILE` writes one"
        raise UsageError(f"{where}: `root` is no certificate in PEM; {advice}") from None
    return Authority(entry.name or subject, roots)
