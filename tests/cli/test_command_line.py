"""What both commands do whatever the verb: loading, ending, and completing."""

import os
import pty
import re
import shutil
import signal
import subprocess
import sys
import termios
from contextlib import suppress
from itertools import count
from pathlib import Path

import pytest
from typer.testing import CliRunner

from fixtures.builder import shapes, stories
from fixtures.builder.case import FIXTURES
from fixtures.builder.job import Job
from fixtures.builder.open_job import OpenJob
from owp_verify import __version__
from owp_verify.cli.verb_table import PANELS, VERBS, app

PROGRAMS = Path(sys.executable).parent
ACCEPTED = FIXTURES / "open-accepted"
VERIFY = [PROGRAMS / "owp-verify", "bundle.owp.tar", "--key", "maintainer.pub"]
SHOW = [PROGRAMS / "owp-bundle", "show", "bundle.owp.tar"]
HOOK = [PROGRAMS / "owp-bundle", "hook", "--job", "absent", "--keys", "absent"]
BUFFERED = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
ON_PATH = os.environ | {"PATH": f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}"}


def run_after(code, *arguments, entry="bundle"):
    script = f"import sys\n{code}\nfrom owp_verify.cli.{entry} import main\nmain()"
    command = [sys.executable, "-c", script, *arguments]
    return subprocess.run(command, input="{}", capture_output=True, text=True)


def test_without_a_verb_each_is_listed_with_a_whole_summary(run_bundle):
    done = run_bundle()
    assert done.returncode == 2
    for panel, verbs in PANELS.items():
        lines = done.stderr.split(f"\n{panel}:\n")[1].split("\n\n")[0].splitlines()
        assert [line.split(maxsplit=1) for line in lines] == [[v.name, v.summary] for v in verbs]


@pytest.mark.parametrize("verb", VERBS)
def test_each_listed_verb_exists(verb):
    done = CliRunner().invoke(app, [verb, "--help"], prog_name="owp-bundle")
    assert done.exit_code == 0 and done.stdout.startswith(f"Usage: owp-bundle {verb} [OPTIONS]")


@pytest.mark.parametrize(("arguments", "modules"), [("--help", []), ("hook --help", ["hook"])])
def test_only_the_verb_in_hand_is_imported(arguments, modules):
    report = "import atexit; atexit.register(lambda: print(*sys.modules, file=sys.stderr))"
    loaded = run_after(report, *arguments.split()).stderr
    assert "typer" in loaded.split() and re.findall(r"cli\.verbs\.(\w+)", loaded) == modules


@pytest.mark.parametrize("module", ["owp_verify.cli.program", "owp_verify.cli.hook_call"])
def test_hook_blocks_after_an_import_error(module):
    done = run_after(f"sys.modules[{module!r}] = None", *HOOK[1:])
    assert done.returncode == 2 and done.stderr.startswith("owp-bundle hook failed: ModuleNot")


@pytest.mark.parametrize(
    ("command", "stream", "code"),
    [
        (VERIFY, "stdout", 1),
        ([*VERIFY, "--format", "json"], "stdout", 1),
        (SHOW, "stdout", 1),
        (HOOK, "stderr", 2),
    ],
)
def test_closed_pipe_gives_no_verdict(command, stream, code):
    unread, pipe = os.pipe()
    os.close(unread)
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, stream: pipe}
    done = subprocess.run(command, cwd=ACCEPTED, env=BUFFERED, input=b"{}", **streams)
    os.close(pipe)
    assert done.returncode == code and not done.stdout and not done.stderr


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_report_that_cannot_be_written_gives_no_verdict():
    with open("/dev/full", "w") as full:
        streams = {"stdout": full, "stderr": subprocess.PIPE}
        done = subprocess.run(VERIFY, cwd=ACCEPTED, env=BUFFERED, text=True, **streams)
    assert (done.returncode, done.stderr) == (2, "owp-verify: error: No space left on device\n")


def test_verdict_needs_no_open_stream():
    command = ["sh", "-c", '"$@" <&- >&- 2>&-', "sh", *VERIFY]
    assert subprocess.run(command, cwd=ACCEPTED).returncode == 0


@pytest.mark.parametrize("command", ["owp-verify", "owp-verify --format json", "owp-bundle show"])
def test_interrupt_gives_130(command, tmp_path):
    os.mkfifo(slow := tmp_path / "slow")
    name, *more = command.split()
    with (
        subprocess.Popen([PROGRAMS / name, *more, slow], stderr=subprocess.PIPE) as process,
        slow.open("wb"),  # returns once the command has opened it
    ):
        process.send_signal(signal.SIGINT)
        assert (process.wait(30), process.stderr.read().strip()) == (130, b"")


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere the workers are threads")
def test_long_history_is_checked_by_forked_workers_in_each_format(tmp_path):
    job = OpenJob(quotas=[]).start()
    for number in range(1100):
        job.call("Edit", writes=[f"src/{number}.py"])
    (path := tmp_path / "job.owp.tar").write_bytes(job.check().close().decide("accepted").bundle())
    watch = "sys.addaudithook(lambda event, _: event == 'os.fork' and sys.stderr.write('fork '))"
    for form in ("json", "text", "html", "in-toto"):
        options = ["--key", job.keys["maintainer"].id, "--jobs", "2", "--format", form]
        done = run_after(watch, path, *options, entry="verify")
        assert (done.returncode, done.stderr) == (0, "fork fork "), form


