"""Verify under an audit hook: `audited.py command ARGUMENTS` or `audited.py api INPUT OPTIONS`.

The hook also holds in forked copies. It writes a line for each effect to standard error.
"""

import json
import os
import sys

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND
_EFFECTS = (
    *("socket.", "subprocess.", "os.exec", "os.posix_spawn", "os.spawn", "os.system", "pty."),
    *("shutil.", "tempfile.", "os.mkdir", "os.remove", "os.rmdir", "os.rename", "os.link"),
    *("os.symlink", "os.truncate", "os.chmod", "os.chown", "os.utime", "os.setxattr"),
)


def has_effect(event, arguments):
    if event == "open":
        path, _, flags = arguments
        return not isinstance(path, int) and flags & _WRITING
    if event == "sqlite3.connect":  # SQLite opens its files unseen
        return arguments[0] != ":memory:" and not str(arguments[0]).endswith("?immutable=1")
    return event.startswith(_EFFECTS)


def hook(event, arguments):
    if event == "os.fork":
        os.write(2, b"forked\n")
    elif has_effect(event, arguments):
        os.write(2, f"effect: {event} {arguments}\n".encode())


if __name__ == "__main__":
    sys.addaudithook(hook)
    if sys.argv.pop(1) == "command":
        from owp_verify.cli.verify import main

        main()
    else:
        import owp_verify

        sys.exit(owp_verify.verify(sys.argv[1], **json.loads(sys.argv[2])).verdict.exit_code)
