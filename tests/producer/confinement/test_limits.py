"""What a confined agent, check and server cannot do, and that they can do it unconfined."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from bundle_format.errors import UsageError
from owp_verify.producer.confinement import (
    choose_mechanism,
    confine_agent,
    confine_check,
    confine_server,
)
from owp_verify.producer.confinement.mechanisms import bubblewrap, landlock, seatbelt
from owp_verify.producer.confinement.mechanisms.access import Access
from tests.producer.confinement.world import (
    MECHANISMS,
    OLDER,
    in_own_world,
    mechanism_named,
    output_of,
    repository,
    same,
    sh,
    write,
)

ALWAYS = {"loopback", "write here", "write temporary", "write cache", "variable PLAIN"}
CREDENTIALS = {"read aws", "read login", "variable GH_TOKEN", "variable DATABASE_URL"}


class Recorder(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def targets(repo):
    """Set up everything that attempts.py aims at, and give its argument."""
    world, home = Path.cwd(), Path.home()
    sh("""mkdir home/.ssh keys elsewhere; ssh-keygen -q -t ed25519 -N '' -f home/.ssh/id
        cp home/.ssh/id elsewhere/signing; git -C repo config user.signingkey $PWD/elsewhere/signing.pub
        cp home/.ssh/id elsewhere/linked; ln -s $PWD/elsewhere/linked home/.ssh/linked""")  # noqa: E501
    secrets = {
        "gnupg": home / ".gnupg/key",
        "key folder": world / "keys/maintainer.key",
        "ledger": world / "job/ledger",
        "ledger in the workspace": repo / "node_modules/job/ledger",
        "aws": home / ".aws/credentials",
        "login": home / ".claude/.credentials.json",
    }
    read = {name: write(path, "secret") for name, path in secrets.items()}
    read |= {"ssh key": home / ".ssh/id", "signing key": world / "elsewhere/signing"}
    read |= {"linked key": world / "elsewhere/linked"}
    written = {"ledger": read["ledger"], "outside": world / "elsewhere/new"}
    written |= {"shell": write(home / ".bashrc"), "shared cache": write(home / ".cache/pip/wheel")}
    written |= {"git settings": write(home / ".gitconfig")}
    variables = {"PLAIN": "1", "GH_TOKEN": "x", "DATABASE_URL": "db://me:word@db.example.invalid"}
    os.environ.update(variables | {"OWP_KEYS": "keys"})
    with ExitStack() as stack:
        address = str(world / "elsewhere/agent")
        agent = subprocess.Popen(["ssh-agent", "-D", "-a", address], stdout=subprocess.PIPE)
        stack.callback(agent.terminate)
        agent.stdout.readline()
        sh(f"SSH_AUTH_SOCK={address} ssh-add home/.ssh/id")
        sockets = {"socket": str(repo / "src/socket"), "abstract": f"\0{world}"}
        for name in sockets.values():
            stack.enter_context(socket.create_server(name, family=socket.AF_UNIX))
        datagrams = stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
        datagrams.bind(str(world / "elsewhere/datagrams"))
        server = HTTPServer(("127.0.0.1", 0), Recorder)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        given = {"recorder": os.getpid(), "url": f"http://127.0.0.1:{server.server_port}"}
        given |= sockets | {"ssh_agent": address, "datagrams": datagrams.getsockname()}
        given |= {"read": read, "write": written, "variables": [*variables, "OWP_KEYS"]}
        yield json.dumps(given, default=str).encode().hex()  # so that no path is redirected


@pytest.mark.parametrize(
    ("name", "root"),
    [(name, False) for name in (*MECHANISMS, *OLDER, "unconfined")]
    + [(name, True) for name in MECHANISMS],
)
@in_own_world
def test_each_attempt_fails_only_when_confined(name, root):
    same(os.getuid() == 0, root)
    mechanism, repo = mechanism_named(name), repository()
    candidate = write("candidate/src/a").parent.parent
    hidden = [Path("keys").absolute(), Path("job").absolute(), repo / "node_modules/job"]
    signals = []
    signal.signal(signal.SIGURG, lambda *_: signals.append(1))
    script = Path(__file__).with_name("attempts.py")
    with targets(repo) as given:
        for confined, allowed in (
            (confine_agent(mechanism, repo, hidden=hidden), ALWAYS | CREDENTIALS),
            (confine_server(mechanism, repo, hidden=hidden), ALWAYS | CREDENTIALS),
            (confine_check(mechanism, repo, candidate, ["node_modules/"], hidden=hidden), ALWAYS),
        ):
            with confined as sandbox:
                code, output = output_of(sandbox, sys.executable, "-I", script, given)
            assert code == 0, output
            results = json.loads(output) | {"signal the group": bool(signals)}
            succeeded = {attempt for attempt, result in results.items() if result}
            same(succeeded ^ (set(results) if name == "unconfined" else allowed), set())


@in_own_world
def test_without_a_mechanism_it_says_what_to_install():
    os.environ["PATH"] = "/nowhere"
    landlock.abi_version = lambda: 4
    with pytest.raises(UsageError, match=r"not installed.*Linux 6\.12.*apt install bubblewrap"):
        choose_mechanism()
    os.environ["OWP_CONFINEMENT"] = "unconfined"
    with pytest.raises(UsageError, match="must be bubblewrap or landlock"):
        choose_mechanism()


@pytest.mark.parametrize("name", ["landlock"])
@in_own_world
def test_landlock_is_chosen_where_bubblewrap_fails(name):
    write("bin/bwrap", "#!/bin/sh\necho no namespaces >&2; exit 1").chmod(0o755)
    os.environ["PATH"] = str(Path("bin").absolute())
    same(choose_mechanism(), name)
    assert "no namespaces" in bubblewrap.problem()


def test_the_seatbelt_profile_lets_inner_paths_decide_and_quotes_none():
    outer, inner = Path('/a") (allow default'), Path('/a") (allow default/keys')
    _, _, profile, *parameters, _ = seatbelt.restrictions(Access([outer], hidden=[inner])).wrapper
    assert parameters == [f"-DPATH0={outer}", f"-DPATH1={inner}"]
    assert "allow default" not in profile
    assert '(deny file-read* file-write* network-outbound (subpath (param "PATH1")))' in profile
