"""Building the bundle for a history with OpenWorkProof's verification records of 0.2 to 0.5."""

from collections.abc import Iterator

from msgspec import Struct

from bundle_format.archive.members import Intake, Member
from bundle_format.bundle import Bundle
from bundle_format.strict_json import try_decode
from bundle_format.wire.owp_packages_plan import PROFILE, RECORD_ROLES
from bundle_format.writer import Piece, assemble, piece
from owp_verify.sources.owp_history_pieces import Objects, damage_of, to_pieces


class PackageObjects(Struct, kw_only=True):
    """What a package or ledger holds besides its 0.1 history."""

    layout: str | None = None  # None for a ledger
    records: dict[str, list[bytes]] = {}  # by role, each as `canonical_or_verbatim` gives it
    evidence: list[Member] = []  # named as the records cite them
    decoration: list[Member] = []


class _File(Struct):
    path: str = ""
    sha256: str = ""


class _Citing(Struct):
    """The members by which an arm result or a scope cites files."""

    evidence_refs: list[_File] = []
    scope_evidence_refs: list[_File] = []
    population_observations: list[_Citing] = []
    control_observation: _Citing | None = None
    selector_rules: list[_Citing] = []
    required_evidence_paths: list[str] = []
    selector_spec_digest: str = ""

    def files(self) -> Iterator[tuple[str, str]]:
        """Yield the path and digest of each cited file."""
        yield from ((ref.path, ref.sha256) for ref in self.evidence_refs + self.scope_evidence_refs)
        yield from ((path, self.selector_spec_digest) for path in self.required_evidence_paths)
        for inner in (*self.population_observations, *self.selector_rules):
            yield from inner.files()
        if self.control_observation:
            yield from self.control_observation.files()


def cited_files(records: dict[str, list[bytes]]) -> dict[str, set[str]]:
    """Return each path that a record cites, with every digest that is stated for it."""
    cited: dict[str, set[str]] = {}
    for raw in records["scope"] + records["arm-result"]:
        # The verifier reports a record that cannot be read.
        for path, digest in (try_decode(raw, _Citing) or _Citing()).files():
            cited.setdefault(path, set()).add(digest)
    return cited


def to_bundle(objects: Objects, package: PackageObjects, intake: Intake) -> Bundle:
    """Return the package's bundle. Parts and damage are sorted, so that its id is repeatable."""
    pieces = [piece("layout", package.layout, b"")] if package.layout else []
    pieces += to_pieces(objects, intake)
    for role in RECORD_ROLES:
        for number, raw in enumerate(sorted(package.records.get(role, [])), 1):
            pieces.append(piece(role, f"{role}/{number}.json", raw))
    for role, files in (("arm-evidence", package.evidence), ("decoration", package.decoration)):
        distinct = {(file.name, file.digest()): file for file in files}
        pieces += [Piece(role, distinct[key]) for key in sorted(distinct)]
    # Nested manifests can each report the same file, and containers differ in their order.
    damage = {(fault.where, fault.code): fault for fault in reversed(damage_of(intake))}
    return assemble(PROFILE, pieces, [damage[key] for key in sorted(damage)], intake.limits)
