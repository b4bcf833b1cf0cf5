"""The trust file: the caller's keys and timestamp authorities, as TOML."""

from collections.abc import Iterator
from datetime import UTC, date, datetime, time
from pathlib import Path
from typing import Annotated, Any

import msgspec
lazy from cryptography import x509

from bundle_format.errors import UsageError
from bundle_format.files import PathName
from bundle_format.signatures.public_keys import resolve_key
from bundle_format.toml_files import (
    BadValue,
    Checks,
    Mistake,
    Mistakes,
    TomlFormat,
    key_of,
    one_of,
    read_toml,
    with_format,
)
from owp_verify.trust.keys import ROLES, Authority, Trust, TrustedKey

DAY_END = time(23, 59, 59)
_ROOT_FILE_BYTES = 1 << 20
_TRUST_FILE_BYTES = 64 << 20
_DATE_FIX = "write it as 2027-01-31 or 2027-01-31T12:00:00Z"

# A TOML date or time, or text that `parse_time` reads. A schema sees all of these as text, but the
# editor Tombi accepts an unquoted date or time only where its standard format is named.
_TIME_FORMS = [{"type": "string", "format": name} for name in ("date-time", "date")]
TypedTime = Annotated[Any, with_format("date-or-time", anyOf=[*_TIME_FORMS, {"type": "string"}])]
TypedRole = Annotated[str, one_of(ROLES)]
TypedKey = Annotated[str, with_format("public-key")]


class KeyEntry(msgspec.Struct, forbid_unknown_fields=True):
    """A key that is trusted in a role, or that is revoked."""

    key: TypedKey
    role: TypedRole | None = None
    name: str | None = None
    valid_from: TypedTime = None
    valid_until: TypedTime = None
    revoked_at: TypedTime = None


class AuthorityEntry(msgspec.Struct, forbid_unknown_fields=True):
    """A timestamp authority that is trusted."""

    root: Annotated[str, with_format("certificate")]
    name: str | None = None
    valid_from: TypedTime = None
    valid_until: TypedTime = None


class TrustFile(msgspec.Struct, forbid_unknown_fields=True):
    """The keys and timestamp authorities that the person who verifies trusts."""

    keys: list[KeyEntry] = []
    authorities: list[AuthorityEntry] = []
    at: TypedTime = None


TRUST_FILE_FORMAT = TomlFormat(
    "trust-file",
    TrustFile,
    fixes={
        "keys": "write each as a [[keys]] table with `role` and `key`",
        "authorities": "write each as an [[authorities]] table with `root`",
        "key": "give the public key, its id, or the path of its .pub file, in quotes",
        "role": f"write one of {', '.join(ROLES)}",
        "name": "give any text in quotes",
        "root": "give the certificate in PEM, or the path of its file, in quotes",
        **dict.fromkeys(("at", "valid_from", "valid_until", "revoked_at"), _DATE_FIX),
    },
    meanings={
        "at": 'The present time, against which periods are checked. It can be "now".',
        "role": "What the key is trusted for. Only a revoked key needs none.",
        "name": "What reports call it.",
        "valid_from": "The start of its period.",
        "valid_until": "The end of its period. A date includes that whole day, in UTC.",
        "revoked_at": "When the key was revoked.",
    },
)


def read_trust_file(path: PathName) -> Trust:
    """Read a trust file. Paths in it start at its own folder.

    Raises UsageError with all of its mistakes.
    """
    path = Path(path)
    table = read_toml(path, "trust file", _TRUST_FILE_BYTES)
    try:
        file = msgspec.convert(table, TrustFile)
        trust = Trust(
            tuple(_trusted_key(entry, path.parent) for entry in file.keys),
            _time(file.at, DAY_END),
            tuple(_authority(entry, path.parent) for entry in file.authorities),
        )
    except (msgspec.ValidationError, BadValue) as error:
        checks: Checks = {
            "date-or-time": _time,
            "public-key": lambda given: read_key(str(given), path.parent),
            "certificate": lambda given: _roots(str(given), path.parent),
        }
        found = [*TRUST_FILE_FORMAT.mistakes(table, checks), *_conflicts(table)]
        raise Mistakes(path, found or [Mistake("it", "is not valid", str(error))]) from None
    if conflicts := list(_conflicts(table)):
        raise Mistakes(path, conflicts)
    if not (file.keys or file.authorities):
        raise UsageError(f"{path} lists no key; {TRUST_FILE_FORMAT.fixes['keys']}")
    return trust


