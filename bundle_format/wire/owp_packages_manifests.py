"""The unsigned manifests of OpenWorkProof's package folders."""

from typing import Annotated, Literal

from msgspec import Meta

from bundle_format.values import Count, Digest, Wire
from bundle_format.wire.owp_history_order import Identifier, Text

View = Literal["public", "diagnostic", "customer_private"]

# The names of a packed package's `layout` part.
DELIVERY = "delivery package"
SURFACE = "surface bundle"
ACCEPTANCE = "acceptance bundle"
CASE = "delivery case"
AGENCY = "agency bundle"


class Entry(Wire):
    """One file of a package."""

    path: Annotated[str, Meta(min_length=1, max_length=1024)]
    sha256: Digest
    size_bytes: Count


class DeliveryEntry(Entry):
    """One file of a delivery package."""

    media_type: Identifier
    privacy_class: View
    required: bool


class DeliveryManifest(Wire):
    """The manifest of a delivery package, which holds one verification."""

    schema_version: Literal["openworkproof-delivery-manifest/0.1"]
    entries: list[DeliveryEntry]
    privacy_view: View
    work_order_digest: Digest
    subject_claim_digest: Digest
    verification_decision_digest: Digest
    verification_protocol_version: Literal["0.2", "0.3", "0.5"] = "0.2"
    scope_manifest_digest: Digest | None = None
    full_offline_replay: bool | None = None
    binding_protocol_version: Literal["0.4"] | None = None
    judgment_commitment_digest: Digest | None = None
    action_binding_manifest_digest: Digest | None = None
    binding_decision_digest: Digest | None = None
    binding_replay: Identifier | None = None

    def promises_records(self) -> bool:
        """Whether this view of the package must hold the signed records.

        Every view of version 0.2 does. In 0.3 and 0.5 only `customer_private` does, and in 0.4
        none.
        """
        if self.binding_protocol_version:
            return False
        return self.verification_protocol_version == "0.2" or (
            self.privacy_view == "customer_private"
        )


class SurfaceManifest(Wire):
    """The manifest of a surface bundle: a delivery package with fingerprints."""

    schema_version: Literal["openworkproof-surface-bundle/0.1"]
    entries: list[Entry]
    delivery_manifest_digest: Digest
    report_digest: Digest


class AcceptanceManifest(Wire):
    """The manifest of an acceptance bundle: a surface bundle with grants and a decision."""

    schema_version: Literal["openworkproof-acceptance-bundle/0.1"]
    entries: list[Entry]
    surface_manifest_digest: Digest
    delivery_manifest_digest: Digest
    work_order_digest: Digest
    verification_decision_digest: Digest
    composition_report_digest: Digest
    terminal_decision: Literal["accepted", "rejected"]
    terminal_receipt_digest: Digest
    acceptance_decision_binding_digest: Digest


class CaseManifest(Wire):
    """The manifest of an exported delivery case."""

    schema_version: Literal["openworkproof-delivery-case-manifest/0.1"]
    entries: list[Entry]
    case_id: Digest
    boundary: Text


PackageManifest = DeliveryManifest | SurfaceManifest | AcceptanceManifest | CaseManifest
