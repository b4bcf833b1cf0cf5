"""Signing changed records again with the fixtures' keys, so that they reach the rules."""

import json
import re

from nacl.signing import SigningKey

from fixtures.builder.open_job import PARTIES
from fixtures.builder.shapes import Part
from fixtures.builder.signing import Key, base64url, canonical, sha
from fixtures.builder.work_order import ROLES

_NAMES = (*ROLES, *(f"open {name}" for name in PARTIES))
_KEYS = {key.id: SigningKey(key.seed) for key in map(Key, _NAMES)}
_OPEN_KINDS = (
    "work-order receipt grant revocation request approval check-result decision withdrawal"
)
_KINDS = {
    "0.1": "action-receipt agent-request work-order capability-grant human-decision subject-claim "
    "acceptance-receipt acceptance-rejection-receipt acceptance-transition",
    "0.2": "verification-profile verification-arm-result",
    "0.3": "verification-profile verification-arm-result evaluation-scope",
    "0.5": "verification-profile verification-arm-result retraction-receipt",
}
_DOMAINS = [
    *(f"openworkproof/{kind}/v{v}" for v, kinds in _KINDS.items() for kind in kinds.split()),
    *(f"owp-verify/open/{kind}/v1" for kind in _OPEN_KINDS.split()),
]
_DIGEST = re.compile(rb"[0-9a-f]{64}")
_domain_of: dict[str, str] = {}  # by the digest of a record that was seen unchanged


def signed_again(parts: list[Part]) -> list[Part]:
    """Sign each changed record again, and update and sign every record that cites it."""
    new_digests: dict[bytes, bytes] = {}

    def line_again(line: bytes) -> bytes:
        line = _DIGEST.sub(lambda old: new_digests.get(old[0], old[0]), line)
        try:
            return canonical(json.loads(line, object_hook=lambda one: _signed(one, new_digests)))
        except ValueError, TypeError, RecursionError:
            return line

    return [
        part._replace(content=b"\n".join(map(line_again, part.content.split(b"\n"))))
        if b'"signature"' in part.content
        else part
        for part in parts
    ]


def _signed(record: dict, new_digests: dict[bytes, bytes]) -> dict:
    if "digest" not in record or record.get("signer_key_id") not in _KEYS:
        return record
    old = str(record["digest"])
    payload = canonical(
        {n: value for n, value in record.items() if n not in ("digest", "signature")}
    )

    def message(domain: str) -> bytes:
        return b'{"domain":"%b","payload":%b}' % (domain.encode(), payload)

    if old not in _domain_of:
        _domain_of.update((old, domain) for domain in _DOMAINS if sha(message(domain)) == old)
    if old not in _domain_of or (new := sha(signed := message(_domain_of[old]))) == old:
        return record
    new_digests[old.encode()] = new.encode()
    signature = _KEYS[record["signer_key_id"]].sign(signed).signature
    return record | {"digest": new, "signature": base64url(signature)}
