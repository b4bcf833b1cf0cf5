"""A script that puts the last restrictions on its own process, and then becomes the command.

It runs inside the mechanism's wrapper, with only the standard library. Its one argument is the
descriptor of a file that holds its instructions.
"""

import ctypes
import marshal
import os
import signal
import struct
import sys

# From linux/prctl.h, linux/seccomp.h, linux/capability.h and asm-generic/unistd.h.
_SET_SECCOMP, _SET_NO_NEW_PRIVS, _FILTER_MODE = 22, 38, 2
_CAPABILITY_VERSION, _CAP_DAC_OVERRIDE = 0x20080522, 1 << 1
_LANDLOCK_RESTRICT_SELF = 446
_INSTRUCTION_BYTES = 8


def _call(function: str, *arguments: int | bytes) -> None:
    words = [ctypes.c_ulong(each) if isinstance(each, int) else each for each in arguments]
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*words):
        sys.exit(f"{function} failed: {os.strerror(ctypes.get_errno())}")


def _restrict(ruleset: int | None, syscall_filter: bytes) -> None:
    _call("prctl", _SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    # Root keeps its access to other users' files, which the mechanism limits, and nothing else.
    header, held = struct.pack("Ii", _CAPABILITY_VERSION, 0), ctypes.create_string_buffer(24)
    _call("capget", header, ctypes.addressof(held))
    kept = struct.unpack_from("I", held)[0] & _CAP_DAC_OVERRIDE
    _call("capset", header, struct.pack("6I", kept, kept, 0, 0, 0, 0))
    if ruleset is not None:
        _call("syscall", _LANDLOCK_RESTRICT_SELF, ruleset, 0)
    code = ctypes.create_string_buffer(syscall_filter)
    program = struct.pack("HP", len(syscall_filter) // _INSTRUCTION_BYTES, ctypes.addressof(code))
    _call("prctl", _SET_SECCOMP, _FILTER_MODE, program, 0, 0)


def _main() -> None:
    with open(int(sys.argv[1]), "rb") as file:
        command, folder, environment, ruleset, syscall_filter, ready, unused = marshal.load(file)
    if syscall_filter:
        _restrict(ruleset, syscall_filter)
    os.chdir(folder)
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP, signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.write(ready, b"!")
    for descriptor in (ready, *unused):
        os.close(descriptor)
    try:
        os.execvpe(command[0], command, environment)
    except OSError as error:
        print(f"{command[0]} could not start: {error.strerror}", file=sys.stderr)
        sys.exit(127 if isinstance(error, FileNotFoundError) else 126)  # as a shell does


if __name__ == "__main__":
    _main()
