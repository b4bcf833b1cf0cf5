"""openworkproof, the protocol's own implementation, accepts what the builder calls valid."""

from base64 import b64decode

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from openworkproof import acceptance, evidence, models, policy, repo_tools

from fixtures.builder import repository, shapes, stories
from fixtures.builder.job import Job
from tests.support.owp_history_tables import awaiting, composed, judge, outcome


def history_of(job):
    file = shapes.reference_objects(job)
    keys = {key.id: Ed25519PublicKey.from_public_bytes(key.public) for key in job.keys.values()}
    return {
        "work_order": models.WorkOrder.model_validate(file["work_order"]),
        **{
            name: tuple(map(models.CapabilityGrant.model_validate, file[name]))
            for name in ("effective_grants", "grant_attempts")
        },
        "receipts": tuple(map(models.parse_action_receipt, file["receipts"])),
        "public_keys": keys,
    }


def verify_decided(job):
    reports = tuple(map(models.CompositionReport.model_validate, job.reports))
    files = tuple(
        policy.CommittedEvidence(
            models.EvidenceRef.model_validate(file["reference"]), b64decode(file["payload_b64"])
        )
        for file in shapes.reference_objects(job)["committed_evidence"]
    )
    (decision,) = job.decisions
    if decision["decision"] == "accepted":
        decided = {"acceptance_receipt": models.AcceptanceReceipt.model_validate(decision)}
    else:
        decided = {"rejection": models.AcceptanceRejectionReceipt.model_validate(decision)}
    return acceptance.verify_acceptance_bundle(
        **history_of(job), **decided, report=reports[-1], reports=reports, committed_evidence=files
    )


@pytest.mark.parametrize(
    "story",
    [
        Job.accepted,
        stories.reworked,
        stories.with_proposal,
        stories.with_refusals,
        stories.independently_tested,
        lambda job: awaiting(job).reject(),
    ],
)
def test_reference_accepts_decided_history(story):
    job = story(Job(independent=story is stories.independently_tested))
    assert verify_decided(job).digest == job.decisions[0]["digest"]


@pytest.mark.parametrize(
    "story",
    [
        lambda job: composed(job).terminate(),
        lambda job: composed(job).expire().terminate(),
        lambda job: job.tested().compose("security_violation"),
    ],
)
def test_reference_accepts_ended_history(story):
    assert evidence.validate_grant_chain(*history_of(story(Job())).values())


def test_reference_accepts_the_withdrawal():
    (withdrawal,) = Job().accepted().withdraw().withdrawals
    assert models.AcceptanceTransitionReceipt.model_validate(withdrawal).transition == "withdrawn"


def test_both_refuse_a_wrong_charge():
    job = Job({"read": {"quota_charge.remaining_after": 12}}).accepted()
    assert outcome(judge(job)) == ("REFUTED", {"charge-wrong"})
    with pytest.raises(acceptance.AcceptanceTransactionError):
        verify_decided(job)


def test_reference_applies_the_patch_to_the_same_result():
    job = Job().accepted()
    order, made = history_of(job)["work_order"], job.patch_result
    image = order.replay_profile.trusted_helper_image_digest
    source = repo_tools.parse_source_archive(job.archive, order, trusted_helper_image_digest=image)
    paths = job.active_patch["request_arguments"]["target_paths"]
    patch = repo_tools.parse_patch_phase_a(
        job.evidence["evidence/patch-input/01.diff"],
        expected_patch_digest=made["patch_digest"],
        expected_patch_size_bytes=made["patch_size_bytes"],
        declared_target_paths=paths,
    )
    result = repo_tools.apply_patch_phase_b(
        patch,
        source.files,
        parent_commit=order.source_commit,
        parent_manifest_digest=made["parent_manifest_digest"],
        workspace_manifest_digest=made["workspace_manifest_digest"],
        occurred_at=job.active_patch["occurred_at"],
        replay_profile=order.replay_profile,
        replay_profile_digest=order.replay_profile_digest,
        observed_manifest_delta_paths=paths,
    )
    assert {file.path: file.content for file in result.files} == repository.FIXED
    assert result.evidence.model_dump(mode="json") == made
    records = repo_tools._workspace_records_for_files(result.files)
    manifest = repo_tools.build_workspace_manifest(result.candidate_commit, records)
    assert repo_tools.workspace_manifest_digest(manifest) == made["workspace_manifest_digest"]
