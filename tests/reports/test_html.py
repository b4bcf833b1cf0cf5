import json
import os
import random
import re
import shlex
import shutil
import subprocess
from html import unescape

import pytest

from fixtures.builder import shapes, stories
from fixtures.builder.job import Job
from fixtures.builder.open_job import BASE, CANDIDATE, OpenJob
from owp_verify.reports.line_diff import Differ


def section(document, name):
    markup = re.search(f'<section id="{name}">(.*?)</section>', document)[1]
    return unescape(re.sub("<[^>]*>", "", re.sub("</(td|ins|del|span|h3)>", " ", markup)))


def long_job(calls):
    job = OpenJob(quotas=[]).start()
    for number in range(calls):
        if number == calls // 2:
            job.call("Edit", writes=["setup.py"]).outcome()
        job.call("Read", reads=[f"src/{number}.py"], level="observed").outcome()
    return job


def test_page_shows_the_work(render, save, key):
    page = render(save(OpenJob().accepted()), "--key", key)[1]["html"]
    assert "calls 0 spent, 10 delegated of 20" in section(page, "delegation")
    assert "edits 1 spent of 2" in section(page, "delegation")
    assert "Edit writes setup.py  ✕ CAPABILITY_DENIED 2" in section(page, "timeline")
    changes = section(page, "changes")
    assert "src/app.pymodified @@ -1,1 +1,1 @@ -answer = 41 +answer = 42" in changes
    assert "src/old.pydeleted @@ -1,1 +0,0 @@ -pass" in changes
    assert "output.txtedited" in section(page, "evidence")
    assert key[:40] in section(page, "who-signed-what")


def test_a_call_and_its_outcome_share_a_row(render, save, key):
    job = OpenJob().start().call("Read", reads=["README.md"]).call("Edit", writes=["src/app.py"])
    job.outcome(call=3, status="failed", reason="no such file").outcome(call=3)
    _, written = render(save(job.finish()), "--key", key)
    rows = dict(re.findall(r'<tr id="receipt-(\d+)"(.*?)</tr>', written["html"]))
    assert "README.md" in rows["3"] and "failed: no such file" in rows["3"]
    assert "5" not in rows and 'id="receipt-5"' in rows["3"]
    assert "no outcome recorded" in rows["4"]
    assert "⚑" in unescape(rows["6"])  # a second outcome is a fault, and is not hidden


def test_protocol_01_shows_each_patch_and_which_one_stands(render, save):
    job = stories.reworked(Job())
    page = render(save(shapes.bundle(job)), "--key", job.keys["maintainer"].id)[1]["html"]
    final, replaced = section(page, "changes").split("a later patch took its place")
    assert '+    return "-".join(' in final and "+    return title.strip()" in replaced


def test_command_on_the_page_reproduces_the_verdict(render, save, key, run_verify):
    path = save(OpenJob().start().check().close(), "it's a job.tar")
    options = ["--key", key, "--require", "tested", "--limit", "members=99", "--replay"]
    status, written = render(path, *options)
    command = unescape(re.search('"command"><span>(.*?)</span>', written["html"])[1])
    assert set(options) <= set(shlex.split(command))
    again = run_verify(*shlex.split(command)[1:])
    assert (again.returncode, again.stdout) == (status, written["text"]) and status == 0


@pytest.mark.parametrize("order", [1, -1])
def test_diff_comes_through_a_pipe(order, run_verify, key):
    members = dict(list(OpenJob().accepted().members().items())[::order])
    done = run_verify("-", "--key", key, "--format", "html", stdin=shapes.tar(members))
    assert done.returncode == 0 and "+answer = 42" in done.stdout


def test_keeping_content_changes_no_verdict(render, save, key, run_verify):
    job = OpenJob().start().deliver(CANDIDATE | {"src/big": bytes(50_000)}).finish()
    members = job.members()
    big = shapes.blob_name(bytes(50_000))
    path = save(shapes.gzipped(shapes.tar({big: members.pop(big)} | members)))
    arguments = [path, "--key", key, "--limit", "buffer_bytes=40000"]
    assert render(*arguments)[1]["json"] == run_verify(*arguments, "--format", "json").stdout


@pytest.mark.parametrize("relisted", [True, False])
def test_content_that_nobody_signed_is_never_shown(relisted, render, save, key):
    job = OpenJob().accepted()
    swaps = {b"answer = 42\n": b"FORGED = 42\n", b"edited\n": b"FORGED\n"}
    if relisted:
        parts = [part._replace(content=swaps.get(part[2], part[2])) for part in job.parts()]
        members = job.members(parts)
    else:
        members = {name: swaps.get(content, content) for name, content in job.members().items()}
    status, written = render(save(shapes.tar(members)), "--key", key)
    assert status == 4 and "FORGED" not in written["html"]
    assert "does not hold the content that was signed" in section(written["html"], "changes")
    assert section(written["html"], "evidence").split()[-1] == ("no" if relisted else "altered")


