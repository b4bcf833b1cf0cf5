"""Every finding's code, kind and advice. SPEC.md lists the same codes with their meanings."""

from owp_verify.codes import core, disputes, open_profile, packages, readproof
from owp_verify.codes.code import Code

CODES: dict[str, Code] = {
    **core.CODES,
    **open_profile.CODES,
    **packages.CODES,
    **readproof.CODES,
    **disputes.CODES,
}
