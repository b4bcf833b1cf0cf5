"""A script that runs one command, and makes sure that none of its processes is left behind.

It stays outside the confinement, with only the standard library. It ends the processes when the
command exits, on SIGTERM, and when its lifeline closes. The lifeline is a pipe from the caller,
so it closes even if the caller is killed.

Arguments: the lifeline's descriptor, the descriptors to pass on (with commas), `shared` or
`detached` for the terminal, and the command.
"""

import ctypes
import os
import select
import signal
import subprocess
import sys
from contextlib import suppress

_SET_CHILD_SUBREAPER = 36  # from linux/prctl.h: orphans become our children


def _children() -> list[int]:
    found = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError), open(f"/proc/{name}/stat", "rb") as file:
            if file.read().rpartition(b")")[2].split()[1:2] == [b"%d" % os.getpid()]:
                found.append(int(name))
    return found


def _end_descendants() -> None:
    """Kill our children until none is left. Each one's children pass to us when it dies."""
    with suppress(ChildProcessError):
        while True:
            os.waitpid(-1, os.WNOHANG)
            children = _children()
            for child in children:
                os.kill(child, signal.SIGKILL)
            for child in children:
                os.waitpid(child, 0)


def _wait(command: int, lifeline: int, signals: int) -> int | None:
    """Return the command's exit code, or None if it has to be stopped."""
    while lifeline not in select.select([lifeline, signals], [], [])[0]:
        if signal.SIGTERM in os.read(signals, 4096):
            break
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == command:
                code = os.waitstatus_to_exitcode(ended[1])
                return code if code >= 0 else 128 - code
    return None


def _main() -> None:
    lifeline, descriptors, terminal, *command = sys.argv[1:]
    passed = [int(each) for each in descriptors.split(",")]
    lifeline_copy = os.dup(int(lifeline))  # select() cannot take a high descriptor
    signals, wakeup = os.pipe()
    os.set_blocking(wakeup, False)
    signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    # The wrapper inherits this, so that Ctrl-C reaches only the command.
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, ctypes.c_ulong(1), 0, 0, 0)
    child = subprocess.Popen(command, pass_fds=passed, start_new_session=terminal == "detached")
    os.setsid()  # to outlive a signal to the caller's whole process group
    for descriptor in passed:
        os.close(descriptor)
    code = _wait(child.pid, lifeline_copy, signals)
    if sys.platform == "linux":
        _end_descendants()
    elif code is None or terminal == "detached":
        with suppress(ProcessLookupError, PermissionError):
            (os.killpg if terminal == "detached" else os.kill)(child.pid, signal.SIGKILL)
    os._exit(128 + signal.SIGKILL if code is None else code)


if __name__ == "__main__":
    _main()
