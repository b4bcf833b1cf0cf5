"""Runs the `sh` blocks of a page of the manual, as a reader would type them."""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.support.paths import ROOT


def blocks(page, language):
    text = (ROOT / page).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)


def run_page(page, folder, env=None):
    """Run all blocks in one shell, and return what each printed.

    Every command has to exit with 0, unless its last line ends in a comment such as `# exits 4`.
    """
    scripts = [_checked(block) for block in blocks(page, "sh")]
    assert scripts, f"{page} has no commands"
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", "printf '\\0'\n".join(scripts)],
        cwd=folder,
        env={**os.environ, "PATH": path, **(env or {})},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done.stdout.split("\0")


def _checked(block):
    expected = r' && status=0 || status=$?; [ $status = \1 ] || { echo "exit $status"; exit 1; }'
    return re.sub(r" +# exits (\d+)$", expected, block, flags=re.MULTILINE)
