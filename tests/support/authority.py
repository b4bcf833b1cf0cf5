"""A real RFC 3161 authority: `openssl ts`, with a root of its own."""

import subprocess

_CONFIG = """
[req]
distinguished_name = name
[name]
[root]
basicConstraints = critical, CA:TRUE
keyUsage = critical, keyCertSign
[signer]
extendedKeyUsage = critical, timeStamping
[tsa]
default_tsa = stamps
[stamps]
serial = {folder}/serial
signer_cert = {folder}/signer.pem
signer_key = {folder}/signer.key
signer_digest = sha256
default_policy = 1.2.3.4.1
digests = sha256, sha512
{settings}
"""


def openssl(*arguments, folder=None, stdin=None):
    command = ["openssl", *map(str, arguments)]
    return subprocess.run(command, cwd=folder, input=stdin, capture_output=True, check=True).stdout


class Authority:
    def __init__(self, folder, settings=""):
        self.config, self.root = folder / "tsa.cnf", folder / "root.pem"
        self.config.write_text(_CONFIG.format(folder=folder, settings=settings))
        (folder / "serial").write_text("01\n")
        for name, issuer in (("root", []), ("signer", ["-CA", "root.pem", "-CAkey", "root.key"])):
            openssl(
                *("req", "-x509", "-config", self.config, "-extensions", name, "-nodes", *issuer),
                *("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-days", 2),
                *("-subj", f"/CN=Test {name}", "-keyout", f"{name}.key", "-out", f"{name}.pem"),
                folder=folder,
            )

    def answer(self, request):
        return openssl(
            "ts", "-reply", "-config", self.config, "-queryfile", "/dev/stdin", stdin=request
        )

    def stamp(self, digest, algorithm="sha256"):
        digest = digest.removeprefix("sha256:")
        return self.answer(openssl("ts", "-query", "-cert", f"-{algorithm}", "-digest", digest))

    @property
    def entry(self):
        """For a trust file."""
        return f'[[authorities]]\nname = "Test TSA"\nroot = "{self.root}"\n'
