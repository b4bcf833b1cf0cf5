"""The fixtures as seeds, and the property that nothing else is ever found intact."""

import io
import json
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import owp_verify
from bundle_format.errors import FormatError
from bundle_format.signatures.public_keys import resolve_key
from bundle_format.values import to_base64url
from fixtures.builder.case import FIXTURES, on_disk
from fixtures.builder.shapes import Part
from fixtures.builder.signing import canonical
from owp_verify.options import Input
from owp_verify.reports import json_line
from owp_verify.sources import open_bundle

# No signature covers these, and no verdict rests on them.
_UNSIGNED_ROLES = ("decoration", "layout", "envelope", "timestamp")


def inputs() -> list[Path]:
    """Return the input file of every fixture."""
    return [FIXTURES / name / case["arguments"][0] for name, case in on_disk().items()]


def parts_of(source: Input) -> tuple[str, list[Part]]:
    """Return an input's profile, and the parts that can be read."""
    with open_bundle(source) as bundle:
        read = ((part, bundle.read(part)) for part in bundle.manifest.parts)
        parts = [Part(p.role, p.name, content) for p, content in read if content is not None]
        return bundle.manifest.profile, parts


def judge(content: bytes | Path, *, piped: bool = False) -> None:
    """Verify an input. If it is found intact, assert that all its records come from fixtures."""

    def opened() -> Input:
        return content if isinstance(content, Path) else (_Pipe if piped else io.BytesIO)(content)

    report = report_on(opened())
    if _is_intact(report):
        for role, name, record in _records(opened()):
            assert (role, record) in _genuine() or _is_set_aside(name, report), f"a changed {role}"


def report_on(source: Input, *, replay: bool = False) -> owp_verify.Report:
    """Verify an input, and assert that its report can be written and explains its verdict."""
    report = owp_verify.verify(source, keys=_keys(), replay=replay, jobs=1)
    json.loads(json_line.render(report))
    assert report.verdict.name == "VERIFIED" or report.findings, "a verdict without a reason"
    return report


class _Pipe(io.BytesIO):
    def seekable(self) -> bool:
        return False


def _is_intact(report: owp_verify.Report) -> bool:
    return report.claims[owp_verify.Claim.INTACT] is owp_verify.Verdict.VERIFIED


@cache
def _keys() -> list[str]:
    names = ("accepted/maintainer", "open-accepted/maintainer", "readproof-signed/exporter")
    return [to_base64url(resolve_key(f"{name}.pub", FIXTURES)[1]) for name in names]


@cache
def _genuine() -> set[tuple[str, bytes]]:
    intact = (path for path in inputs() if _is_intact(report_on(path)))
    return {(role, record) for path in intact for role, _, record in _records(path)}


def _is_set_aside(name: str, report: owp_verify.Report) -> bool:
    """A package can hold files that nothing cites. Its report lists them, or their folder."""
    lists = " ".join(limit for limit in report.not_established if "relied on" in limit)
    return name in lists or f"{name.rpartition('/')[0]}/ (" in lists or lists.endswith(" more.")


def _records(source: Input) -> Iterator[tuple[str, str, bytes]]:
    """What a bundle says, whatever its JSON's layout."""
    with suppress(FormatError):
        for role, name, content in parts_of(source)[1]:
            if role in ("evidence", "arm-evidence", "source"):
                yield role, name, content
            elif role not in _UNSIGNED_ROLES:
                try:
                    yield role, name, canonical(json.loads(content))
                except ValueError:
                    yield from ((role, name, _canonical(line)) for line in content.splitlines())


def _canonical(line: bytes) -> bytes:
    try:
        return canonical(json.loads(line))
    except ValueError:
        return line
