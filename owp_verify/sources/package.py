"""Reading an OpenWorkProof package as a bundle. A file's path determines its role. SPEC 8."""

import re

from bundle_format.archive.members import Intake, Member
from bundle_format.bundle import Bundle
from bundle_format.strict_json import canonical_or_verbatim
from bundle_format.wire import owp_packages_manifests as wire
from owp_verify.sources import package_layers as layers
from owp_verify.sources.owp_history_pieces import Objects
from owp_verify.sources.owp_packages_pieces import PackageObjects, to_bundle
from owp_verify.sources.package_manifests import Folder, items_of

_KIND = "(?:positive|negative)"
_WITHDRAWAL = r"acceptance/(?:withdrawal|supersession)-receipt\.json"
# Patterns of paths. The first that matches gives the role, and its group the name that is cited.
_DELIVERY_ROLES = {
    r"work-order\.json": "work-order",
    r"subject-claim\.json": "subject-claim",
    r"evaluation-scope\.json": "scope",
    r"verification-profile\.json": "verification-profile",
    r"verification-decision\.json": "verification-decision",
    r"execution-ledger/receipts\.json": "receipts",
    r"execution-ledger/retraction-receipts\.json": "retraction",
    r"acceptance/(?:acceptance|rejection)-receipt\.json": "decision",
    _WITHDRAWAL: "withdrawal",
    r"anchors/(?:policy|commitment)-anchor\.json": "anchor",
    rf"evidence/(?:arms|{_KIND}/arm-results)/[^/]+\.json": "arm-result",
    rf"evidence/(?:(?:results|scope|populations|controls)/)?{_KIND}/(.+)": "arm-evidence",
    r"scope/(?:selectors|selector-evidence)/(.+)": "arm-evidence",
}
_SURFACE_ROLES = {r"environments/[^/]+\.json": "environment"}
_ACCEPTANCE_FILES = {
    "acceptance/effective-grants.json": "grants",
    "acceptance/grant-attempts.json": "refused-grants",
    "acceptance/composition-reports.json": "reports",
    "acceptance/terminal-receipt.json": "decision",
    "acceptance/decision-binding.json": "binding",
}
_ACCEPTANCE_ROLES = {
    **{re.escape(path): role for path, role in _ACCEPTANCE_FILES.items()},
    "acceptance/evidence/(.+)": "evidence",
    _WITHDRAWAL: "withdrawal",
}
_ARRAYS = ("receipts", "retraction", "grants", "refused-grants", "reports")
_SIGNED_FILES = (
    "work-order.json",
    "subject-claim.json",
    "verification-profile.json",
    "verification-decision.json",
    "execution-ledger/receipts.json",
)


def read(files: dict[str, Member], layer: layers.Layer, intake: Intake) -> Bundle:
    """Return the bundle for a package whose `files` are named relative to its root."""
    reader, root = _Reader(files), Folder(files, intake)
    layout = {
        layers.EXPORT: reader.export,
        layers.CASE: reader.case,
        layers.ACCEPTANCE: reader.acceptance,
        layers.SURFACE: reader.surface,
        layers.DELIVERY: reader.delivery,
        layers.AGENCY: reader.agency,
    }[layer](root)
    records = reader.records
    objects = Objects(
        work_orders=records.pop("work-order", []),
        grants=records.pop("grants", []),
        refused_grants=records.pop("refused-grants", []),
        reports=records.pop("reports", []),
        evidence=reader.files["evidence"],
        receipts=records.pop("receipts", []),
        # An acceptance bundle holds the Acceptor's record twice.
        decisions=sorted(set(records.pop("decision", []))),
        withdrawals=records.pop("withdrawal", []),
    )
    verification = PackageObjects(
        layout=layout,
        records=records,
        evidence=reader.files["arm-evidence"],
        decoration=[_named(name, file) for name, file in reader.unclaimed.items()],
    )
    return to_bundle(objects, verification, intake)


class _Reader:
    """Sorts a package's files by role.

    There is a method for each layer. It checks that layer's manifest, and returns the name of the
    fullest layout that the layer holds.
    """

    def __init__(self, files: dict[str, Member]) -> None:
        self.records: dict[str, list[bytes]] = {}
        self.files: dict[str, list[Member]] = {"evidence": [], "arm-evidence": []}
        self.unclaimed = dict(files)

    def agency(self, folder: Folder) -> str:
        return wire.AGENCY  # it is about something else, so none of its files gets a role

    def export(self, folder: Folder) -> str:
        layout = self.case(folder.under("case/"))
        folder.check(layers.EXPORT.manifest, wire.CaseManifest)
        return layout

    def case(self, folder: Folder) -> str:
        surface, acceptance = folder.under("surface/"), folder.under("acceptance/")
        if not acceptance.files:
            return self.surface(surface) if surface.files else wire.CASE
        layout = self.acceptance(acceptance)
        if surface.files:
            name = layers.SURFACE.manifest
            surface.check(name, wire.SurfaceManifest)
            copies = {surface.read(name), acceptance.read("surface/" + name)} - {None}
            if len(copies) > 1:
                problem = "is another surface bundle than the one in acceptance/"
                folder.fault("archive-ambiguous", "surface", problem)
            else:
                for path in surface.files.keys() & acceptance.under("surface/").files.keys():
                    del self.unclaimed[surface.prefix + path]
        return layout

    def acceptance(self, folder: Folder) -> str:
        self.surface(folder.under("surface/"))
        self._take(folder, _ACCEPTANCE_ROLES)
        folder.check(layers.ACCEPTANCE.manifest, wire.AcceptanceManifest)
        folder.require(_ACCEPTANCE_FILES)
        return wire.ACCEPTANCE

    def surface(self, folder: Folder) -> str:
        self.delivery(folder.under("delivery-package/"))
        self._take(folder, _SURFACE_ROLES)
        folder.check(layers.SURFACE.manifest, wire.SurfaceManifest)
        folder.require(["environments/00.json"])
        return wire.SURFACE

    def delivery(self, folder: Folder) -> str:
        self._take(folder, _DELIVERY_ROLES)
        name = layers.DELIVERY.manifest
        manifest = folder.check(name, wire.DeliveryManifest)
        if manifest and manifest.promises_records():
            folder.require(_SIGNED_FILES)
        elif manifest and any(path in folder.files for path in _SIGNED_FILES):
            folder.fault("manifest-invalid", name, "describes a view without signed records")
        return wire.DELIVERY

    def _take(self, folder: Folder, roles: dict[str, str]) -> None:
        """Give each file whose path matches a pattern in `roles` that role."""
        for path, file in sorted(folder.files.items()):
            for pattern, role in roles.items():
                if match := re.fullmatch(pattern, path):
                    del self.unclaimed[folder.prefix + path]
                    if role in self.files:
                        self.files[role].append(_named(match[1], file))
                    elif role in _ARRAYS:
                        self.records.setdefault(role, []).extend(items_of(folder, path))
                    else:
                        record = canonical_or_verbatim(folder.read(path) or b"")
                        self.records.setdefault(role, []).append(record)
                    break


def _named(name: str, file: Member) -> Member:
    return Member(name, file.size, file.chunks, sha256=file.digest())
