"""A bare clone of our own on a CI runner.

The job's checkout may be shallow, partial, owned by another user, without credentials, or absent.
So the gate reads none of its objects, and fetches what it needs.
"""

import os
from base64 import b64encode
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

from bundle_format.errors import UsageError
from owp_verify.git.clone import Clone, git_in
from owp_verify.git.remote import NAME


@contextmanager
def open_runner_clone(
    workspace: Path, server: str, repository: str, token: str, commit: str
) -> Iterator[Clone]:
    """Make an empty clone of `repository` on `server`. `commit` is any id from it.

    Its root is `workspace`, where the job's bundle and report files lie. A checkout there that
    came from another host, such as a mirror, keeps its own address.
    """
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="owp-gate-")))
        object_format = "sha256" if len(commit) == 64 else "sha1"
        git_in(
            folder, "init", "--quiet", "--bare", "--template=", f"--object-format={object_format}"
        )
        config = ("config", "--file", os.fspath(workspace / ".git/config"))
        url = os.fsdecode(git_in(folder, *config, "--get", f"remote.{NAME}.url", no=1)).strip()
        if server and repository and (not url or (urlsplit(server).hostname or server) in url):
            url = f"{server}/{repository}"
        if not url:
            raise UsageError("neither GITHUB_REPOSITORY nor a checkout names the repository")
        git_in(folder, "remote", "add", "--", NAME, url)
        if server and token:
            # The file is private and temporary. Other users can read a command's arguments.
            login = b64encode(f"x-access-token:{token}".encode()).decode()
            with (folder / "config").open("a", encoding="utf-8") as file:
                file.write(f'[http "{server}/"]\nextraHeader = Authorization: Basic {login}\n')
        clone = Clone(folder, stack)
        clone.root = workspace.resolve()
        yield clone
