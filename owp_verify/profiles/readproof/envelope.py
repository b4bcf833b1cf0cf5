"""Finding which of the caller's keys signed a DSSE envelope. SPEC 9, rule 9.

An envelope holds no public key, so each signature has to be tried with each key. For the same
reason an invalid signature cannot be told from a stranger's, and is not a finding.
"""

from base64 import b64encode
from collections.abc import Iterator
from hashlib import sha256

from msgspec import Struct

from bundle_format import strict_json
from bundle_format.errors import FormatError, quoted
from bundle_format.signatures import dsse
from bundle_format.signatures.ed25519 import SIGNATURE_BYTES, verify_signature
from owp_verify.replay.context import Context
from owp_verify.replay.records import Keys
from owp_verify.verdict import Party

MOST_SIGNATURES = 32
_TRIAL_OVERHEAD_BYTES = 32 * 1024  # hashing these takes about as long as one signature check
_SSH_PREFIX = b"\0\0\0\x0bssh-ed25519\0\0\0\x20"
_DER_PREFIX = bytes.fromhex("302a300506032b6570032100")


class _Hint(Struct):
    keyid: str | None = None


class _Hints(Struct):
    signatures: list[_Hint] = []


def check_envelope(
    envelope: dsse.Envelope, raw: bytes, payload: bytes, signed_at: str, context: Context
) -> None:
    """Make each of the caller's keys that signed `payload` a party. `raw` is the envelope."""
    if envelope.payload_type != dsse.PAYLOAD_TYPE:
        problem = f"has the payload type {quoted(envelope.payload_type)}"
        raise FormatError("version-unsupported", "envelope", problem)
    if len(envelope.signatures) > MOST_SIGNATURES:
        raise FormatError("limit-exceeded", "envelope", f"has over {MOST_SIGNATURES} signatures")
    hints = {one.keyid for one in (strict_json.try_decode(raw, _Hints) or _Hints()).signatures}
    signatures = sorted({_decoded(entry.sig) for entry in envelope.signatures} - {b""})
    message = dsse.signed_message(envelope.payload_type, payload)
    for key_id in sorted(_signers(signatures, message, hints, context)):
        context.parties.append(Party(role="maintainer", name="exporter", key_id=key_id))
        context.signed(key_id, signed_at)
    if not context.parties:
        context.findings.note(
            "Who signed its envelope: no key of yours fits. "
            "That takes the Ed25519 public key itself, and not only its id."
        )


def _signers(
    signatures: list[bytes], message: bytes, hints: set[str | None], context: Context
) -> set[str]:
    """Return the ids of the caller's keys that made one of the signatures.

    Ed25519 hashes the key before the message, so each trial reads the whole message again. Keys
    that a `keyid` names go first, and the limit `key_trial_bytes` bounds all trials together.
    """
    limits, keys = context.settings.limits, context.settings.caller_keys
    signers, unmatched, spent = set[str](), list(signatures), 0
    for key_id in _likeliest_first(keys, hints):
        for signature in unmatched:
            spent += len(message) + _TRIAL_OVERHEAD_BYTES
            if spent > limits.key_trial_bytes:
                if not signers:  # one signer is enough
                    problem = (
                        f"past the limit key_trial_bytes={limits.key_trial_bytes} while trying "
                        f"your {len(keys)} keys; give only the exporter's key"
                    )
                    context.findings.add("limit-exceeded", "envelope", problem)
                return signers
            if verify_signature(signature + message, keys[key_id]):
                signers.add(key_id)
                unmatched.remove(signature)
                break
    return signers


def _likeliest_first(keys: Keys, hints: set[str | None]) -> list[str]:
    return sorted(keys, key=lambda key_id: hints.isdisjoint(_usual_ids(key_id, keys[key_id])))


def _usual_ids(key_id: str, public_key: bytes) -> Iterator[str]:
    """Yield what a `keyid` may call a key: our id, a SHA-256 in hex, or its SSH fingerprint."""
    yield key_id
    yield sha256(public_key).hexdigest()
    yield sha256(_DER_PREFIX + public_key).hexdigest()
    yield "SHA256:" + b64encode(sha256(_SSH_PREFIX + public_key).digest(), padded=False).decode()


def _decoded(text: str) -> bytes:
    """Decode a signature. Returns empty bytes for anything that cannot be an Ed25519 one."""
    try:
        signature = dsse.from_base64(text, either_alphabet=True)
    except ValueError:
        return b""
    return signature if len(signature) == SIGNATURE_BYTES else b""
