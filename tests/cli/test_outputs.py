"""No output is lost, half written, or found unwritable after a decision was signed."""

import os
import resource

import pytest
from typer.main import get_command

from bundle_format.errors import UsageError
from fixtures.builder.case import FIXTURES
from owp_verify.cli import verb_table, verify
from owp_verify.cli.commands import Group
from owp_verify.cli.hook_call import parse_plain_call
from owp_verify.producer import recording

ACCEPTED = FIXTURES / "open-accepted"
VERIFY = [ACCEPTED / "bundle.owp.tar", "--key", ACCEPTED / "maintainer.pub"]


def verb(name):
    group = get_command(verb_table.app)
    return group.resolve_command(group.make_context("owp-bundle", [name]), [name])[1]


def test_two_values_for_one_option_are_refused_by_every_command():
    commands = [get_command(verify.app)]
    for command in map(verb, verb_table.VERBS):
        commands += command.commands.values() if isinstance(command, Group) else [command]
    refused = 0
    for command in commands:
        for option in command.params:
            if option.param_type_name == "option" and not (option.multiple or option.is_flag):
                with pytest.raises(UsageError, match="more than once"):
                    command.make_context("x", [option.opts[0], "1", option.opts[-1], "2"])
                refused += 1
    assert refused > 100
    same_twice = verb("pack").make_context("pack", ["job", "-o", "a", "--output=a"])
    assert same_twice.params["output"] == "a"


def test_nothing_is_decided_if_the_bundle_cannot_be_written(tmp_path, run_bundle):
    (workspace := tmp_path / "workspace").mkdir()
    recording.make_keys(keys := tmp_path / "keys")
    draft = recording.draft_order(workspace, keys, "Nothing")
    with recording.start_job(draft, job := tmp_path / "job", keys):
        pass
    options = ["--job", job, "--keys", keys]
    assert run_bundle("close", "--anyway", *options).returncode == 0
    for words, output in [(["accept", "--anyway"], "absent/b.tar"), (["reject"], "b" * 300)]:
        done = run_bundle(*words, *options, "--reason", "Why", "-o", tmp_path / output)
        assert done.returncode == 2 and "cannot write" in done.stderr
    assert '"stage":"closed"' in run_bundle("status", "--json", "--job", job).stdout


def test_reports_that_do_not_fit_leave_every_file_as_it_was(tmp_path, run_verify):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    (text := tmp_path / "report.txt").write_text("earlier")
    targets = ["-o", text, "--also", f"html={tmp_path / 'report.html'}"]
    done = run_verify(*VERIFY, *targets, preexec_fn=limit_file_size)
    assert done.returncode == 2 and "report.html: File too large" in done.stderr
    assert os.listdir(tmp_path) == ["report.txt"] and text.read_text() == "earlier"


def test_report_keeps_a_link_and_a_private_mode_and_can_go_to_a_pipe(tmp_path, run_verify):
    (real := tmp_path / "real").touch(mode=0o600)
    (link := tmp_path / "link").symlink_to(real)
    done = run_verify(*VERIFY, "-o", link, "--also", "text=/dev/stdout")
    assert done.stdout.startswith("VERIFIED") and real.read_text() == done.stdout
    assert link.is_symlink() and real.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    "words",
    ["", "--job=a --keys b --grant g --deadline 2.5", "--path a:b=read --path=c:d=none --job -x"],
)
def test_hook_reads_its_options_as_typer_does(words, monkeypatch):
    monkeypatch.setenv("OWP_JOB", "job")
    monkeypatch.setenv("OWP_KEYS", "keys")
    typed = verb("hook").make_context("hook", words.split()).params
    plain = parse_plain_call(words.split())
    assert (plain.job, plain.keys, plain.grant, plain.path_rules, plain.deadline) == (
        *(typed["job"], typed["keys"], typed["grant"]),
        *(typed["path"] or [], typed["deadline"]),
    )
    for mistake in ["--help", "--deadline=0", "--deadline=nan", "--job=1 --job=2", "--grant"]:
        assert parse_plain_call([*words.split(), *mistake.split()]) is None


def test_hook_loads_no_typer_and_verifying_no_pydantic(run_bundle, run_verify):
    def packages(done):
        return {line.split("|")[-1].strip().split(".")[0] for line in done.stderr.splitlines()}

    env = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    hook = packages(run_bundle("hook", "--job=absent", "--keys=absent", stdin=b"{}", env=env))
    assert "owp_verify" in hook and hook.isdisjoint(["typer", "rich"])
    verifying = packages(run_verify(*VERIFY, "--format", "json", env=env))
    assert "typer" in verifying and verifying.isdisjoint(["pydantic", "rich"])
