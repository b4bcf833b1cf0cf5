"""Dropping the rules' false alarms, and finding the end of a key, which patterns cannot do."""

import re
from collections.abc import Iterator

from owp_verify.credentials.labels import is_label
from owp_verify.credentials.rules import Rule

type Extent = tuple[int, int]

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
    rb"\[?redacted|\$[{(]|%[(s]|[#@]\{|\.\.\.|your[ _-]|example[_-]|[{<]+[\w .!()-]*(?:[}>]|\Z)"
    rb"|(?:\$[a-z_]+|(?-i:\$[A-Z_0-9]+)|%\w+%|@\w+@|\*+|x+"
    rb"|(?:my|the|test|fake|dummy)?[_-]?(?:pass(?:w(?:or)?d)?|pwd?|token)"
    rb"|null|none|true|false|string|required|optional|hidden|example|x-oauth-basic)\Z",
    re.IGNORECASE,
)
_PLACEHOLDER_INSIDE = re.compile(rb"\[masked:[a-z0-9-]+\]|placeholder|\*\*\*\*|xxxxxxxx")
_LOCAL_HOST = re.compile(rb"@(?:tcp\()?(?:localhost|127\.0\.0\.1|\[::1\])(?![\w.@-])")
_DEFAULT_PASSWORD = re.compile(rb"postgres|mysql|root|admin|guest|test(?:ing)?|secret|changeme")
_CONCATENATION = re.compile(rb"\+.*\+|\.\$.*\.")
_OTHER_PASS = re.compile(
    rb"(?:first|second|last|single|multi|render|low|high|band|must|should)_?pass\W*\Z", re.I
)
# Few calls take a password as their first argument. The others take a name, a prompt or a path.
_CALL = re.compile(rb"\b(\w+)\([\\\"'b]+\Z")
_TAKES_PASSWORD = re.compile(
    rb"(?!get|read|has|ask|prompt|require|fetch|load)\w*(?:pass\w*|pwd|secret(?:str|string|bytes))"
    rb"|string|str|from|bytes?|field|some|secret|equals|(?:get)?orelse|unwrap_or",
    re.IGNORECASE,
)
_SETTING_LINE = re.compile(rb"(?:\A|\n|\\n)[ \t-]*[\w.-]+(?:=|: )\Z")
_LINE_END = re.compile(rb"\r?\n|\\+[rn]|\Z")
_TYPE_OR_VARIABLE = re.compile(rb"(?i:pass|pwd|secret|str|text|bytes|bool|char|undefined|unknown)")
_WORD = re.compile(rb"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_SPEAKABLE = re.compile(rb"(?=.{3,14}\Z)[^aeiouy]{0,3}(?:[aeiouy]{1,3}+[^aeiouy]{0,4}+)++", re.I)
_CODE = re.compile(
    rb"[*&]?[A-Za-z_](?:[\w.]|::)*+(?:[(\[<].*|[)\]}:]+)|[(\[].*|[a-z_]+(?:\.[a-z_]+)+"
)
_IDENTIFIER = re.compile(rb"[A-Za-z_./~-]+|[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)+")
_DIGEST = re.compile(rb"sha(?:1|256|384|512)[:=-]|ed25519:")
_NAME_WORD = re.compile(rb"[Ss]3|" + _WORD.pattern)
# Words in a name: of something public, of a role in a work order, of a key that looks data up,
# and of a key that is made from a digest.
_PUBLIC = re.compile(
    rb"pub(?:lic|lishable)?|verifying|trusted|recipient|site|ids?|hash|digest|checksum|sha|md"
    rb"|(?:finger|thumb)print|name|path|file|dir|ur[il]|arn|address|prefix|cache|idempotency"
)
_ROLE = re.compile(rb"owp|signer|maintainer|manager|developer|verifier|sidecar|acceptor")
_DATA_KEY = re.compile(
    rb"dedupe?|primary|foreign|partition|sort|row|range|shard|index|lookup|object|blob|s3|group"
    rb"|lock|unique|next|page|host"
)
_DIGEST_NAME = re.compile(rb"build|commit|revision|tree|content|artifact|image|layer|gpg|pgp")
_HEX_DIGEST = re.compile(rb"(?i:[0-9a-f]{40}|(?:[0-9a-f]{64}){1,2})")
_TYPE = re.compile(rb"[a-z]\w{3,11}\.[A-Z]\w{,24}")
_KEY_END = re.compile(rb"-----END[ A-Z0-9]*PRIVATE KEY(?: BLOCK)?-----|Private-MAC")
_KEY_LINE = re.compile(rb"(?:[A-Za-z0-9+/]|\\+/){20,}+=*|(?<![A-Za-z0-9+/])[A-Za-z0-9+/]{2,}+=++")
_OPEN_ESCAPE = re.compile(rb"(?<!\\)(?:\\\\)*\\(u[0-9a-fA-F]{0,3})?\Z")


def extents(rule: Rule, text: bytes, match: int, start: int, end: int) -> Iterator[Extent]:
    """Yield the ranges of `text` to mask for a match, or none for a false alarm.

    The match begins at `match`, and its value is `text[start:end]`.
    """
    if rule.shape == "pem":
        found = _key_lines(text, start, end)
    elif rule.shape == "der":
        found = [(start, min(len(text), start + _der_size(text[start : start + 4])))]
    elif rule.shape == "token":
        found = [(start, end)] if _is_token(rule, text, start, end) else []
    else:
        found = [(start, end)] if _is_value(rule, text, match, start, end) else []
    for first, last in found:
        yield _after_escape(text, first), last


def _is_value(rule: Rule, text: bytes, match: int, start: int, end: int) -> bool:
    """Whether a value that a name or its place points to is a credential."""
    value = text[start : min(end, start + 4 * _NEARBY)]
    if (
        _PLACEHOLDER.match(value)
        or _PLACEHOLDER_INSIDE.search(value.lower())
        or b"EXAMPLE" in value
    ):
        return False
    before, after = text[max(0, start - _NEARBY) : start], text[end : end + _NEARBY]
    if rule.kind == "secret-value" and (after.startswith(b"(") or value.endswith(b"PrivateKey")):
        return False  # a function or a type
    if _name_at(text, match).endswith(b"-allow-secret"):
        return False  # our own option, whose value is a part's name
    match rule.shape:
        case "named":
            return _is_secret_by_name(_name_at(text, match), value)
        case "key":
            if rule.kind == "private-key" and re.fullmatch(rb"[0-9a-fA-F]+", value):
                return False
            if len(value) < 16 and not re.search(rb"[0-9][A-Za-z]", value):
                return False  # too short to tell from a name
            return len(set(value)) >= 8 and not (_DIGEST.match(value) or _is_words(value))
        case "url":
            return not (_LOCAL_HOST.match(after) and _DEFAULT_PASSWORD.fullmatch(value))
        case "password" | "setting" | "expression":
            is_password = _is_password(rule.shape, before, value, after)
            return is_password and not is_label(_name_at(text, match), value)
    if rule.kind == "authorization-header":
        return not re.fullmatch(rb"[A-Z]?[a-z_-]{1,15}\.?|[A-Z_]+|[a-z_]+=|realm=.*", value)
    return True


def _is_password(shape: str, before: bytes, value: bytes, after: bytes) -> bool:
    """False for code that computes a password, or passes one on."""
    if shape == "password":
        if (call := _CALL.search(before)) and not _TAKES_PASSWORD.fullmatch(call[1]):
            return False
        return not (_CONCATENATION.fullmatch(value) or _OTHER_PASS.search(before))
    is_type = before.endswith(b": ") and after.startswith((b" = ", b" | "))
    if is_type or _CODE.fullmatch(value):
        return False
    if shape == "setting" or not _IDENTIFIER.fullmatch(value):
        return True
    if len(value) >= 12 and not _is_words(value):
        return True
    # A plain word is a variable, unless the line is one of a configuration file.
    is_whole_line = _SETTING_LINE.search(before) and _LINE_END.match(after)
    return bool(is_whole_line and value.isalpha() and not _TYPE_OR_VARIABLE.search(value))


def _name_at(text: bytes, at: int) -> bytes:
    """The whole name in which a match begins, without an escape such as `\\n` before it."""
    at += 2 * text.startswith(b"\\", at)
    left = text[max(0, at - _NEARBY) : at]
    stem = left.rstrip(_URL64 + b".")
    right = text[at : at + _NEARBY]
    right = right[: len(right) - len(right.lstrip(_URL64 + b"."))]
    return (left[len(stem) :] + right)[stem.endswith(b"\\") :]


def _is_secret_by_name(name: bytes, value: bytes) -> bool:
    """Under a vague name such as `STRIPE_KEY`, a value may be a digest, an id or a public key."""
    if _TYPE.fullmatch(value) or _DIGEST.match(value) or not _is_random(value):
        return False
    words = [word.lower() for word in _NAME_WORD.findall(name)]
    if any(map(_PUBLIC.fullmatch, words)):
        return False
    if _HEX_DIGEST.fullmatch(value) and any(map(_DIGEST_NAME.fullmatch, words)):
        return False
    if _PUBLIC_KEY.fullmatch(value) and (words == [b"key"] or any(map(_ROLE.fullmatch, words))):
        return False  # as work orders and trust files have them
    return name.isupper() or not any(map(_DATA_KEY.fullmatch, words))  # capitals mean a setting


def _is_random(value: bytes) -> bool:
    """Whether this looks random. Names have more separators, and mix letters and digits less."""
    if len(value) < 20 or len(re.findall(rb"[_.~-]", value)) > len(value) // 7:
        return False
    changes = len(re.findall(rb"[0-9][A-Za-z]|[A-Za-z][0-9]|[a-z][A-Z]", value))
    return changes >= len(value) / 6 or (changes >= 3 and value.isalnum() and not _is_words(value))


def _is_words(text: bytes) -> bool:
    """Whether this reads as a name or a path, which random characters very seldom do."""
    if len(re.findall(rb"[0-9]+[A-Za-z]", text)) > 2 or re.search(rb"[0-9]{7}", text):
        return False
    words = _WORD.findall(text)
    spoken = sum(len(word) for word in words if _SPEAKABLE.fullmatch(word))
    return spoken >= 0.55 * sum(map(len, words)) > 0 and spoken >= 3 * len(words) - 2


def _is_token(rule: Rule, text: bytes, start: int, end: int) -> bool:
    """False for a sample from a manual, and for a prefix that chance put into encoded bytes."""
    token = text[start:end]
    if b"x" * 8 in token.lower() or token.endswith(b"EXAMPLE"):
        return False
    before, after = text[max(0, start - _NEARBY) : start], text[end : end + _NEARBY]
    left, right = _runs_beside(before, after, _URL64)
    if _SIGNATURE.fullmatch(left + token + right):
        return False
    if _PUBLIC_KEY.fullmatch(left + token + right) and (
        _PUBLIC_MEMBER.search(before.removesuffix(left)) or _is_encoded_bytes(left + right, 6)
    ):
        return False
    if token.startswith(b"sk-") and left.endswith((b"ta", b"ma", b"la", b"di", b"ri", b"de")):
        return False  # the end of `task-`, `disk-` and their like
    left, right = _runs_beside(before, after, _BASE64)
    if token.isupper() and _CAPITALS.fullmatch(near := left[-8:] + right[:8]):
        return len(set(near)) < 4  # or else it is base32, or words such as ASIA run together
    is_glued = left[-1:].isalnum() or right[:1].isalnum() or (left and right)
    may_be_chance = rule.kind == "encoded-token" or _SHORT_PREFIX.fullmatch(token)
    return not (is_glued and may_be_chance and _is_encoded_bytes(left + right, 16))


def _runs_beside(before: bytes, after: bytes, alphabet: bytes) -> tuple[bytes, bytes]:
    left = before[len(before.rstrip(alphabet)) :]
    return left, after[: len(after) - len(after.lstrip(alphabet))]


def _is_encoded_bytes(run: bytes, least: int) -> bool:
    mixed = run not in (run.lower(), run.upper())
    return mixed and len(run) >= least and len(set(run)) >= least * 3 // 4 and not _is_words(run)


def _key_lines(text: bytes, start: int, body: int) -> list[Extent]:
    """The ranges of a PEM key, whose header is `text[start:body]`.

    It may be cut short, or have a line number, a quote or a log's prefix on each line. If there
    are quotes, each line is a range of its own, so that JSON stays valid.
    """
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
    """Move `start` past an escape that it lies in: the `n` of `\\n` can pass for a letter."""
    lead = text[max(0, start - 16) : start]
    escape = _OPEN_ESCAPE.search(lead) if b"\\" in lead else None
    if escape is None:
        return start
    if escape[1]:
        return start + 5 - len(escape[1])
    return start + (5 if text[start] == ord("u") else text[start] in b"/bfnrt")
