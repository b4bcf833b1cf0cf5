"""Seatbelt, the sandbox of macOS. This profile has never been run on a Mac."""

from owp_verify.producer.confinement.mechanisms.access import Access, Restrictions

PROGRAM = "/usr/bin/sandbox-exec"

# The last rule that matches decides. Services that start programs, such as launchd, Launch
# Services and Apple events, are not listed and so stay denied.
_BASE = """\
(version 1)
(deny default)
(allow process-exec process-fork sysctl-read file-read* pseudo-tty ipc-posix-sem ipc-posix-shm)
(allow signal process-info* (target same-sandbox))
(allow user-preference-read system-socket)
(allow file-write-data file-ioctl
  (literal "/dev/null" "/dev/zero" "/dev/tty" "/dev/ptmx" "/dev/dtracehelper")
  (regex #"^/dev/(ttys|fd/)[0-9]+$"))
(deny file-ioctl (ioctl-command TIOCSTI))
(allow network-bind network-inbound (local ip "*:*"))
(allow network-outbound (remote ip "*:*") (literal "/private/var/run/mDNSResponder"))
(allow mach-lookup (global-name
  "com.apple.bsd.dirhelper"
  "com.apple.cfprefsd.agent"
  "com.apple.cfprefsd.daemon"
  "com.apple.FSEvents"
  "com.apple.logd"
  "com.apple.networkd"
  "com.apple.ocspd"
  "com.apple.system.notification_center"
  "com.apple.system.opendirectoryd.libinfo"
  "com.apple.system.opendirectoryd.membership"
  "com.apple.SystemConfiguration.configd"
  "com.apple.SystemConfiguration.DNSConfiguration"
  "com.apple.trustd.agent"))
"""
_KEYCHAIN = '(allow mach-lookup (global-name "com.apple.SecurityServer" "com.apple.securityd.xpc"))'
_WRITABLE = "allow file-read* file-write* network-bind network-inbound network-outbound"
_READ_ONLY = "deny file-write* network-outbound"
_HIDDEN = "deny file-read* file-write* network-outbound"


def restrictions(access: Access) -> Restrictions:
    """Enforce `access` with a profile. Paths are passed as parameters, so none needs quoting."""
    rules = [(path, _WRITABLE) for path in access.writable]
    rules += [(path, _READ_ONLY) for path in access.read_only]
    rules += [(path, _HIDDEN) for path in access.hidden]
    lines, parameters = [_BASE, _KEYCHAIN if access.keeps_login else ""], []
    for number, (path, rule) in enumerate(sorted(rules, key=lambda each: each[0])):
        lines.append(f'({rule} (subpath (param "PATH{number}")))')
        # Otherwise a writable folder could itself be replaced with a link.
        lines.append(f'(deny file-write-unlink (literal (param "PATH{number}")))')
        parameters.append(f"-DPATH{number}={path}")
    return Restrictions([PROGRAM, "-p", "\n".join(lines), *parameters, "--"])
