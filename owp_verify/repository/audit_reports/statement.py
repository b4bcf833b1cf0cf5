"""An audit as an in-toto Statement about its last commit and that commit's tree."""

from collections.abc import Iterable, Iterator

from msgspec import Struct, field

from bundle_format.strict_json import try_decode
from bundle_format.wire.open_order import GitId
from owp_verify import __version__
from owp_verify.reports.in_toto import statement_line
from owp_verify.repository.audit_reports.rows import Row, Summary

PREDICATE_TYPE = "urn:owp-verify:audit:v1"


class _Range(Struct, kw_only=True):
    start: GitId | None = field(name="from")
    to: GitId


class _Statement(Struct, kw_only=True):
    predicate_type: str = field(name="predicateType")
    predicate: _Range


def range_of(content: bytes) -> str | None:
    """The range that an audit's Statement is about, or None for any other content."""
    found = try_decode(content, _Statement)
    if found is None or found.predicate_type != PREDICATE_TYPE:
        return None
    return "..".join(filter(None, (found.predicate.start, found.predicate.to)))


def render(rows: Iterable[Row], summary: Summary) -> Iterator[str]:
    """One line of JSON. Counts are strings, since protobuf would make numbers floats."""
    exceptions = [
        {
            "commits": row.commits,
            "verdict": row.verdict,
            "codes": [one.code for one in row.findings],
        }
        for row in rows
        if row.is_exception
    ]
    predicate = {
        "verifier": f"urn:owp-verify:verifier:{__version__}",
        "verdict": summary.verdict,
        "from": summary.start,
        "to": summary.end,
        "evidence": summary.evidence_tips,
        "pinnedTrust": summary.pinned and {"sha256": summary.pinned},
        "target": summary.target,
        "commits": str(summary.commits),
        "changes": {name: str(count) for name, count in summary.verdicts.items()},
        "exceptions": exceptions,
    }
    subject = {"gitCommit": summary.end, "gitTree": summary.end_tree}
    yield statement_line({"commit": subject}, PREDICATE_TYPE, predicate)
