"""Compare this verifier with openworkproof on valid histories that have one change.

Prints each disagreement, then the counts. Fails on any that is not a listed stricter rule.
"""

import argparse
import io
import json
import sys
import time
from base64 import b64decode
from collections import Counter
from collections.abc import Iterator
from itertools import count, islice
from random import Random
from typing import NamedTuple

from openworkproof import acceptance, evidence, models, policy
from openworkproof.signing import decode_and_verify_key_binding

import owp_verify
from fixtures.builder import shapes
from fixtures.builder.job import Job
from fixtures.builder.signing import Key, sha
from fuzz.histories import Plan
from owp_verify import Kind

# docs/openworkproof.md says what each of these refuses.
STRICTER = {
    "candidate-not-tested",
    "evidence-misfiled",
    "impossible-state",
    "outside-roots",
    "patch-header-unreadable",
    "patch-outside-targets",
    "report-not-derived",
    "result-contradicts-receipt",
}
AGREED = ("both accept", "both refuse")
_CHANGES_FOR_EACH_HISTORY = 20
_KEYS = [Key("maintainer").text]


class Trial(NamedTuple):
    """One changed history, and how the two verifiers' answers compare."""

    history: int  # the seed of its random choices
    change: str
    outcome: str
    why: str

    @property
    def is_expected(self) -> bool:
        """Whether the verifiers agree, or differ only by a listed stricter rule."""
        return self.outcome in AGREED or self.outcome.startswith("stricter")


def trials(first_history: int = 0, changes: int = _CHANGES_FOR_EACH_HISTORY) -> Iterator[Trial]:
    """Yield trials without end: `changes` of them for each random history."""
    for number in count(first_history):
        random = Random(number)
        plan = Plan.valid(random)
        job = plan.build()
        original = _file_of(job)
        outcome, why = compare(original)
        if outcome != "both accept":
            yield Trial(number, plan.change, f"without any change: {outcome}", why)
            continue
        for change, file in islice(_variants(plan, job, original, random), changes):
            yield Trial(number, change, *compare(file))


def compare(file: bytes) -> tuple[str, str]:
    """Give an evidence file to both verifiers. Returns how they compare, and the details."""
    report = owp_verify.verify(io.BytesIO(file), keys=_KEYS, jobs=1)
    faults = [f for f in report.findings if f.kind not in (Kind.UNFINISHED, Kind.REJECTED)]
    objects = json.loads(file)
    try:
        _verify_with_reference(objects)
    except Exception as error:
        while error.__cause__:
            error = error.__cause__
        return "both refuse" if faults else "only the reference refuses", repr(error)[:400]
    if not faults:
        agrees = (report.verdict.name == "VERIFIED") == bool(objects["acceptance_receipt"])
        return "both accept" if agrees else "another verdict", report.verdict.name
    codes = {fault.code for fault in faults}
    why = "; ".join(f"{fault.code}: {fault.message}" for fault in faults)
    return f"{'stricter' if codes <= STRICTER else 'only we refuse'}: {min(codes)}", why


def _variants(plan: Plan, job: Job, original: bytes, random: Random) -> Iterator[tuple[str, bytes]]:
    while True:
        changed = plan.changed(job, random)
        try:
            file = _file_of(changed.build())
        except LookupError, TypeError, ValueError, AttributeError:
            continue  # the builder itself needs what was changed
        if file != original:
            yield changed.change, file


def _file_of(job: Job) -> bytes:
    """The reference's JSON file, with each piece of evidence where its receipt now says."""
    if len(job.decisions) > 1:
        raise ValueError("the file has room for one decision")
    by_digest = {sha(content): content for content in job.evidence.values()}
    job.evidence = {
        cited["path"]: by_digest.get(cited["sha256"]) or job.evidence[cited["path"]]
        for receipt in job.receipts
        for cited in receipt["evidence_refs"]
    }
    return json.dumps(shapes.reference_objects(job)).encode()


def _verify_with_reference(file: dict) -> None:
    """Run the most complete of OpenWorkProof's checks that applies to this history."""

    def each(model, name):
        return tuple(map(model.model_validate, file[name]))

    def optional(model, name):
        return model.model_validate(file[name]) if file.get(name) else None

    order = models.WorkOrder.model_validate(file["work_order"])
    keys = {b.key_id: decode_and_verify_key_binding(b) for b in order.key_bindings}
    prefix = {
        "effective_grants": each(models.CapabilityGrant, "effective_grants"),
        "grant_attempts": each(models.CapabilityGrant, "grant_attempts"),
        "receipts": tuple(map(models.parse_action_receipt, file["receipts"])),
    }
    files = tuple(
        policy.CommittedEvidence(
            models.EvidenceRef.model_validate(item["reference"]), b64decode(item["payload_b64"])
        )
        for item in file["committed_evidence"]
    )
    reports = each(models.CompositionReport, "composition_reports")
    accepted = optional(models.AcceptanceReceipt, "acceptance_receipt")
    rejected = optional(models.AcceptanceRejectionReceipt, "acceptance_rejection_receipt")
    whole = {"work_order": order, "committed_evidence": files, "reports": reports, **prefix}
    if accepted or rejected:
        acceptance.verify_acceptance_bundle(
            **whole,
            public_keys=keys,
            report=reports[-1],
            acceptance_receipt=accepted,
            rejection=rejected,
        )
    elif reports:
        acceptance.verify_composition_bundle(**whole, public_keys=keys)
    else:
        evidence.validate_grant_chain(order, *prefix.values(), keys)
        policy._validate_committed_evidence(
            order, policy.AuthorizationLedgerPrefix(**prefix), files
        )


def main() -> None:
    """Run the trials, and exit with 1 if any outcome is unexpected."""
    parser = argparse.ArgumentParser("python -m fuzz.differential", description=__doc__)
    parser.add_argument("--trials", type=int, default=20_000)
    parser.add_argument("--first-history", type=int, default=0)
    options = parser.parse_args()
    counts, failed = Counter[str](), False
    for trial in islice(trials(options.first_history), options.trials):
        counts[trial.outcome] += 1
        failed |= not trial.is_expected
        if trial.outcome not in AGREED:
            print(json.dumps(trial._asdict()), flush=True)
    for outcome, number in counts.most_common():
        print(f"{number:7} {outcome}")
    print(f"{counts.total():7} trials in {time.process_time():.0f} s of CPU")
    sys.exit(failed)


if __name__ == "__main__":
    main()
