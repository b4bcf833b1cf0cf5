"""SPEC.md and the manual say what the code does."""

import re

import pytest

from bundle_format.limits import DEFAULT_LIMITS, Limits
from owp_verify.codes import CODES
from tests.support.paths import ROOT

SPEC = (ROOT / "SPEC.md").read_text()
UNITS = {"": 1, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30}


def rows_of(section):
    text = re.search(rf"^## \d+\. {section}\n(.*?)^## ", SPEC, re.MULTILINE | re.DOTALL)[1]
    return [row.split(" | ") for row in re.findall(r"^\| (`.*) \|$", text, re.MULTILINE)]


def test_spec_lists_each_code_once_with_its_kind_and_claims():
    listed = [(code.strip("`"), kind, claims) for code, kind, claims, _ in rows_of("Codes")]
    assert sorted(listed) == sorted(
        (name, code.kind, "all" if len(code.claims) == 4 else ", ".join(code.claims))
        for name, code in CODES.items()
    )


def test_spec_lists_each_limit_with_its_default():
    listed = {}
    for name, default, _ in rows_of("Limits"):
        number, _, unit = default.partition(" ")
        listed[name.strip("`")] = int(number.replace(",", "")) * UNITS[unit]
    assert listed == {name: getattr(DEFAULT_LIMITS, name) for name in Limits.__struct_fields__}


@pytest.mark.parametrize(
    "page", [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")], ids=lambda p: p.name
)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
