"""Turns a receipt of any profile into one common form, for `show`, `diff` and `extract`."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from bundle_format.bundle import Bundle
from bundle_format.manifest import Part
from bundle_format.wire import open_receipts as wire
from bundle_format.wire import open_v2
from bundle_format.wire import owp_history_receipts as owp_history
from owp_verify.credentials.masking import clipped
from owp_verify.disputes.records import Dialect, history_lines
from owp_verify.replay.candidate import some_of
from owp_verify.reports.calls import call_words
from owp_verify.reports.wording import candidate_words


class Cited(Struct, frozen=True, gc=False):
    """A file that a receipt names by its digest."""

    name: str
    sha256: str


class Entry(Struct, kw_only=True, gc=False):
    """What a receipt says. Its signature has not been checked."""

    sequence: int
    at: str
    event: str
    actor: str = ""  # a name or a key id; none for the Sidecar's own records
    tool: str = ""
    paths: Sequence[str] = ()
    detail: str = ""
    denial: str | None = None
    call: int | None = None  # the receipt that this one is the outcome or an input of
    evidence: Sequence[Cited] = ()
    document: Cited | None = None  # what was read
    commit: str | None = None  # of the candidate
    tree: str | None = None  # the digest of the candidate's manifest, or its git tree id
    fork: str | None = None  # the git tree from which the job's whole change starts
    change: str | None = None  # the digest of the change proof

    def words(self) -> str:
        """The tool, paths, details and denial, as one line."""
        denied = f"DENIED {self.denial}" if self.denial else ""
        if self.denial == wire.CLIENT_DENIED:
            denied = "BLOCKED by the agent's client"
        return "  ".join(filter(None, [self.tool, some_of(self.paths, 5), self.detail, denied]))


def entries(
    bundle: Bundle, dialect: Dialect, segments: Sequence[Part]
) -> Iterator[tuple[bytes, Entry | None]]:
    """Yield each line of a round with its entry, or with None if it is not a receipt."""
    unreadable = 0
    for raw, receipt, *_ in history_lines(bundle, dialect, segments):
        yield raw, receipt and entry_of(receipt)
        unreadable += receipt is None
        if unreadable > bundle.limits.findings_per_code:
            return


def own_results(bundle: Bundle, dialect: Dialect) -> Iterator[wire.CheckResult]:
    """Yield the check results that are parts of their own, skipping unreadable ones."""
    for part in bundle.parts("result") if dialect.result else ():
        raw = bundle.read(part) or b""
        if dialect.result and (result := dialect.result.try_decode(raw, bundle.limits)):
            yield result


def result_words(result: wire.CheckResult) -> str:
    """A check's name and exit code."""
    return f"{result.check}{' (control)' * result.control}: exit {result.exit_code}"


def entry_of(receipt: wire.Receipt | owp_history.Receipt) -> Entry:
    """Convert a decoded receipt."""
    event = str(receipt.__struct_config__.tag)
    entry = Entry(sequence=receipt.sequence, at=receipt.occurred_at, event=event)
    if isinstance(receipt, owp_history.Receipt):
        _fill_from_owp_history(entry, receipt)
    else:
        _fill_from_open(entry, receipt)
    return entry


def _fill_from_open(entry: Entry, receipt: wire.Receipt) -> None:
    entry.denial = receipt.denial if isinstance(receipt, wire.Ruled) else None
    holder = receipt.result if isinstance(receipt, wire.Checked) else receipt
    entry.evidence = [Cited(file.name, file.sha256) for file in getattr(holder, "evidence", ())]
    match receipt:
        case wire.Called(request=request):
            entry.actor, entry.tool = request.actor, request.tool
            entry.paths = list(dict.fromkeys(request.writes + request.reads))
            entry.detail = call_words(receipt)
        case wire.Finished(used=used):
            entry.call, entry.paths = receipt.call, used.writes + used.reads if used else ()
            reason = clipped(receipt.reason, 180) if receipt.reason else ""
            entry.detail = f"of {receipt.call}: {receipt.status} {reason}"
        case wire.DocumentRead():
            entry.actor, entry.call = receipt.actor, receipt.call
            entry.paths = list(dict.fromkeys(filter(None, [receipt.name, receipt.path])))
            entry.document = Cited(receipt.name, receipt.sha256)
            entry.detail = f"sha256 {receipt.sha256[:12]}"
        case wire.Delegated(grant=grant):
            entry.actor = grant.signer_key_id
            entry.detail = f"grant {grant.id} to {grant.holder}, under {grant.parent}"
        case wire.Revoked(revocation=revocation):
            entry.actor, entry.detail = revocation.signer_key_id, f"grant {revocation.grant}"
        case wire.Approved(approval=approval):
            entry.actor, entry.tool = approval.signer_key_id, approval.tool
            entry.detail = f"for {approval.actor}"
        case wire.Checked(result=result):
            entry.actor = result.signer_key_id
            entry.detail = result_words(result)
        case wire.Imported():
            entry.detail = f"{receipt.source} ({receipt.format}), {receipt.records_read} records"
        case wire.Closed(candidate=candidate):
            entry.commit, entry.tree = candidate.commit, candidate.tree
            entry.detail = candidate_words(candidate.commit, candidate.tree)
            if isinstance(receipt, open_v2.Closed):
                entry.fork, entry.change = receipt.fork.tree, receipt.change


def _fill_from_owp_history(entry: Entry, receipt: owp_history.Receipt) -> None:
    entry.actor, entry.denial = receipt.actor_id, receipt.policy_error_code
    entry.evidence = [Cited(file.path, file.sha256) for file in receipt.evidence_refs]
    entry.detail = receipt.execution_error_code or ""
    if receipt.state_after != receipt.state_before:
        entry.detail = f"{entry.detail} -> {receipt.state_after}".strip()
    if isinstance(receipt, owp_history.AgentReceipt):
        entry.tool = receipt.nested_claim.tool_name
    if isinstance(receipt, owp_history.SystemEvent):
        entry.detail = f"{receipt.system_event_name} {entry.detail}"
    if isinstance(receipt, owp_history.ToolCall):
        match receipt.arguments():
            case owp_history.ReadArguments(path=path):
                entry.paths = [path]
                entry.document = Cited(path, digest) if (digest := receipt.output_digest) else None
            case owp_history.PatchArguments(target_paths=paths):
                entry.paths = paths
            case owp_history.TestArguments(candidate_commit=commit) if not entry.denial:
                entry.commit = commit
