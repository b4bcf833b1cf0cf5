"""The options of the verbs that write a file."""

from owp_verify.cli.program import flag, repeated

force_option = flag("--force", help="Replace the file if it exists.")
allow_secret_option = repeated(
    "--allow-secret", metavar="PART[:LINE]", help="Let a false alarm of the secret scan through."
)
