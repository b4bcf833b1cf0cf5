"""Changes that keep text formats well-formed more often than flipped bits do."""

import re
from random import Random

_TOKEN = re.compile(rb'"(?:[^"\\\n]|\\.){0,200}"|-?[0-9]+|true|false|null|\[[^][]{0,80}\]')
_MEMBER = re.compile(rb'"\w+": ?(?:"[^"\\\n]*"|\w+),')
_VALUES = (
    *(b"null", b"true", b"0", b"-1", b"1.0", b"1e999", b"NaN", b"9007199254740992", b"9" * 5000),
    *(b"[]", b"{}", b"[null]", b"[[]]", b'{"a":1,"a":2}', b'{"":{}}', b"[" * 1200 + b"]" * 1200),
    *(b'""', b'" "', b'"\\u0000"', b'"\\ud800"', b'"\xff"', b'"\\n"', b'"."', b'"a/../b"'),
    *('"é²٣"'.encode(), b'"%b"' % (b"a" * 5000), b'"0001-01-01T00:00:00+23:59"'),
    *(b'"9999-12-31T23:59:59-23:59"', b"0001-01-01", b"23:59:59", b'"{\\"a\\":[1]}"'),
)


def mutated(data: bytes, random: Random) -> bytes:
    """Return the data with one random change to a value, a member, a line or a few bytes."""
    at, length = random.randrange(len(data) + 1), random.choice([1, 1, 2, 8, 64, 512])
    kind = random.randrange(10)
    if kind < 5 and (token := _TOKEN.search(data, at)):
        other = _TOKEN.search(data, random.randrange(len(data))) if kind == 0 else None
        new = other[0] if other else random.choice(_VALUES)
        return data[: token.start()] + new + data[token.end() :]
    if kind == 5 and (member := _MEMBER.search(data, at)):
        return data[: member.start()] + member[0] * random.choice([0, 2]) + data[member.end() :]
    if kind == 6:
        start, end = data.rfind(b"\n", 0, at) + 1, data.find(b"\n", at) + 1 or len(data)
        return data[:start] + data[start:end] * random.choice([0, 2]) + data[end:]
    if kind == 7:
        return data[:at] + data[at : at + length] * random.choice([0, 2, 9]) + data[at + length :]
    if kind == 8 and random.random() < 0.2:
        return data[:at]
    return data[:at] + random.randbytes(1) + data[at + 1 :]
