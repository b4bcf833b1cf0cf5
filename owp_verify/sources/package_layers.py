"""Recognising which kind of OpenWorkProof package a set of files is.

Packages nest: a case holds an acceptance bundle, which holds a surface bundle, which holds a
delivery package. Each of those is a layer.
"""

from collections.abc import Callable
from typing import NamedTuple


class Layer(NamedTuple):
    """One kind of package: the name of its manifest, and the files that identify it."""

    manifest: str
    marks: tuple[str, ...]  # any one of these files is enough


def _layer(manifest: str, sign: str) -> Layer:
    return Layer(manifest, (manifest, sign))


EXPORT = _layer("delivery-case-manifest.json", "case/case.json")
ACCEPTANCE = _layer("acceptance-manifest.json", "acceptance/decision-binding.json")
SURFACE = _layer("surface-manifest.json", "delivery-package/manifest.json")
AGENCY = _layer("agency-manifest.json", "agency/work-order.json")
# Many programs write a case.json or a manifest.json, so these two are known by other files.
CASE = Layer("case.json", ("commercial/sow-reference.json", "commercial/payer-status.json"))
DELIVERY = Layer(
    "manifest.json",
    (
        "binding-report.json",
        "execution-ledger/receipts.json",
        "scope-coverage-report.json",
        "verification-decision.json",
    ),
)
DELIVERY_MARK = b'"openworkproof-delivery-manifest/'


def has_manifest(exists: Callable[[str], bool]) -> bool:
    """Whether the files are a package with its manifest. A ledger in one is just a listed file."""
    layer = layer_of(exists)
    return layer is not None and exists(layer.manifest)


def layer_of(exists: Callable[[str], bool]) -> Layer | None:
    """Return the outermost layer whose files are present. `exists` tests one relative path."""
    layers = (EXPORT, CASE, ACCEPTANCE, SURFACE, AGENCY, DELIVERY)
    return next((layer for layer in layers if any(map(exists, layer.marks))), None)
