"""A call that needs approval gets it from the person, and never from the agent."""

import shlex

from tests.producer.rounds.jobs import codes, report_of
from tests.support.agent_clients.harness import RealClient, needs_clients
from tests.support.agent_clients.script import Shell, Write
from tests.support.team import Team

WAIT = "for _ in $(seq 600); do test -e {0} && break; sleep .2; done".format


@needs_clients
def test_the_person_approves_from_another_terminal(tmp_path):
    alice = Team(tmp_path).alice
    alice.write({".git/info/exclude": "asked\napproved\n"})
    client = RealClient("claude", alice.home.parent)
    assert "no `owp-bundle run` is working on main" in alice.owp("approve", 3, code=2).stderr
    script = [
        Write("src/new", "approved text"),
        Shell("owp-bundle approve 3 --yes"),
        Write("src/new", "approved text"),
        Shell(f"test -e src/new || touch asked; {WAIT('approved')}"),
        Write("src/new", "other text"),
        Write("src/new", "approved text"),
    ]
    run = shlex.join(["owp-bundle", "run", "Fix", "--approve", "Write", "--", *client.command()])
    person = f"({WAIT('asked')}; owp-bundle approve 3 --yes; touch approved) &"
    done = client.run(script, alice.clone, ["sh", "-c", f"{person} {run}"])
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.told_model("owp-bundle approve 3") and "approved text" in done.stderr
    assert alice.git("show", "HEAD:src/new") == "approved text"
    report = report_of(alice)
    assert (codes(report), report.rounds[0].denied) == (["not-accepted"], 3)
