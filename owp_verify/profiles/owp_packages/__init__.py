"""The profile for OpenWorkProof's packages, and for ledgers with records of 0.2 to 0.5.

These add a verification to a 0.1 history. The Manager signs a plan: a claim, a scope and a
verification profile. The plan has arms, which are test runs: a positive arm runs the tests on the
candidate, and each negative arm runs them with a deliberate fault. Verifiers sign a result for each
arm, and then one decision. SPEC 8.
"""

from bundle_format.bundle import Bundle
from bundle_format.wire.owp_packages_manifests import AGENCY
from bundle_format.wire.owp_packages_plan import RECORD_ROLES
from owp_verify.profiles import owp_history
from owp_verify.profiles.owp_history.order import read_order
from owp_verify.profiles.owp_packages import binding, tested, unsigned_files
from owp_verify.profiles.owp_packages.files import Files
from owp_verify.profiles.owp_packages.history import read_history
from owp_verify.profiles.owp_packages.records import read_records
from owp_verify.replay.context import Context
from owp_verify.verdict import TIMESTAMP_ROLE

_UNSIGNED_ROLES = ("layout", "decoration")
ROLES = (
    *owp_history.ROLES,
    *_UNSIGNED_ROLES,
    *RECORD_ROLES,
    "arm-evidence",
)


def check(bundle: Bundle, context: Context) -> None:
    """Check a package's history, its verification, and the Acceptor's binding of the two."""
    layouts = [part.name for part in bundle.parts("layout")]
    uncited: list[str] = []
    if AGENCY in layouts:
        problem = "is an agency bundle: it says who may decide what, and holds no record of work"
        context.findings.add("agency-bundle", "package", problem)
    elif all(part.role in (*_UNSIGNED_ROLES, TIMESTAMP_ROLE) for part in bundle.manifest.parts):
        problem = "holds nothing that is signed, so anyone could have written all that it says"
        context.findings.add("package-unsigned", "package", problem)
    elif terms := read_order(bundle, context):
        history = read_history(bundle, context, terms, is_ledger=not layouts)
        records = read_records(bundle, context, terms)
        files = Files(bundle, context)
        tested.check(context, terms, records, files, history)
        binding.check(bundle, context, terms, records, history)
        uncited = files.uncited()
    unsigned_files.describe(bundle, context, uncited)
