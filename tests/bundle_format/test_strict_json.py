import json
import random
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest
import rfc8785

from bundle_format import strict_json
from bundle_format.errors import FormatError
from bundle_format.limits import MAX_JSON_DEPTH
from bundle_format.values import MAX_INTEGER

LETTERS = [*map(chr, range(0x100)), *"\u2028\u2029\ud7ff\ue000\ufeff\uffff\U00010000\U0010ffff"]


def wire_value(chance, depth=0):
    """Any value that a wire type can hold: ASCII member names, safe integers, no fractions."""
    size = chance.randrange(6)
    match chance.randrange(5 if depth < 4 else 3):
        case 0:
            return chance.choice([None, True, False])
        case 1:
            return chance.choice([0, MAX_INTEGER, chance.getrandbits(chance.randint(1, 53))])
        case 2:
            return "".join(chance.choices(LETTERS, k=size * 4))
        case 3:
            return [wire_value(chance, depth + 1) for _ in range(size)]
    names = ("".join(chance.choices(LETTERS[:128], k=chance.randrange(4))) for _ in range(size))
    return {name: wire_value(chance, depth + 1) for name in names}


def test_encode_is_rfc_8785_on_wire_values():
    chance = random.Random(1)
    for value in [*LETTERS, *(wire_value(chance) for _ in range(2000))]:
        assert strict_json.encode(value) == rfc8785.dumps(value)


def test_layout_and_escapes_are_normalised():
    chance = random.Random(2)
    for value in (wire_value(chance) for _ in range(500)):
        saved = json.dumps(
            value, indent=chance.choice([None, 2]), ensure_ascii=chance.random() < 0.5
        )
        assert strict_json.canonical_or_verbatim(saved.encode()) == rfc8785.dumps(value)


@pytest.mark.parametrize(
    "raw", [b'{"a":1,"a":1}', b'[{"a":1,"\\u0061":2}]', b'{"a":1.0}', b'{"a":1e0}', b"{"]
)
def test_what_normalising_would_hide_is_kept(raw):
    assert strict_json.canonical_or_verbatim(raw) == raw


def test_free_form_names_sort_by_utf_16():
    encoded = strict_json.encode_free_form({"\uffff": 1, "\U00010000": 2.50})
    assert encoded.decode() == '{"\U00010000":2.5,"\uffff":1}'


@pytest.mark.parametrize("value", [2**53, "\ud800", float("nan")], ids=ascii)
def test_free_form_value_without_a_canonical_form_is_refused(value):
    with pytest.raises(ValueError):
        strict_json.encode_free_form({"a": value})


@pytest.mark.parametrize(
    ("raw", "code"),
    [
        (b'{"a":[{"b":1,"b":1}]}', "duplicate-key"),
        (b"[" * 65 + b"]" * 65, "limit-exceeded"),
        (b"[" * 100_000, "limit-exceeded"),
        (b"[NaN]", "json-invalid"),
        (b'"\xff"', "json-invalid"),
        (b'"\\ud800"', "json-invalid"),
        (b"{} {}", "json-invalid"),
    ],
    ids=lambda value: value[:20],
)
def test_json_that_parsers_read_differently_is_refused(raw, code):
    with pytest.raises(FormatError) as raised:
        strict_json.parse(raw, "file")
    assert raised.value.code == code


def depth_of(value):
    if isinstance(value, dict):
        value = list(value.values())
    return 1 + max(map(depth_of, value), default=0) if isinstance(value, list) else 0


@pytest.mark.parametrize("chunk", [3, 1 << 20])
def test_depth_is_counted_outside_strings(monkeypatch, chunk):
    monkeypatch.setattr(strict_json, "CHUNK_BYTES", chunk)
    chance = random.Random(3)
    for _ in range(500):
        tricky = "".join(chance.choices('[]{}"\\:', k=8))
        value = [tricky, {tricky: wire_value(chance)}, tricky]
        raw, depth = json.dumps(value).encode(), depth_of(value)
        assert strict_json.is_deeper_than(raw, depth - 1)
        assert not strict_json.is_deeper_than(raw, depth)


def test_only_a_name_that_one_object_has_twice_is_a_repeat():
    chance = random.Random(4)
    for _ in range(500):
        name = "".join(chance.choices('{}"\\: é😀', k=4))
        inner = json.dumps({name: [name, {name: wire_value(chance)}]}, indent=1)
        start = f"{{{json.dumps(name, ensure_ascii=False)} : {inner},"
        strict_json.parse(f'{start} "other": {inner}}}'.encode(), "file")
        with pytest.raises(FormatError, match="twice"):
            strict_json.parse(f"{start} {json.dumps(name)}: 1}}".encode(), "file")


def test_the_deepest_json_is_read_on_a_small_stack():
    def read(depth):
        raw = b'{"a":' * depth + b"1" + b"}" * depth
        return strict_json.try_decode_canonical(raw, dict) is not None

    before = threading.stack_size(256 * 1024)
    try:
        with ThreadPoolExecutor(1) as thread:
            depths = [MAX_JSON_DEPTH, MAX_JSON_DEPTH + 1, 100_000]
            assert list(thread.map(read, depths)) == [True, False, False]
    finally:
        threading.stack_size(before)


def test_long_strings_are_normalised_like_short_ones(monkeypatch):
    chance, texts = random.Random(5), []
    for _ in range(300):
        long = "".join(chance.choices(LETTERS, k=chance.choice([3, 3000])))
        value = {"b": [long, wire_value(chance)], long: long}
        text = json.dumps(value, indent=1, ensure_ascii=chance.random() < 0.5).encode()
        at = chance.randrange(len(text))
        texts += [text, text[:at], text[:at] + chance.randbytes(1) + text[at + 1 :]]
    expected = list(map(strict_json.canonical_or_verbatim, texts))
    monkeypatch.setattr(strict_json, "_LONG_STRING_BYTES", 8)
    assert list(map(strict_json.canonical_or_verbatim, texts)) == expected


def test_one_emoji_does_not_multiply_the_memory():
    raw = json.dumps({"a": "a" * (8 << 20) + "😀"}).encode()
    tracemalloc.start()
    try:
        assert strict_json.canonical_or_verbatim(raw).endswith('😀"}'.encode())
        strict_json.refuse_repeated_members(raw, "file")
        assert tracemalloc.get_traced_memory()[1] < 2 * len(raw)
    finally:
        tracemalloc.stop()
