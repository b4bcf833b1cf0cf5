import shutil
import subprocess
import sys

from fixtures.builder.case import write_files
from fixtures.builder.open_job import OpenJob
from tests.support.doc_commands import blocks, run_page


def prepared(folder, page, files):
    keys = {f"{name}.pub": key.pem for name, key in OpenJob().keys.items()}
    return write_files(folder, keys | files | {"trust.toml": blocks(page, "toml")[0].encode()})


def test_the_arbitrators_guide(tmp_path):
    theirs = OpenJob().start().call("Edit", writes=["src/other.py"]).outcome().finish()
    files = {"ours.owp.tar": OpenJob().accepted().bundle(), "theirs.owp.tar": theirs.bundle()}
    page = "docs/arbitrator.md"
    alone, compared, held, read = run_page(page, prepared(tmp_path, page, files))
    assert "VERIFIED" in alone
    assert compared.startswith("FORK")
    assert "history-forked" in held
    assert "The contractor's recorder" in held
    assert "src/other.py" in read
    assert (tmp_path / "theirs/changed/candidate/src/app.py").read_bytes() == b"answer = 42\n"


def test_the_page_on_trust(tmp_path, authority):
    page = "docs/trust.md"
    prepared(tmp_path, page, {"job.owp.tar": OpenJob().accepted().bundle()})
    shutil.copy(authority.root, tmp_path / "tsa-root.pem")
    shutil.copy(authority.config, tmp_path)
    printed = run_page(page, tmp_path)
    assert "key-revoked" in printed[1]
    assert "Our timestamp authority" in printed[-1].partition("VERIFIED  stamped")[2]


def test_the_page_on_the_api(tmp_path):
    job, script = OpenJob().accepted(), "\n".join(blocks("docs/api.md", "python"))
    write_files(
        tmp_path,
        {
            "job.owp.tar": job.bundle(),
            "archive/1.owp.tar": job.bundle(),
            "archive/2.owp.tar": OpenJob().accepted().withdraw().bundle(),
            "maintainer.pub": job.keys["maintainer"].pem,
            "trust.toml": b'[[keys]]\nrole = "maintainer"\nkey = "maintainer.pub"\n',
        },
    )
    command = [sys.executable, "-c", script]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stdout == "VERIFIED\nVERIFIED archive/1.owp.tar\nREFUTED archive/2.owp.tar\n2\n"
