"""The trust file: the caller's keys, people, timestamp authorities and policy, as TOML."""

import os
import posixpath
from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime, time
from pathlib import Path
from typing import Annotated, Any

import msgspec
lazy from cryptography import x509

from bundle_format.errors import UsageError
from bundle_format.files import PathName
from bundle_format.signatures.public_keys import ReadFile, files_in, key_from
from bundle_format.toml_files import (
    BadValue,
    Checks,
    Mistake,
    Mistakes,
    TomlFormat,
    key_of,
    one_of,
    parse_toml,
    read_toml,
    with_format,
)
from owp_verify.trust import team_tables as team
from owp_verify.trust.keys import ROLES, Authority, Trust, TrustedKey

DAY_END = time(23, 59, 59)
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
    """Whom the person who verifies trusts, and what every job must meet."""

    keys: list[KeyEntry] = []
    authorities: list[AuthorityEntry] = []
    at: TypedTime = None
    people: list[team.PersonEntry] = []
    policy: team.PolicyTable | None = None


TRUST_FILE_FORMAT = TomlFormat(
    "trust-file",
    TrustFile,
    fixes={
        "keys": "write each as a [[keys]] table with `role` and `key`, "
        'or in a [[people]] table as keys = ["ssh-ed25519 AAAA..."]',
        **team.FIXES,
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
        "name": "What reports call it. Keys with the same name belong to one person.",
        **team.MEANINGS,
        "valid_from": "The start of its period.",
        "valid_until": "The end of its period. A date includes that whole day, in UTC.",
        "revoked_at": "When the key was revoked.",
    },
)


def read_trust_file(path: PathName) -> Trust:
    """Read a trust file. Paths in it start at its own folder.

    Raises UsageError with all of its mistakes.
    """
    table = read_toml(path, "trust file", _TRUST_FILE_BYTES)
    return _trust_in(table, os.fspath(path), files_in(Path(path).parent), ())


def parse_trust_file(
    content: bytes, name: str, read_file: ReadFile, protected: Sequence[str] = ()
) -> Trust:
    """As `read_trust_file`, for a file that is not on disk, such as one in a git commit.

    `name` names it in messages. `read_file` is given each path as the file spells it, and raises
    OSError or UsageError. `protected` has the file's own path in the repository. The policy then
    protects that and the key files that it names, since changing one changes who is trusted.
    """
    return _trust_in(
        parse_toml(content, name, "trust file", _TRUST_FILE_BYTES), name, read_file, protected
    )


def _trust_in(
    table: dict[str, Any], name: str, read_file: ReadFile, own_paths: Sequence[str]
) -> Trust:
    protected = dict.fromkeys([*team.PROTECTED, *own_paths])

    def read(path: str) -> bytes:
        beside = (posixpath.join(posixpath.dirname(own), path) for own in own_paths)
        protected.update(dict.fromkeys(map(posixpath.normpath, beside)))
        return read_file(path)

    try:
        file = msgspec.convert(table, TrustFile)
        keys = [_trusted_key(entry, read) for entry in file.keys]
        people = [(one, [_key(given, read) for given in one.keys]) for one in file.people]
        authorities = tuple(_authority(entry, read) for entry in file.authorities)
        present, listing = _time(file.at, DAY_END), team.Listing(keys, people)
        policy = team.policy_of(file.policy, listing, tuple(protected)) if file.policy else None
    except (msgspec.ValidationError, BadValue) as error:
        checks: Checks = {
            "date-or-time": _time,
            "public-key": lambda given: _key(str(given), read),
            "certificate": lambda given: _roots(str(given), read),
            **team.checks(protected),
        }
        found = [*TRUST_FILE_FORMAT.mistakes(table, checks), *_conflicts(table)]
        raise Mistakes(name, found or [Mistake("it", "is not valid", str(error))]) from None
    if conflicts := [*_conflicts(table), *listing.conflicts(file.policy)]:
        raise Mistakes(name, conflicts)
    if not (listing.keys or (authorities and not policy)):
        raise UsageError(f"{name} lists no key; {TRUST_FILE_FORMAT.fixes['keys']}")
    return Trust(listing.keys, None, authorities, policy).as_of(present)


def read_key(given: str, folder: Path) -> tuple[str, bytes | None]:
    """Do as `resolve_key` does, for a key in a TOML file. Raises BadValue."""
    return _key(given, files_in(folder))


def _key(given: str, read_file: ReadFile) -> tuple[str, bytes | None]:
    try:
        return key_from(given, read_file)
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
    """Yield the mistakes that involve two values of one entry, even if the file has others."""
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


def _trusted_key(entry: KeyEntry, read_file: ReadFile) -> TrustedKey:
    key_id, public_key = _key(entry.key, read_file)
    return TrustedKey(
        role=entry.role and entry.role.strip().lower(),
        key_id=key_id,
        public_key=public_key,
        name=entry.name,
        valid_from=_time(entry.valid_from),
        valid_until=_time(entry.valid_until, DAY_END),
        revoked_at=_time(entry.revoked_at),
    )


def _authority(entry: AuthorityEntry, read_file: ReadFile) -> Authority:
    roots, subject = _roots(entry.root, read_file)
    return Authority(
        entry.name or subject, roots, _time(entry.valid_from), _time(entry.valid_until, DAY_END)
    )


def _roots(given: str, read_file: ReadFile) -> tuple[bytes, str]:
    """Return the PEM certificates that `given` spells out or names, and the first one's subject."""
    try:
        roots = given.encode() if "-----BEGIN" in given else read_file(given)
        return roots, x509.load_pem_x509_certificates(roots)[0].subject.rfc4514_string()
    except OSError as error:
        raise BadValue(f"is not usable (cannot read {error.filename}: {error.strerror})") from None
    except UsageError as error:
        raise BadValue(f"is not usable ({error})") from None
    except ValueError, RuntimeError, x509.InvalidVersion:
        raise BadValue(
            "holds no certificate in PEM", "`openssl x509 -in FILE` writes one"
        ) from None