def test_long_history_keeps_each_findings_receipt_and_its_cause(render, save, key):
    job = long_job(1200).check(1)
    for _ in range(200):
        job.call("Read", level="observed")
    _, written = render(save(job.close()), "--key", key)
    page, findings = written["html"], json.loads(written["json"])["findings"]
    assert findings[0]["receipt"] == 1203 and 'href="#receipt-1203">receipt 1203' in page
    timeline = section(page, "timeline")
    assert "Edit writes setup.py  succeededno. 1,204 ⚑ outside-roots 2" in timeline
    assert "tests: exit code 1" in timeline and "receipts not shown" in timeline
    assert page.count('<tr id="receipt-') < 100


def test_receipt_after_a_break_is_named_but_not_quoted(render, save, key):
    job = OpenJob().accepted()
    job.receipts[5]["request"]["writes"] = ["src/forged.py"]
    page = render(save(job), "--key", key)[1]["html"]
    assert "6 Not replayed" in section(page, "timeline") and "forged" not in page


def test_page_stays_small_whatever_the_bundle_holds(render, save, key):
    job, noise = OpenJob(quotas=[]).start(), "&\U0001f600" * 1000
    parent = "agent"
    for number in range(1100):
        job.delegate(by="agent", parent=parent, claim={"id": (parent := f"g{number}")})
    for number in range(150):
        job.call(noise, writes=[f"{number}{noise}"]).call(noise, denial="ROLE_DENIED")
        job.outcome(reason=noise, evidence=[job.file(f"{number}{noise}\n".encode() * 9)])
    files = {f"src/{n}{noise}": f"{n}{noise}\n".encode() * 9 for n in range(350)}
    page = render(save(job.deliver(BASE | files).finish()), "--key", key)[1]["html"]
    assert len(page.encode()) < 5_000_000
    assert "Not drawn: 1,002 later grants" in page and "And 50 more files" in page


@pytest.mark.parametrize("steps", [0, 60, 10**6])
def test_diff_is_true_however_few_steps_it_may_take(steps, tmp_path):
    chance, patch = random.Random(steps), ""
    sides = [
        [
            "".join(chance.choices(["a\n", "b\n", "c\r\n", "\f", "-\n"], k=chance.randrange(40)))
            for _ in "ab"
        ]
        for _ in range(60)
    ]
    for number, (before, after) in enumerate(sides):
        (tmp_path / f"{number}").write_bytes(before.encode())
        if lines := list(Differ(steps).unified(before, after)):
            patch += "\n".join([f"--- a/{number}", f"+++ b/{number}", *lines, ""])
    subprocess.run(
        ["git", "apply", "--whitespace=nowarn"], input=patch.encode(), cwd=tmp_path, check=True
    )
    for number, (_, after) in enumerate(sides):
        assert (tmp_path / f"{number}").read_bytes() == after.encode()


PROBE = """<iframe src="report.html" width="1100"></iframe><iframe src="report.html" width="380">
</iframe><iframe src="tampered.html"></iframe><pre></pre><script>
onload = () => {
  const [wide, narrow, tampered] = [0, 1, 2].map(n => frames[n].document);
  wide.querySelector(".finding a").click();
  document.querySelector("pre").textContent = JSON.stringify({
    border: frames[0].getComputedStyle(wide.querySelector("header")).borderTopStyle,
    loaded: frames[0].performance.getEntriesByType("resource").length,
    overflows: [wide, narrow].map(d => d.documentElement.scrollWidth > d.defaultView.innerWidth),
    followed: wide.querySelector(":target").innerText,
    title: tampered.title,
    picture: tampered.querySelector("img").naturalWidth,
  });
};
</script>"""


@pytest.fixture
def chromium(tmp_path):
    program = shutil.which("chromium") or pytest.skip("chromium is not on PATH")
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += ["--disable-background-networking", "--disable-component-update"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)

    def run(*arguments):
        command = [program, *flags, f"--user-data-dir={tmp_path / 'profile'}", *arguments]
        return subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()

    return run


def test_in_a_browser(chromium, render, save, key):
    job = long_job(300).call("Read", reads=["x" * 900]).finish()
    page = render(save(job), "--key", key)[1]["html"]
    picture = save(b'<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"/>', "dot.svg")
    intruders = f'<script>document.title = "ran"</script><img src="{picture.name}"><main>'
    save(page.replace("<main>", intruders).encode(), "tampered.html")
    probe = save(PROBE.encode(), "probe.html")
    shown = chromium("--allow-file-access-from-files", "--dump-dom", probe.as_uri())
    seen = json.loads(unescape(re.search("<pre>(.*?)</pre>", shown)[1]))
    assert "writes setup.py" in seen.pop("followed")
    assert seen.pop("title").startswith("REFUTED")
    assert seen == {"border": "double", "loaded": 0, "overflows": [False, False], "picture": 0}


def test_it_prints(chromium, render, save, key, tmp_path):
    reader = shutil.which("pdftotext") or pytest.skip("pdftotext is not on PATH")
    render(save(OpenJob().accepted()), "--key", key)
    chromium(f"--print-to-pdf={tmp_path / 'report.pdf'}", (tmp_path / "report.html").as_uri())
    printed = subprocess.check_output([reader, tmp_path / "report.pdf", "-"], text=True)
    for expected in ["VERIFIED", "CAPABILITY_DENIED", "Caused by", "+answer = 42", "Reproduce"]:
        assert expected in printed
    assert printed.count("\f") <= 3
