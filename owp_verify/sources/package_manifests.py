"""Comparing a package's files with its own manifests.

The manifests are unsigned, so a fault here is damage and blames nobody. SPEC 8, P2 and P3.
"""

import re
from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec import Raw

from bundle_format import strict_json
from bundle_format.archive.members import Intake, Member
from bundle_format.errors import FormatError, quoted
from bundle_format.strict_json import Members, text_member, try_decode
from bundle_format.wire import owp_packages_manifests as wire

_INNER = "surface/delivery-package/"
# What a manifest states beside its entries: the file, and its member (None for its SHA-256).
_STATEMENTS: dict[type, dict[str, tuple[str, str | None]]] = {
    wire.DeliveryManifest: {
        "work_order_digest": ("work-order.json", "digest"),
        "subject_claim_digest": ("subject-claim.json", "digest"),
        "scope_manifest_digest": ("evaluation-scope.json", "digest"),
        "verification_decision_digest": ("verification-decision.json", "digest"),
    },
    wire.SurfaceManifest: {
        "delivery_manifest_digest": ("delivery-package/manifest.json", None),
        "report_digest": ("report.json", None),
    },
    wire.AcceptanceManifest: {
        "surface_manifest_digest": ("surface/surface-manifest.json", None),
        "delivery_manifest_digest": (_INNER + "manifest.json", None),
        "work_order_digest": (_INNER + "work-order.json", "digest"),
        "verification_decision_digest": (_INNER + "verification-decision.json", "digest"),
        "composition_report_digest": (
            "acceptance/terminal-receipt.json",
            "composition_report_digest",
        ),
        "terminal_decision": ("acceptance/terminal-receipt.json", "decision"),
        "terminal_receipt_digest": ("acceptance/terminal-receipt.json", "digest"),
        "acceptance_decision_binding_digest": ("acceptance/decision-binding.json", "digest"),
    },
    wire.CaseManifest: {"case_id": ("case/case.json", "case_id")},
}


class Folder:
    """One layer of a package: its files by their paths within it."""

    def __init__(self, files: dict[str, Member], intake: Intake, prefix: str = "") -> None:
        self.files = files
        self.intake = intake
        self.prefix = prefix

    def under(self, name: str) -> Folder:
        """Return the files below the folder `name`, which ends in a slash."""
        files = {
            path.removeprefix(name): file
            for path, file in self.files.items()
            if path.startswith(name)
        }
        return Folder(files, self.intake, self.prefix + name)

    def fault(self, code: str, path: str, problem: str) -> None:
        """Record damage at a path within this folder."""
        self.intake.add_fault(code, self.prefix + path, problem)

    def require(self, paths: Iterable[str]) -> None:
        """Record each of these paths that is missing."""
        for path in paths:
            if path not in self.files:
                self.fault("part-missing", path, "belongs in this package, but is not there")

    def read(self, path: str) -> bytes | None:
        """Return a JSON file's content within the limits, or None if it is missing."""
        if path not in self.files:
            return None
        raw = self.intake.read(self.files[path])
        strict_json.enforce_limits(raw, self.prefix + path, self.intake.limits)
        return raw

    def check[M: wire.PackageManifest](self, name: str, manifest_type: type[M]) -> M | None:
        """Compare the files with the manifest `name`, and return it if it can be read."""
        self.require([name])
        raw = self.read(name)
        manifest = None if raw is None else self._parse(name, raw, manifest_type)
        if manifest is None:
            return None
        for entry in manifest.entries:
            file = self.files.get(entry.path)
            if file is None:
                self.fault("part-missing", entry.path, f"is listed in {name}, but is not there")
            elif file.size != entry.size_bytes or file.digest() != entry.sha256:
                problem = f"does not have the size and digest that {name} lists for it"
                self.fault("part-altered", entry.path, problem)
        for path in self.files.keys() - {entry.path for entry in manifest.entries} - {name}:
            self.fault("member-unlisted", path, f"is in the package, but {name} does not list it")
        if not self.intake.faults:  # otherwise a changed file, already named, explains it
            self._check_statements(name, manifest)
        return manifest

    def _parse[M: wire.PackageManifest](
        self, name: str, raw: bytes, manifest_type: type[M]
    ) -> M | None:
        try:
            manifest = strict_json.decode(raw, manifest_type)
        except msgspec.DecodeError as error:
            version = _member_of(raw, "schema_version")
            if re.fullmatch(r"openworkproof-[a-z-]+/(?!0\.1$)\d+\.\d+", version):
                problem = f"has the schema {quoted(version)}"
                raise FormatError("version-unsupported", self.prefix + name, problem) from None
            self.fault("manifest-invalid", name, f"cannot be read: {error}")
            return None
        paths = [entry.path for entry in manifest.entries]
        if strict_json.try_decode_canonical(raw, object) is None or paths != sorted(set(paths)):
            self.fault("manifest-invalid", name, "is not in its sorted RFC 8785 form")
        return manifest

    def _check_statements(self, name: str, manifest: Any) -> None:
        """Check the digests and outcomes that a manifest states about particular files."""
        for stated, (path, member) in _STATEMENTS[type(manifest)].items():
            if (raw := self.read(path)) is not None:
                actual = _member_of(raw, member) if member else self.files[path].digest()
                if actual != getattr(manifest, stated):
                    self.fault("manifest-invalid", name, f"its {stated} is not that of {path}")


def items_of(folder: Folder, path: str) -> list[bytes]:
    """Return the records in a file that holds a JSON array."""
    items = try_decode(folder.read(path) or b"", list[Raw])
    if items is None:
        folder.fault("archive-damaged", path, "is not a JSON array")
        return []
    folder.intake.count(path, 0, members=len(items))
    return [strict_json.canonical_or_verbatim(bytes(item)) for item in items]


def _member_of(raw: bytes, name: str) -> str:
    return text_member(try_decode(raw, Members) or {}, name)