def test_key_may_begin_with_a_dash(run_verify, tmp_path):
    jobs = (Job(seed=f"dash {number} ") for number in count())
    job = next(job for job in jobs if job.keys["maintainer"].text.startswith("-"))
    (path := tmp_path / "job.owp.tar").write_bytes(shapes.bundle(stories.twelve_receipts(job)))
    assert run_verify(path, "--key", job.keys["maintainer"].text).returncode == 0


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
@pytest.mark.parametrize("program", ["owp-verify", "owp-bundle"])
def test_completion_script_is_for_the_named_shell_or_the_users_own(program, shell):
    def script(own, *named):
        command = [PROGRAMS / program, "--show-completion", *named]
        return subprocess.check_output(command, env=os.environ | {"SHELL": own}, text=True)

    assert f"=complete_{shell}" in (named := script("/bin/tcsh", shell))
    assert script(f"/usr/bin/{shell}") == named


@pytest.mark.parametrize(
    "typed", ["owp-verify jo", "owp-verify x --trust jo", "owp-bundle timestamp request jo"]
)
def test_shell_is_asked_to_complete_a_path(typed):
    program, *words = typed.split()
    variable = f"_{program}_COMPLETE".upper().replace("-", "_")
    asked = {variable: "complete_bash", "COMP_WORDS": typed, "COMP_CWORD": str(len(words))}
    # With nothing offered, `complete -o default` makes bash complete a path.
    assert subprocess.check_output([program], env=ON_PATH | asked).strip() == b""


@pytest.mark.skipif(not shutil.which("fish"), reason="needs fish")
@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("owp-verify bund", "bundle.owp.tar"),
        ("owp-verify x --format sa", "sarif"),
        ("owp-bundle atte", "attest"),
    ],
)
def test_fish_completes(typed, offered):
    script = f"{typed.split()[0]} --show-completion fish | source; complete -C '{typed}'"
    command = ["fish", "--no-config", "-c", script]
    shown = subprocess.check_output(command, cwd=ACCEPTED, env=ON_PATH, text=True)
    assert [line.split("\t")[0] for line in shown.splitlines()] == [offered]


def on_terminal(command):
    """Run a command on a terminal of 80 columns, and return what it shows."""
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    streams = {"stdin": terminal, "stdout": terminal, "stderr": terminal}
    env = {name: value for name, value in os.environ.items() if name != "COLUMNS"}
    with subprocess.Popen(command, cwd=ACCEPTED, env=env, **streams) as process:
        os.close(terminal)
        shown = b""
        with suppress(OSError), open(screen, "rb", buffering=0) as file:
            while chunk := file.read(4096):
                shown += chunk
    assert process.returncode == 0, shown
    return re.sub(r"\x1b\[[\d;]*m", "", shown.decode())


def test_help_is_drawn_in_panels_on_a_terminal():
    shown = on_terminal([PROGRAMS / "owp-bundle", "--help"])
    assert [title for title in re.findall("╭─ (.*?) ─", shown) if title != "Options"] == [*PANELS]
    assert "[ROLE=]KEY" in on_terminal([PROGRAMS / "owp-verify", "--help"])


def test_rows_are_wrapped_on_a_terminal_and_their_text_is_not_markup():
    rows = [("Label", "[bold]word " * 12)]
    script = f"from owp_verify.cli.printing import print_rows; print_rows({rows}, 8)"
    first, second = on_terminal([sys.executable, "-c", script]).splitlines()
    assert first.startswith("Label   [bold]word") and second.startswith(" " * 8 + "[bold]word")


def test_text_is_wrapped_to_a_narrow_terminal():
    shown = on_terminal(VERIFY)
    widths = [len(line) for line in shown.splitlines() if "sha256:" not in line]
    assert 70 < max(widths) <= 80


def test_owp_bundle_tells_its_version_and_where_verifying_is(run_bundle):
    assert run_bundle("--version").stdout == f"owp-bundle {__version__}\n"
    done = run_bundle("verify", "job.owp.tar")
    assert done.returncode == 2 and "owp-verify" in done.stderr


@pytest.mark.parametrize(("scheme", "extra"), [("postgresql", "postgresql"), ("sqlite", "sql")])
def test_a_database_without_sqlalchemy_names_the_one_extra_to_install(tmp_path, scheme, extra):
    words = ["pack", f"{scheme}:///absent", "--query", "SELECT 1", "-o", tmp_path / "out"]
    done = run_after("sys.modules['sqlalchemy'] = None", *words)
    assert done.returncode == 2 and f"'owp-verify[{extra}]'" in done.stderr
