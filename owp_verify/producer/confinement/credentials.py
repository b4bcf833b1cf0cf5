"""Where the user's keys and other credentials are: in files, and in environment variables."""

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from owp_verify.git.throwaway import Setting

_KEY_FOLDERS = (".ssh", ".gnupg")
_SYSTEM_KEYS = ("/etc/ssl/private",)
_CREDENTIALS = """
    .aws .azure .boto .cargo/credentials .cargo/credentials.toml .claude .claude.json .codex
    .config/doctl .config/gcloud .config/gh .config/git/credentials .config/github-copilot
    .config/glab-cli .config/hub .config/op .config/pypoetry/auth.toml .config/rclone .config/sops
    .config/containers/auth.json .config/chromium .config/google-chrome .mozilla
    .cache/huggingface/token .cache/huggingface/stored_tokens .docker .gem/credentials .gemini
    .git-credentials .gradle/gradle.properties .kube .local/share/keyrings
    .local/share/uv/credentials .m2/settings.xml .my.cnf .netrc .npmrc .oci .password-store .pgpass
    .pypirc .s3cfg .terraform.d .terraformrc .vault-token .yarnrc.yml
    .bash_history .zsh_history Library/Keychains
""".split()  # noqa: SIM905
# Variables that move one of those files elsewhere.
_CREDENTIAL_PLACES = """
    AWS_CONFIG_FILE AWS_SHARED_CREDENTIALS_FILE AWS_WEB_IDENTITY_TOKEN_FILE AZURE_CONFIG_DIR
    CLAUDE_CONFIG_DIR CLOUDSDK_CONFIG CODEX_HOME DOCKER_CONFIG GH_CONFIG_DIR
    GOOGLE_APPLICATION_CREDENTIALS KUBECONFIG NETRC NPM_CONFIG_USERCONFIG PGPASSFILE
""".split()  # noqa: SIM905
_IDENTITY_FILE = re.compile(r'^\s*IdentityFile[\s=]+"?([^"\n]+?)"?\s*$', re.I | re.M)

_NEVER_PASSED = re.compile(
    r"OWP_.*|SSH_AUTH_SOCK|SSH_AGENT_PID|GPG_AGENT_INFO|GNUPGHOME|DBUS_.*|TMUX.*|DISPLAY"
    r"|GIT_(DIR|COMMON_DIR|WORK_TREE|INDEX_FILE|OBJECT_DIRECTORY)"
)
_SECRET_NAME = re.compile(
    r"(TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL|APIKEY)S?(_|$)"
    r"|(^|_)(KEYS?|PASS|PAT|AUTH|JWT|DSN|COOKIE|WEBHOOK)(_|$)|_PWD$|^GIT_",
    re.I,
)
# A password for a server on this machine is for a test's own database.
_PASSWORD_IN_URL = re.compile(r"://[^/@\s]*:[^/@\s]+@(?!(localhost|127\.0\.0\.1)([:/]|$))")


def sessions_folder() -> Path:
    """Return the folder that holds the state of the user's confined agents."""
    base = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state"
    return Path(base, "owp-verify/agents").resolve()


def key_paths(workspace: Path, settings: Iterable[Setting], named: Iterable[Path]) -> list[Path]:
    """Return the paths that no confined program may read: the user's private keys, and `named`."""
    folders = [Path.home() / name for name in _KEY_FOLDERS]
    folders += [Path(place) for place in [os.environ.get("GNUPGHOME")] if place]
    keys = [each.value for each in settings if each.name == "user.signingkey"]
    with suppress(OSError):
        keys += _IDENTITY_FILE.findall((folders[0] / "config").read_text(errors="replace"))
    files = [workspace / os.path.expanduser(key.removesuffix(".pub")) for key in keys]
    found = [*folders, *filter(os.path.isfile, files), *map(Path, _SYSTEM_KEYS), *named]
    for folder in (*folders, *named):  # a key may be a link to a file that is kept elsewhere
        with suppress(OSError):
            found += [each for each in folder.iterdir() if each.is_symlink() and each.is_file()]
    return _resolved(found)


def credential_paths() -> list[Path]:
    """Return the paths that a check may not read either: logins and tokens of common tools."""
    found = [Path.home() / name for name in _CREDENTIALS]
    if config := os.environ.get("XDG_CONFIG_HOME"):
        inside = [name for name in _CREDENTIALS if name.startswith(".config/")]
        found += [Path(config, name.removeprefix(".config/")) for name in inside]
    for name in _CREDENTIAL_PLACES:
        found += map(Path, filter(None, os.environ.get(name, "").split(os.pathsep)))
    return _resolved([*found, sessions_folder(), Path("/run/secrets")])


def without_keys(environment: Mapping[str, str]) -> dict[str, str]:
    """Remove private keys, and the addresses of services that are out of reach anyway."""
    return {
        name: value
        for name, value in environment.items()
        if not _NEVER_PASSED.fullmatch(name) and "PRIVATE KEY" not in value
    }


def without_secrets(environment: Mapping[str, str]) -> dict[str, str]:
    """Remove keys, and also each variable whose name or value shows that it is a secret."""
    return {
        name: value
        for name, value in without_keys(environment).items()
        if not (_SECRET_NAME.search(name) or _PASSWORD_IN_URL.search(value))
        and name not in _CREDENTIAL_PLACES
    }


def _resolved(paths: Iterable[Path]) -> list[Path]:
    return sorted({Path(os.path.realpath(path)) for path in paths} - {Path(os.devnull)})
