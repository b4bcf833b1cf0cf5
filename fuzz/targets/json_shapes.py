"""Strict JSON against Python's own parser, and every input that is one JSON file."""

import json
from base64 import b64decode, b64encode
from collections.abc import Iterator

from bundle_format import strict_json
from bundle_format.errors import FormatError
from fixtures.builder import package_shapes, shapes
from fixtures.builder.case import FIXTURES
from fixtures.builder.job import Job
from fixtures.builder.verification import Verified
from fuzz import genuine
from fuzz.targets import dispatch, seed


def _strict(data: bytes) -> None:
    line = strict_json.canonical_or_verbatim(data)
    assert b"\n" not in line
    value, again = _parsed(data), _parsed(line)
    assert value == again, "packing changed what the JSON says"
    if value is not None:
        assert value == _typed(json.loads(data, object_pairs_hook=_without_repeats))


def _file(data: bytes) -> None:
    genuine.judge(data)


def _in_an_envelope(data: bytes) -> None:
    genuine.judge(json.dumps(_ENVELOPE | {"payload": b64encode(data).decode()}).encode())


_ENVELOPE = json.loads((FIXTURES / "readproof-signed/evidence.json").read_bytes())
_WAYS = (_strict, _file, _in_an_envelope)


def run(data: bytes) -> None:
    """Read one input as JSON, as an evidence file or as an envelope's payload."""
    dispatch(_WAYS, data)


def seeds() -> Iterator[bytes]:
    """Yield records, and evidence files of each JSON format."""
    job = Job().accepted()
    for record in (job.grants[0], job.patch_result):
        yield seed(_WAYS, _strict, json.dumps(record, indent=1).encode())
    yield seed(
        _WAYS, _strict, '{"a":[1,-0,1.5e3,true,null],"é":"\\ud83d\\ude00\\n","":{}}'.encode()
    )
    for path in genuine.inputs():
        if path.suffix == ".json":
            yield seed(_WAYS, _file, path.read_bytes())
    yield seed(_WAYS, _file, shapes.reference_json(Job().activate()))
    yield seed(_WAYS, _file, shapes.reference_json(Job().activate()).decode().encode("utf-16"))
    yield seed(_WAYS, _file, package_shapes.envelope(package_shapes.delivery(Verified().decided())))
    yield seed(_WAYS, _in_an_envelope, b64decode(_ENVELOPE["payload"]))


def _parsed(data: bytes) -> str | None:
    try:
        return _typed(strict_json.parse(data, "input"))
    except FormatError:
        return None


def _typed(value: object) -> str:
    """Unlike `==`, this tells 1 from 1.0 and from true."""
    return json.dumps(value, sort_keys=True)


def _without_repeats(members: list[tuple[str, object]]) -> dict[str, object]:
    assert len(dict(members)) == len(members), "a repeated member got through"
    return dict(members)