def read_key(given: str, folder: Path) -> tuple[str, bytes | None]:
    """Do as `resolve_key` does, for a key in a TOML file. Raises BadValue."""
    try:
        return resolve_key(given, folder)
    except UsageError as error:
        raise BadValue(f"is not a usable key ({error})") from None


def parse_present(given: object, what: str) -> str | None:
    """Read the caller's present time. A date stands for its end, which trusts the fewest keys."""
    return parse_time(given, what, day_time=DAY_END)


def parse_time(given: object, what: str, day_time: time = time.min) -> str | None:
    """Read a TOML date, a time with a zone, ISO text of either, or "now", as a record states it.

    A date stands for `day_time` on that day in UTC. `what` names the value in a message.
    """
    try:
        return _time(given, day_time)
    except BadValue as error:
        raise BadValue(f"{what} {error.problem}".strip(), error.fix) from None


def _time(given: object, day_time: time = time.min) -> str | None:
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
            raise BadValue("has no time zone", "end it with Z or an offset")
    elif isinstance(given, date):
        given = datetime.combine(given, day_time, UTC)
    else:
        raise BadValue("is not a date", _DATE_FIX)
    try:
        return given.astimezone(UTC).replace(tzinfo=None).isoformat(timespec="seconds") + "Z"
    except OverflowError:
        raise BadValue("is out of range") from None


def _conflicts(table: dict[str, Any]) -> Iterator[Mistake]:
    """Yield the mistakes that involve two keys of one entry. The file may have others too."""
    for kind in ("keys", "authorities"):
        entries = table.get(kind)
        for number, entry in enumerate(entries if isinstance(entries, list) else ()):
            if not isinstance(entry, dict):
                continue
            if kind == "keys" and not entry.keys() & {"role", "revoked_at"}:
                yield TRUST_FILE_FORMAT.mistake(key_of([kind, number, "role"]), "is missing")
            try:
                start, end = (
                    _time(entry.get("valid_from")),
                    _time(entry.get("valid_until"), DAY_END),
                )
            except BadValue:
                continue  # the schema's check reports it
            if start and end and start > end:
                key = key_of([kind, number, "valid_from"])
                yield Mistake(key, "is after valid_until", "correct one of the two")


def _trusted_key(entry: KeyEntry, folder: Path) -> TrustedKey:
    key_id, public_key = read_key(entry.key, folder)
    return TrustedKey(
        role=entry.role and entry.role.strip().lower(),
        key_id=key_id,
        public_key=public_key,
        name=entry.name,
        valid_from=_time(entry.valid_from),
        valid_until=_time(entry.valid_until, DAY_END),
        revoked_at=_time(entry.revoked_at),
    )


def _authority(entry: AuthorityEntry, folder: Path) -> Authority:
    roots, subject = _roots(entry.root, folder)
    return Authority(
        entry.name or subject, roots, _time(entry.valid_from), _time(entry.valid_until, DAY_END)
    )


def _roots(given: str, folder: Path) -> tuple[bytes, str]:
    """Return the PEM certificates that `given` spells out or names, and the first one's subject."""
    try:
        if "-----BEGIN" in given:
            roots = given.encode()
        else:
            with (folder / given).expanduser().open("rb") as file:
                roots = file.read(_ROOT_FILE_BYTES)
        return roots, x509.load_pem_x509_certificates(roots)[0].subject.rfc4514_string()
    except OSError as error:
        raise BadValue(f"is not usable (cannot read {error.filename}: {error.strerror})") from None
    except ValueError, RuntimeError, x509.InvalidVersion:
        raise BadValue(
            "holds no certificate in PEM", "`openssl x509 -in FILE` writes one"
        ) from None
