"""openworkproof 1.5.0's verification of an evidence file. Exits 0 if it accepts each one named."""

import json
import sys
from base64 import b64decode

from openworkproof import acceptance, models
from openworkproof.policy import CommittedEvidence
from openworkproof.signing import decode_and_verify_key_binding


def verify(file):
    """Raises whatever the reference raises for a history that it refuses."""

    def each(model, name):
        return tuple(model.model_validate(value) for value in file[name])

    def optional(model, name):
        return model.model_validate(file[name]) if file.get(name) else None

    order = models.WorkOrder.model_validate(file["work_order"])
    history = {
        "work_order": order,
        "effective_grants": each(models.CapabilityGrant, "effective_grants"),
        "grant_attempts": each(models.CapabilityGrant, "grant_attempts"),
        "receipts": tuple(map(models.parse_action_receipt, file["receipts"])),
        "reports": each(models.CompositionReport, "composition_reports"),
        "committed_evidence": tuple(
            CommittedEvidence(
                reference=models.EvidenceRef.model_validate(item["reference"]),
                payload=b64decode(item["payload_b64"]),
            )
            for item in file["committed_evidence"]
        ),
        "public_keys": {b.key_id: decode_and_verify_key_binding(b) for b in order.key_bindings},
    }
    acceptance.verify_acceptance_bundle(
        **history,
        report=history["reports"][-1],
        acceptance_receipt=optional(models.AcceptanceReceipt, "acceptance_receipt"),
        rejection=optional(models.AcceptanceRejectionReceipt, "acceptance_rejection_receipt"),
    )


def verify_path(path):
    with open(path, "rb") as file:
        verify(json.load(file))


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        verify_path(argument)
