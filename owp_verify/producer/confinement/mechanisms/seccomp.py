"""A system call filter, compiled by libseccomp, for what bubblewrap and Landlock leave open."""

import ctypes
import errno
import socket
from functools import cache
from tempfile import TemporaryFile
lazy import termios

from bundle_format.errors import UsageError

# From seccomp.h.
_ALLOW, _REFUSE = 0x7FFF0000, 0x00050000 | errno.EPERM
_NOT_EQUAL, _MASKED_EQUAL = 1, 7
_INT_BITS = 0xFFFFFFFF  # the kernel ignores the upper half of an int argument, so we must too
_SOCKET_TYPE_BITS = 0xF


class _Condition(ctypes.Structure):
    _fields_ = (
        ("argument", ctypes.c_uint),
        ("operator", ctypes.c_int),
        ("first", ctypes.c_uint64),
        ("second", ctypes.c_uint64),
    )


@cache
def compile_filter(*, unix_sockets: bool, group_signals: bool) -> bytes:
    """Return the filter as a BPF program. Each argument says whether that feature stays allowed."""
    refused: list[tuple[str, list[_Condition]]] = [
        # Typing into the terminal, where the user's shell would read it later.
        ("ioctl", [_equals(1, termios.TIOCSTI)]),
        ("ioctl", [_equals(1, termios.TIOCLINUX)]),
        # Setting another process's limits, which can kill it.
        ("prlimit64", [_Condition(0, _NOT_EQUAL, 0), _Condition(2, _NOT_EQUAL, 0)]),
        # The kernel's own store of keys.
        *((name, []) for name in ("add_key", "keyctl", "request_key")),
    ]
    if not unix_sockets:
        refused += [("socket", [_equals(0, socket.AF_UNIX)]), ("io_uring_setup", [])]
        # Unlike a stream pair, a datagram pair can send to any address.
        for kind in (socket.SOCK_DGRAM, socket.SOCK_RAW):
            refused.append(("socketpair", [_equals(1, kind, _SOCKET_TYPE_BITS)]))
    if not group_signals:
        refused.append(("kill", [_equals(0, 0)]))
    return _compile(refused)


def _equals(argument: int, value: int, mask: int = _INT_BITS) -> _Condition:
    return _Condition(argument, _MASKED_EQUAL, mask, value)


def _compile(refused: list[tuple[str, list[_Condition]]]) -> bytes:
    try:
        library = ctypes.CDLL("libseccomp.so.2")
    except OSError:
        raise UsageError("confinement needs libseccomp; install libseccomp2") from None
    library.seccomp_init.restype = ctypes.c_void_p
    context = ctypes.c_void_p(library.seccomp_init(_ALLOW))
    try:
        for name, conditions in refused:
            number = library.seccomp_syscall_resolve_name(name.encode())
            array = (_Condition * len(conditions))(*conditions)
            if library.seccomp_rule_add_array(context, _REFUSE, number, len(array), array):
                raise UsageError(f"libseccomp cannot filter {name}; install a newer libseccomp")
        with TemporaryFile() as file:
            if library.seccomp_export_bpf(context, file.fileno()):
                raise UsageError("libseccomp could not compile the system call filter")
            file.seek(0)
            return file.read()
    finally:
        library.seccomp_release(context)
