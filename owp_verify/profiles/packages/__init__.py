"""OpenWorkProof's packages, and ledgers that hold its verification objects of 0.2, 0.3 and 0.5.

SPEC 8.
"""

from bundle_format.bundle import Bundle
from bundle_format.wire.later_manifests import AGENCY
from bundle_format.wire.later_plan import RECORD_ROLES
from owp_verify.profiles import v01
from owp_verify.profiles.packages import binding, decoration, tested
from owp_verify.profiles.packages.files import Files
from owp_verify.profiles.packages.history import read_history
from owp_verify.profiles.packages.records import read_records
from owp_verify.profiles.v01.order import read_order
from owp_verify.replay.audit import Audit
from owp_verify.verdict import TIMESTAMP_ROLE

_UNSIGNED_ROLES = ("layout", "decoration")
ROLES = (
    *v01.ROLES,
    *_UNSIGNED_ROLES,
    *RECORD_ROLES,
    "arm-evidence",
)


def check(bundle: Bundle, audit: Audit) -> None:
    layouts = [part.name for part in bundle.parts("layout")]
    uncited: list[str] = []
    if AGENCY in layouts:
        problem = "is an agency bundle: it says who may decide what, and holds no record of work"
        audit.add("agency-bundle", "package", problem)
    elif all(part.role in (*_UNSIGNED_ROLES, TIMESTAMP_ROLE) for part in bundle.manifest.parts):
        problem = "holds nothing that is signed, so anyone could have written all that it says"
        audit.add("package-unsigned", "package", problem)
    elif terms := read_order(bundle, audit):
        past = read_history(bundle, audit, terms, is_ledger=not layouts)
        records = read_records(bundle, audit, terms)
        files = Files(bundle, audit)
        tested.check(audit, terms, records, files, past)
        binding.check(bundle, audit, terms, records, past)
        uncited = files.uncited()
    decoration.describe(bundle, audit, uncited)
