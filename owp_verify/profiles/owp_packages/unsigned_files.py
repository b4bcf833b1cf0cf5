"""Describing a package's unsigned files in the report. They never affect the verdict.

The manifest gives them the role `decoration`. SPEC 8, P25.
"""

import re

from bundle_format.bundle import Bundle
from bundle_format.limits import MIB
from owp_verify.replay.candidate import some_of
from owp_verify.replay.context import Context
from owp_verify.verdict import Claim, Verdict, worst

_SUMMARY = re.compile(
    r"(?:^|/)(?:(?:binding-|scope-coverage-)?report|(?:delivery-)?summary|delivery-result"
    r"|settlement-readiness|settlement-status)\.(?:json|html|md)$"
)
_MONEY = re.compile(r"(?:^|/)(?:commercial/|settlement[/-])")
# The words in which a summary states a verdict on each claim.
_WORDS = {
    Claim.TESTED: {verdict.value: verdict for verdict in Verdict},
    Claim.ACCEPTED: {
        **dict.fromkeys(("ACCEPTED", "ACCEPTED_FOR_SETTLEMENT", "ACTIVE"), Verdict.VERIFIED),
        **dict.fromkeys(("REJECTED", "SUPERSEDED", "WITHDRAWN"), Verdict.REFUTED),
    },
}
_WORD = re.compile(r"(?<![\w.-])[A-Z_]{6,30}(?![\w-])")


def describe(bundle: Bundle, context: Context, uncited: list[str]) -> None:
    """List the unsigned files, and point out any summary whose verdict differs from ours."""
    parts = bundle.parts("decoration")
    ours = {claim: _verdict_on(claim, bundle, context) for claim in _WORDS}
    differing: dict[tuple[Claim, str], list[str]] = {}
    for part in parts:
        if _SUMMARY.search(part.name) and part.size <= MIB:
            words = _WORD.findall((bundle.read(part) or b"").decode(errors="replace"))
            for claim, meanings in _WORDS.items():
                stated = [word for word in words if word in meanings]
                if stated and all(meanings[word] is not ours[claim] for word in stated):
                    differing.setdefault((claim, stated[0]), []).append(part.name)
    for (claim, word), names in differing.items():
        context.findings.note(
            f"The word {word} in {some_of(names, 4)}: "
            f"the signed records give {ours[claim]} for `{claim}`."
        )
    if money := [part.name for part in parts if _MONEY.search(part.name)]:
        context.findings.note(f"Any payment or settlement: anyone can write {some_of(money, 4)}.")
    if names := [part.name for part in parts] + uncited:
        listed = some_of(_by_folder(names), 16)
        context.findings.note(
            f"Anything in these unsigned files, which were not run or relied on: {listed}."
        )


def _by_folder(names: list[str]) -> list[str]:
    """Sort names by depth, and replace the files of a crowded folder with their count."""
    folders: dict[str, list[str]] = {}
    for name in sorted(names, key=lambda name: (name.count("/"), name)):
        folders.setdefault(name.rpartition("/")[0], []).append(name)
    listed = []
    for folder, files in folders.items():
        is_crowded = folder and len(files) > 3 and not any(map(_SUMMARY.search, files))
        listed += [f"{folder}/ ({len(files)} files)"] if is_crowded else files
    return listed


def _verdict_on(claim: Claim, bundle: Bundle, context: Context) -> Verdict:
    """Return a claim's verdict so far, as it would be for a caller who trusts the Maintainer."""
    damaged = bundle.manifest.damage or any(
        Claim.INTACT in f.claims for f in context.findings.listed
    )
    found = [finding.kind.verdict for finding in context.findings.listed if claim in finding.claims]
    return worst([Verdict.UNKNOWN if damaged else Verdict.VERIFIED, *found])
