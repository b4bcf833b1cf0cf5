import json
from functools import cache
from importlib import import_module, resources
from pkgutil import iter_modules

import pytest
from jsonschema import Draft202012Validator

import owp_verify
from bundle_format import wire
from bundle_format.signatures.signing import Signed
from bundle_format.strict_json import encode
from fixtures.builder import case, repository, schemas
from fixtures.builder.changes import DROP, changed
from fixtures.builder.job import Job
from owp_verify.reports import json_line
from owp_verify.sources import open_bundle

PUBLISHED = resources.files("bundle_format") / "schemas"
EXPECTED = case.on_disk()
V01_SCHEMAS = {
    "work-order": "v01-work-order",
    "grants": "v01-grant",
    "receipts": "v01-receipt",
    "reports": "v01-composition-report",
    "decision": "v01-decision",
    "withdrawal": "v01-withdrawal",
    "candidate-manifest": "v01-workspace-manifest",
}
SCHEMA_OF_ROLE = {
    "openworkproof/0.1": V01_SCHEMAS,
    "openworkproof/package": V01_SCHEMAS
    | {
        role: f"package-{role}"
        for role in (
            "subject-claim",
            "scope",
            "verification-profile",
            "arm-result",
            "verification-decision",
            "retraction",
            "binding",
            "environment",
        )
    },
    "owp-open/1": {
        "work-order": "open-work-order",
        "receipts": "open-receipt",
        "decision": "open-decision",
        "withdrawal": "open-withdrawal",
        "tree": "open-tree-manifest",
    },
    "owp-open/2": {
        "work-order": "open-2-work-order",
        "receipts": "open-2-receipt",
        "change": "open-2-change-proof",
        "result": "open-2-check-result",
        "decision": "open-2-decision",
        "withdrawal": "open-2-withdrawal",
    },
    "readproof/1": {
        wire.readproof.STATEMENT_ROLE: "readproof-statement",
        wire.readproof.ENVELOPE_ROLE: "readproof-envelope",
    },
}


@cache
def validator(name):
    return Draft202012Validator(json.loads((PUBLISHED / f"{name}.json").read_bytes()))


@cache
def validate(name, text):
    validator(name).validate(json.loads(text))


def test_published_schemas_are_current():
    published = {file.name: file.read_bytes() for file in PUBLISHED.iterdir()}
    assert published == schemas.build(), "run `python -m fixtures.builder schemas`"


def test_schemas_are_valid_json_schema():
    for name in schemas.TYPES:
        Draft202012Validator.check_schema(validator(name).schema)


def test_every_signed_type_has_a_schema():
    for module in iter_modules(wire.__path__):
        import_module(f"{wire.__name__}.{module.name}")
    described = {title for name in schemas.TYPES for title in validator(name).schema["$defs"]}
    kinds = [Signed]
    for kind in kinds:
        kinds += kind.__subclasses__()
        if not kind.__subclasses__() and kind.__module__.startswith(wire.__name__):
            assert kind.__name__ in described


SOUND = [
    name
    for name, expected in EXPECTED.items()
    if expected["verdict"] == "VERIFIED"
    or name in ("rejected", "terminated", "frozen", "withdrawn")
]


@pytest.mark.parametrize("name", SOUND)
def test_records_of_sound_fixtures_fit_their_schemas(name):
    with open_bundle(case.FIXTURES / name / EXPECTED[name]["arguments"][0]) as bundle:
        validate("manifest", encode(bundle.manifest))
        described = SCHEMA_OF_ROLE[bundle.manifest.profile]
        parts = [part for part in bundle.manifest.parts if part.role in described]
        assert parts
        for part in parts:
            content = bundle.read(part)
            records = content.splitlines() if part.name.endswith(".jsonl") else [content]
            if described[part.role] == "open-2-receipt":
                validate("open-2-checkpoint", records.pop())
            for record in records:
                validate(described[part.role], record)


def test_result_files_and_source_manifest_fit_their_schemas():
    job = Job().accepted()
    validate("v01-patch-result", job.evidence["evidence/patch-result/01.json"])
    validate("v01-test-result", job.evidence["evidence/verifier-result/01.json"])
    validate("v01-source-manifest", repository.source_members(job.source)["source-manifest.json"])


@pytest.mark.parametrize(
    ("sequence", "edits"),
    [
        (4, {"nonce": DROP}),
        (4, {"more": 1}),
        (4, {"occurred_at": "2026-02-30T00:00:00Z"}),
        (4, {"request_arguments.path": "../a"}),
        (4, {"tool_name": "owp.apply_patch"}),
        (8, {"cause.state_version_before": DROP}),
        (8, {"nested_claim.cause.more": 1}),
    ],
)
def test_receipt_schema_refuses_a_misshapen_receipt(sequence, edits):
    receipt = Job().accepted().receipts[sequence - 1]
    assert validator("v01-receipt").is_valid(receipt)
    assert not validator("v01-receipt").is_valid(changed(receipt, edits))


def test_report_on_every_fixture_fits_its_schema():
    for name, expected in EXPECTED.items():
        report = owp_verify.verify(case.FIXTURES / name / expected["arguments"][0], jobs=1)
        validate("report", json_line.render(report))
