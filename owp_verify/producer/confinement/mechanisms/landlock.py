"""Landlock, the Linux kernel's sandbox for unprivileged programs.

It needs no namespace, so it works in containers. It can only allow whole folders, so a path is
hidden by allowing everything around it.
"""

import os
from contextlib import suppress
from pathlib import Path

lazy import landlockpy
lazy from landlockpy import AccessFS, AccessNet, Ruleset, Scope

from owp_verify.producer.confinement.mechanisms.access import Access, Restrictions, all_except
from owp_verify.producer.confinement.mechanisms.seccomp import compile_filter

SCOPES_ABI = 6  # from here on Landlock stops signals and abstract sockets (Linux 6.12)
SOCKETS_ABI = 9  # from here on it stops connections to a Unix socket by its path
_DEVICES = ("null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts", "shm")


def abi_version() -> int:
    """Return the version of the kernel's Landlock interface, or 0 if it has none."""
    return landlockpy.abi_version() if landlockpy.supported() else 0


def restrictions(access: Access) -> Restrictions:
    """Enforce all of `access` with Landlock."""
    abi = abi_version()
    handled = landlockpy.fs_for_abi(min(abi, SOCKETS_ABI))
    read = AccessFS.READ_FILE | AccessFS.EXECUTE
    write = handled & ~(AccessFS.RESOLVE_UNIX | AccessFS.MAKE_CHAR | AccessFS.MAKE_BLOCK)
    devices = [Path("/dev", name) for name in _DEVICES]
    with _ruleset(handled) as ruleset:
        ruleset.allow_path("/", AccessFS.READ_DIR)
        # Root could read any file from the disk's device.
        for path in all_except(Path("/"), [*access.hidden, Path("/dev")]):
            _allow(ruleset, path, read)
        for path in access.read_only:
            for part in all_except(path, access.hidden):
                _allow(ruleset, part, read)
        for path in (*access.writable, *devices):
            for part in all_except(path, [*access.hidden, *access.read_only]):
                _allow(ruleset, part, write)
        # Scripts open /dev/stdout and /dev/stderr again, which Landlock sees as opening the log.
        for output in filter(os.path.isfile, (f"/proc/self/fd/{n}" for n in access.outputs)):
            ruleset.allow_path(output, AccessFS.WRITE_FILE | AccessFS.TRUNCATE)
        syscall_filter = compile_filter(unix_sockets=abi >= SOCKETS_ABI, group_signals=True)
        return Restrictions([], os.dup(ruleset.fileno()), syscall_filter)


def isolation_only(access: Access) -> Restrictions:
    """Stop only signals and Unix sockets that lead outside, for use within bubblewrap.

    A read-only mount does not stop a connection to a socket. Landlock can, and still lets the
    program use sockets of its own, but it then forbids mounts. Where it cannot be used, the
    filter refuses all Unix sockets.
    """
    abi = abi_version()
    stops_sockets = abi >= SOCKETS_ABI and not access.nests_sandbox
    # A process group reaches across PID namespaces, and a shared one includes the recorder.
    group_signals = abi >= SCOPES_ABI or not access.shares_terminal
    syscall_filter = compile_filter(unix_sockets=stops_sockets, group_signals=group_signals)
    if abi < SCOPES_ABI:
        return Restrictions([], None, syscall_filter)
    handled = AccessFS.RESOLVE_UNIX | AccessFS.REFER if stops_sockets else AccessFS.NONE
    with _ruleset(handled) as ruleset:
        ruleset.allow_path("/", AccessFS.REFER)  # or no file could move to another folder
        return Restrictions([], os.dup(ruleset.fileno()), syscall_filter)


def _ruleset(handled: AccessFS) -> Ruleset:
    scopes = Scope.SIGNAL | Scope.ABSTRACT_UNIX_SOCKET
    return Ruleset(handled_fs=handled, handled_net=AccessNet.NONE, scoped=scopes, best_effort=False)


def _allow(ruleset: Ruleset, path: Path, rights: AccessFS) -> None:
    if os.path.islink(path):  # the rule would apply to the link's target, which may be hidden
        return
    if not os.path.isdir(path):
        file_rights = AccessFS.READ_FILE | AccessFS.WRITE_FILE | AccessFS.TRUNCATE
        rights &= file_rights | AccessFS.EXECUTE | AccessFS.IOCTL_DEV
    with suppress(FileNotFoundError, PermissionError):
        ruleset.allow_path(path, rights)
