"""Whether a match is a credential and how far it reaches, where a pattern cannot tell."""

import re
from collections.abc import Iterator

from owp_verify.credentials.rules import Rule

Extent = tuple[int, int]

_NEARBY = 96
_KEY_BYTES = 16 * 1024
_ALNUM = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"
_URL64 = _ALNUM + b"-_"
_BASE64 = _URL64 + b"+/"

_SIGNATURE = re.compile(rb"[\w-]{85}[AQgw]")
_PUBLIC_KEY = re.compile(rb"[\w-]{42}[AEIMQUYcgkosw048]")
_PUBLIC_MEMBER = re.compile(rb"(?:public_?key|salt|nonce|ed25519)\w*[\\\": =]+\Z", re.IGNORECASE)
# Chance puts a prefix of up to five characters into any large run of base64.
_SHORT_PREFIX = re.compile(rb"(?:\w{2,5}[_-]|[A-Z]{2}[A-Za-z]{2})[\w-]+")
_CAPITALS = re.compile(rb"[A-Z0-9]{8,}")
_PLACEHOLDER = re.compile(
    rb"\A(?:\[?redacted|\$[{(]|%[(s]|\.\.\.|your[_-]|example[_-]|[{<]+[\w .!()-]*(?:[}>]|\Z))"
    rb"|\A(?:\$[a-z_]+|(?-i:\$[A-Z_0-9]+)|%\w+%|\*+|x+)\Z"
    rb"|\A(?:my|the|test|fake|dummy)?[_-]?(?:pass(?:w(?:or)?d)?|pwd?|token)\Z"
    rb"|\A(?:null|none|true|false|string|required|optional|hidden|example)\Z"
    rb"|\[masked:[a-z0-9-]+\]|placeholder|\*{4}|x{8}",
    re.IGNORECASE,
)
_PROSE = re.compile(rb"\A[A-Z][a-z]* |(?i:password)[^0-9]*\Z")
_WORD = re.compile(rb"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_SPEAKABLE = re.compile(rb"(?=.{3,14}\Z)[^aeiouy]{0,3}(?:[aeiouy]{1,3}+[^aeiouy]{0,4}+)++", re.I)
_CODE = re.compile(rb"[*&]?[A-Za-z_][\w.]*+(?:[(\[<].*|[)\]}:]+)|[(\[].*|[a-z_]+(?:\.[a-z_]+)+")
_IDENTIFIER = re.compile(rb"[A-Za-z_./~-]+|[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)+")
_DIGEST = re.compile(rb"sha(?:1|256|384|512)[:=-]")
_NAME = re.compile(rb"\\+(?:[nrt]|u003[dD])|\b[Vv]alue\b|(\w[\w.-]*)")  # only its group is one
_NAME_WORD = re.compile(rb"[Ss]3|" + _WORD.pattern)
# Words in a name: of something public, of a role in a work order, and of a label in data.
_PUBLIC = re.compile(
    rb"pub(?:lic|lishable)?|verifying|trusted|recipient|site|ids?|hash|digest|checksum|sha|md"
    rb"|(?:finger|thumb)print|name|path|file|dir|ur[il]|arn|address|prefix|cache|idempotency"
)
_ROLE = re.compile(rb"owp|signer|maintainer|manager|developer|verifier|sidecar|acceptor")
_LABEL = re.compile(
    rb"dedupe?|primary|foreign|partition|sort|row|range|shard|index|lookup|object|blob|s3|group"
    rb"|lock|unique|next|page|host"
)
_DIGEST_OR_TYPE = re.compile(
    rb"(?i:[0-9a-f]{40}|(?:[0-9a-f]{64}){1,2})|[a-z]\w{3,11}\.[A-Z]\w{,24}"
)
_KEY_END = re.compile(rb"-----END[ A-Z0-9]*PRIVATE KEY(?: BLOCK)?-----|Private-MAC")
_KEY_LINE = re.compile(rb"(?:[A-Za-z0-9+/]|\\+/){20,}+=*|(?<![A-Za-z0-9+/])[A-Za-z0-9+/]{2,}+=++")
_OPEN_ESCAPE = re.compile(rb"(?<!\\)(?:\\\\)*\\(u[0-9a-fA-F]{0,3})?\Z")


def extents(rule: Rule, text: bytes, start: int, end: int) -> Iterator[Extent]:
    """The stretches of `text` to mask for a match: none for a false alarm."""
    if rule.shape == "pem":
        found = _key_lines(text, start, end)
    elif rule.shape == "der":
        found = [(start, min(len(text), start + _der_size(text[start : start + 4])))]
    elif rule.shape == "token":
        found = [(start, end)] if _is_token(text, start, end) else []
    else:
        value = text[start : min(end, start + 4 * _NEARBY)]
        before = text[max(0, start - _NEARBY) : start]
        found = [(start, end)] if _is_value(rule, before, value) else []
    for first, last in found:
        yield _after_escape(text, first), last


def _is_value(rule: Rule, before: bytes, value: bytes) -> bool:
    if rule.shape == "named":
        return _is_secret_by_name(before, value) and not _PLACEHOLDER.search(value)
    if _PLACEHOLDER.search(value):
        return False
    if rule.shape == "password":
        return not _PROSE.search(value)
    if rule.shape == "setting":
        return not (_PROSE.search(value) or _CODE.fullmatch(value))
    if rule.shape == "expression":
        is_name = _IDENTIFIER.fullmatch(value) and (len(value) < 12 or _is_words(value))
        return not (is_name or _CODE.fullmatch(value))
    if rule.shape == "key":
        if rule.kind == "private-key" and re.fullmatch(rb"[0-9a-fA-F]+", value):
            return False
        return len(set(value)) >= 8 and not (_DIGEST.match(value) or _is_words(value))
    if rule.kind == "authorization-header":
        return not re.fullmatch(rb"[A-Z]?[a-z_-]{1,15}\.?|[A-Z_]+", value)
    return True


def _is_secret_by_name(before: bytes, value: bytes) -> bool:
    """Under a vague name such as `STRIPE_KEY`, a value may be a digest, an id or a public key."""
    if _DIGEST_OR_TYPE.fullmatch(value) or _DIGEST.match(value) or not _is_random(value):
        return False
    name = next(filter(None, reversed(_NAME.findall(before))), b"")
    words = [word.lower() for word in _NAME_WORD.findall(name)]
    if any(map(_PUBLIC.fullmatch, words)):
        return False
    if _PUBLIC_KEY.fullmatch(value) and any(map(_ROLE.fullmatch, words)):
        return False
    return name.isupper() or not any(map(_LABEL.fullmatch, words))  # in capitals, it is a setting


def _is_random(value: bytes) -> bool:
    """Names and paths have more separators, and change less often between letters and digits."""
    if len(value) < 20 or len(re.findall(rb"[_.~-]", value)) > len(value) // 7:
        return False
    changes = len(re.findall(rb"[0-9][A-Za-z]|[A-Za-z][0-9]|[a-z][A-Z]", value))
    return changes >= len(value) / 6 or (changes >= 3 and value.isalnum() and not _is_words(value))


def _is_words(text: bytes) -> bool:
    """Whether this reads as a name or a path, which random characters very seldom do."""
    if len(re.findall(rb"[0-9]+[A-Za-z]", text)) > 2:
        return False
    words = _WORD.findall(text)
    spoken = sum(len(word) for word in words if _SPEAKABLE.fullmatch(word))
    return spoken >= 0.55 * sum(map(len, words)) > 0 and spoken >= 3 * len(words) - 2


def _is_token(text: bytes, start: int, end: int) -> bool:
    """False for a blank from a manual, and for a prefix that chance put into encoded bytes."""
    token = text[start:end]
    if token[-12:].lower() == b"x" * 12:
        return False
    before, after = text[max(0, start - _NEARBY) : start], text[end : end + _NEARBY]
    left, right = _run_beside(before, after, _URL64)
    if _SIGNATURE.fullmatch(left + token + right):
        return False
    if _PUBLIC_KEY.fullmatch(left + token + right) and (
        _PUBLIC_MEMBER.search(before.removesuffix(left)) or _is_noise(left + right, 6)
    ):
        return False
    if token.startswith(b"sk-") and left.endswith((b"ta", b"ma", b"la", b"di", b"ri", b"de")):
        return False  # the end of `task-`, `disk-` and their like
    left, right = _run_beside(before, after, _BASE64)
    if token.isupper() and _CAPITALS.fullmatch(near := left[-8:] + right[:8]):
        return len(set(near)) < 4  # or else it is base32, or words such as ASIA run together
    is_glued = left[-1:].isalnum() or right[:1].isalnum() or (left and right)
    return not (is_glued and _SHORT_PREFIX.fullmatch(token) and _is_noise(left + right, 16))


def _run_beside(before: bytes, after: bytes, alphabet: bytes) -> tuple[bytes, bytes]:
    left = before[len(before.rstrip(alphabet)) :]
    return left, after[: len(after) - len(after.lstrip(alphabet))]


def _is_noise(run: bytes, least: int) -> bool:
    mixed = run not in (run.lower(), run.upper())
    return mixed and len(run) >= least and len(set(run)) >= least * 3 // 4 and not _is_words(run)


def _key_lines(text: bytes, start: int, body: int) -> list[Extent]:
    """A key may be cut short, or have a line number, a quote or a log's prefix on each line."""
    lines: list[Extent] = []
    position, limit = body, body + _KEY_BYTES
    while line := _KEY_LINE.search(text, position, min(limit, position + 256)):
        line = _KEY_LINE.match(text, line.start(), limit) or line
        if (
            _KEY_END.search(text, position, line.start())
            or b"-----BEGIN" in text[position : line.start()]
        ):
            break
        mixed = line[0] not in (line[0].lower(), line[0].upper())
        if (lines and not line[0].isdigit()) or (mixed and len(line[0]) >= 40):
            lines.append(line.span())
        elif line.end() > body + 512:
            break
        position = line.end()
    if not lines:
        return []
    footer = _KEY_END.search(text, lines[-1][1], lines[-1][1] + 256)
    end = footer.end() if footer else lines[-1][1]
    return lines if b'"' in text[start:end] else [(start, end)]


def _der_size(head: bytes) -> int:
    if head[1] < 0x80:
        return 2 + head[1]
    digits = head[1] - 0x80
    return 2 + digits + min(int.from_bytes(head[2 : 2 + digits]), _KEY_BYTES)


def _after_escape(text: bytes, start: int) -> int:
    """The `n` of `\\n` can pass for a credential's first letter; the escape has to stay whole."""
    lead = text[max(0, start - 16) : start]
    escape = _OPEN_ESCAPE.search(lead) if b"\\" in lead else None
    if escape is None:
        return start
    if escape[1]:
        return start + 5 - len(escape[1])
    return start + (5 if text[start] == ord("u") else text[start] in b"/bfnrt")
