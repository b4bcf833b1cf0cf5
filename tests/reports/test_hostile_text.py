"""Whatever text a bundle, a file name or a trust file carries stays text in every format."""

import json
import re
from xml.etree import ElementTree

import cmarkgfm
import html5lib
import pytest
from cmarkgfm.cmark import Options

from fixtures.builder import shapes
from fixtures.builder.job import Job
from fixtures.builder.open_job import CANDIDATE, CHECK, OpenJob, origin
from fixtures.builder.repository import SOURCE

# No slash, star or NUL, so that it is also a path, a pattern and a file name.
HOSTILE = (
    "EVIL<script>x<img src=x>\"'&amp;]]>`a`` |\\| [a](b) ![i](j) {0} www.a.example _e_ @u"
    "\n\n# h\r\n::error::x ##[error] \x1b[2J\x07\x9b\u202e\u2028\ufffe\\"
)
LIVE = re.compile(r"[^\n -~\xa0-\u2027]|^\s*::|##\w*\[", re.MULTILINE)


def open_job(**terms):
    check = CHECK | {"command": [HOSTILE]}
    terms |= {"objective": HOSTILE + "\0</style>", "repository": HOSTILE, "checks": [check]}
    roots = {"write_roots": ["src", HOSTILE], "read_roots": [HOSTILE]}
    job = OpenJob(**terms, **roots, tools=[HOSTILE], level="imported").start()
    file = job.file(HOSTILE.encode() + b"\xff") | {"name": HOSTILE}
    job.call(HOSTILE, reads=[HOSTILE], writes=[HOSTILE], evidence=[file])
    job.outcome(reason=HOSTILE, used={"tools": [HOSTILE * 2], "reads": [HOSTILE * 2], "writes": []})
    job.call(HOSTILE * 2).call(HOSTILE * 2, denial="CAPABILITY_DENIED").approve(HOSTILE)
    job.read(HOSTILE, revision=HOSTILE, path=HOSTILE * 2)
    job.call(HOSTILE * 2, level="imported", claim={"origin": origin() | {"source": HOSTILE}})
    log = {"source": HOSTILE, "format": "x", "sha256": "0" * 64, "size": 1, "evidence": []}
    job.add("import", **log, records_read=1, records_skipped=0)
    job.deliver(CANDIDATE | {HOSTILE * 2: HOSTILE.encode(), "src/app.py": HOSTILE.encode()})
    return job.check(claim={"command": [HOSTILE * 2]}).close()


def old_job():
    terms = dict.fromkeys(["objective", "repository", "branch", "acceptance_criteria"], HOSTILE)
    job = Job({"order": terms}).start().read().patch(SOURCE | {"src/slug.py": HOSTILE.encode()})
    return shapes.bundle(job.tests().compose().request_acceptance().reject(HOSTILE))


def container(*entries, parts=(), **manifest):
    listed = [*OpenJob().accepted().parts(), *parts]
    return shapes.tar(shapes.members(listed, **{"profile": "owp-open/1"} | manifest), *entries)


BUNDLES = {
    "open, rejected": lambda: open_job().decide("rejected", reason=HOSTILE).bundle(),
    "open, withdrawn": lambda: open_job().decide().withdraw(reason=HOSTILE).bundle(),
    "member of a record": lambda: OpenJob(**{HOSTILE: 1}).bundle(),
    "version": lambda: OpenJob(protocol_version=HOSTILE).bundle(),
    "0.1": old_job,
    "part": lambda: container(parts=[shapes.Part(HOSTILE, HOSTILE, b"x")]),
    "profile": lambda: container(profile=HOSTILE),
    "format": lambda: container(format="owp-bundle/" + HOSTILE),
    "damage": lambda: container(
        damage=[{"code": "part-altered", "where": HOSTILE, "message": HOSTILE}]
    ),
    "tar member": lambda: container(shapes.tar_entry(HOSTILE), shapes.tar_entry("EVIL\udcff")),
}
OUR_ELEMENTS = set(
    "html head meta title style body main footer article header nav section h1 h2 h3 h4 p i b a "  # noqa: SIM905
    "ul li dl dt dd div span small code pre ins del table thead tbody tr th td details summary "
    "svg rect path circle".split()
)


def check_html(document):
    page = html5lib.HTMLParser(strict=True, namespaceHTMLElements=False).parse(document)
    for element in page.iter():
        assert element.tag.rpartition("}")[2] in OUR_ELEMENTS
        assert not any("EVIL" in value for value in element.attrib.values())
    assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]", "".join(page.itertext()))
    assert "EVIL<script>" in "".join(page.itertext())


def check_markdown(document):
    html = cmarkgfm.github_flavored_markdown_to_html(document, Options.CMARK_OPT_UNSAFE)
    assert "EVIL&lt;script&gt;" in html
    outside_code = re.sub("<code>[^<]*</code>", "", html)
    assert not re.search("EVIL|script|example|@u|<a|<img|<em|<pre|`", outside_code)


def check_sarif(document):
    for result in json.loads(document)["runs"][0]["results"]:
        unescaped = re.sub(r"\\.|{{|}}", "", result["message"]["text"])
        assert not re.search(r"[][{}]", unescaped) and not LIVE.search(unescaped)
        uri = result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"]
        assert re.fullmatch(r"(file://)?[\w/.%~-]+", uri)


def check(written):
    for form, document in written.items():
        assert not LIVE.search(document), form
    assert "EVIL" in written["text"]
    check_html(written["html"])
    check_markdown(written["markdown"])
    check_sarif(written["sarif"])
    tags = {element.tag for element in ElementTree.fromstring(written["junit"]).iter()}
    assert tags - {"failure", "error"} == {
        *("testsuites", "testsuite", "testcase", "properties", "property")
    }
    reports = [json.loads(line) for line in written["json"].splitlines()]
    statements = [json.loads(line) for line in written["in-toto"].splitlines()]
    assert [[f["message"] for f in report["findings"]] for report in reports] == [
        [f["message"] for f in statement["predicate"]["findings"]] for statement in statements
    ]


@pytest.mark.parametrize("field", BUNDLES)
def test_text_in_a_bundle(field, render, save, key):
    keys = ["--key", key, "--key", Job().keys["maintainer"].id]
    check(render(save(BUNDLES[field]()), *keys)[1])


@pytest.mark.parametrize("copies", [1, 2])
def test_names_of_files_and_of_keys(copies, render, save, key, tmp_path):
    path = save(open_job(), HOSTILE + "\udcff")
    trust = f'[[keys]]\nrole = "maintainer"\nkey = "{key}"\nname = {json.dumps(HOSTILE)}\n'
    other = save(BUNDLES["profile"](), HOSTILE)
    save(b"", f"folder/{HOSTILE}")
    options = ["--trust", save(trust.encode(), "trust.toml"), "--candidate", tmp_path / "folder"]
    check(render(*[path] * copies, *options, "--against", other)[1])
