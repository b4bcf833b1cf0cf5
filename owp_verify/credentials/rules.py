"""What a credential looks like, as RE2 patterns over bytes.

The vendors' token formats follow the default rules of gitleaks (MIT licence, July 2026).
No value may hold a quote or end inside an escape, so masking one leaves JSON valid.
"""

from typing import Literal, NamedTuple

# How a match is judged. A `value` is a credential by where it stands, a `key` only if it also
# looks random, and a `named` one only if its name does not speak of something public either.
# A `password` is quoted, a `setting` is not, and an `expression` may well be code.
Shape = Literal["token", "value", "key", "named", "password", "setting", "expression", "pem", "der"]


class Rule(NamedTuple):
    """The credential is the pattern's one group, or else all that it matches."""

    kind: str
    shape: Shape
    pattern: str


_ALNUM = "[A-Za-z0-9]"
_URL64 = "[A-Za-z0-9_-]"
_HEX = "[0-9a-fA-F]"
_BASE64 = r"(?:[A-Za-z0-9+/=]|\\+/)"

_TOKENS = {
    "1password-key": rf"ops_eyJ{_BASE64}{{100,}}|A3-[A-Z0-9]{{6}}-[A-Z0-9]{{6}}[A-Z0-9-]{{23,24}}",
    "age-key": "AGE-SECRET-KEY-1[0-9A-Z]{58}",
    "airtable-token": rf"pat{_ALNUM}{{14}}\.{_HEX}{{64}}",
    "alibaba-key": f"LTAI{_ALNUM}{{20}}",
    "anthropic-key": f"sk-ant-[a-z]+[0-9]+-{_URL64}{{20,}}",
    "artifactory-token": f"AKCp{_ALNUM}{{69}}|cmVmdGtu{_ALNUM}{{56}}",
    "atlassian-token": f"AT[AC]TT3x{_URL64}{{100,}}(?:={_HEX}{{8}})?",
    "aws-access-key": "(?:AKIA|ASIA|ABIA)[A-Z0-9]{16}",
    "aws-bedrock-key": f"(?:ABSKQmVkcm9j|bedrock-api-key-YmVk){_BASE64}{{40,}}",
    "azure-secret": r"[\w~.]{3}[0-9]Q~[\w~.-]{31,34}",
    "databricks-token": "dapi[0-9a-f]{32}",
    "digitalocean-token": f"do[opr]_v1_{_HEX}{{64}}",
    "docker-token": f"dckr_[po]at_{_URL64}{{27,}}",
    "doppler-token": rf"dp\.(?:pt|ct|sa|st(?:\.[\w-]+)?)\.{_ALNUM}{{40,}}",
    "dynatrace-token": rf"dt0c01\.{_ALNUM}{{24}}\.{_ALNUM}{{64}}",
    "fly-token": f"fm2_lJ{_BASE64}{{100,}}",
    "github-token": rf"gh[pousr]_{_ALNUM}{{36,}}|github_pat_\w{{40,}}",
    "gitlab-token": (
        rf"(?:gl(?:pat|dt|rt|ptt|cbt|ft|ffct|imt|oas|soat|agent)-|GR1348941){_URL64}{{20,}}"
        r"(?:\.[0-9a-z.]{9,12})?"
    ),
    "google-key": f"AIza{_URL64}{{35}}",
    "google-oauth": rf"GOCSPX-{_URL64}{{28}}|ya29\.[\w.-]{{40,}}",
    "grafana-token": f"(?:glc_eyJ|eyJrIjoi){_BASE64}{{32,}}|glsa_{_ALNUM}{{32}}_{_HEX}{{8}}",
    "groq-key": f"gsk_{_ALNUM}{{52}}",
    "heroku-key": f"HRKU-{_URL64}{{36,}}",
    "huggingface-token": f"(?:hf|api_org)_{_ALNUM}{{34,}}",
    "jwt": rf"eyJ{_URL64}{{12,}}\.eyJ{_URL64}{{8,}}\.{_URL64}{{16,}}",
    "linear-key": f"lin_api_{_ALNUM}{{40}}",
    "notion-token": f"ntn_[0-9]{{11}}{_ALNUM}{{35}}",
    "npm-token": f"npm_{_ALNUM}{{36}}",
    "openai-key": (
        f"sk-(?:proj|svcacct|admin)-{_URL64}{{32,}}|sk-or-v1-{_HEX}{{64}}|sk-{_ALNUM}{{32,}}"
    ),
    "openshift-token": f"sha256~{_URL64}{{43}}",
    "perplexity-key": f"pplx-{_ALNUM}{{48}}",
    "planetscale-token": f"pscale_(?:tkn|oauth|pw)_{_URL64}{{32,}}",
    "postman-key": f"PMAK-{_HEX}{{24}}-{_HEX}{{34}}",
    # PEM in base64, as in a kubeconfig, and an Ed25519 key without its PEM lines.
    "private-key": (
        "(?:LS0tLS1CRUdJTiB(?:SU0EgUFJJVkFURS|QUklWQVRFIEtFW|FQyBQUklWQVRF|PUEVOU1NIIFBSSV)"
        f"|MC4CAQAwBQYDK2VwBCIEI){_BASE64}{{43,}}"
    ),
    "pulumi-token": f"pul-{_HEX}{{40}}",
    "pypi-token": f"pypi-AgE{_URL64}{{50,}}",
    "rubygems-token": f"rubygems_{_HEX}{{48}}",
    "sendgrid-key": rf"SG\.{_URL64}{{22}}\.{_URL64}{{43}}",
    "sentry-token": rf"sntryu_{_HEX}{{64}}|sntrys_eyJ{_BASE64}{{40,}}_{_BASE64}{{43}}",
    "shopify-token": f"shp(?:at|ca|pa|ss)_{_HEX}{{32}}",
    "slack-token": "(?:xox[abeoprs]|xapp)-[0-9]+-[A-Za-z0-9-]{16,}",
    "square-token": f"sq0(?:atp|csp)-{_URL64}{{22,}}",
    "stripe-key": f"[sr]k_(?:live|test|prod)_{_ALNUM}{{16,}}|whsec_{_ALNUM}{{32,}}",
    "tailscale-key": f"tskey-[a-z]+-{_ALNUM}+-{_ALNUM}{{20,}}",
    "telegram-token": f"[0-9]{{8,10}}:AA{_URL64}{{33}}",
    "terraform-token": rf"{_ALNUM}{{14}}\.atlasv1\.{_URL64}{{60,}}",
    "vault-token": rf"hv[sbr]\.{_URL64}{{24,}}",
    "xai-key": f"xai-{_ALNUM}{{80}}",
}

_SLASH = r"\\*/"
_QUOTE = r"""\\*["']"""
_BLANKS = r"(?:[ \t]|\\+t)*"
_ASSIGN = rf"{_BLANKS}(?::|=|:=|=>|\\+u003[dD]){_BLANKS}"
_ESCAPE = r"""\\+/|\\+u00[2-7][0-9a-fA-F]|\\\\[^\x00-\x20"'\\nrt\x7f-\xff]"""
_NOT_ASCII = rf"[\x80-\xff]+|\\+u{_HEX}{{4}}"
_KEY_TEXT = r"(?:[\w+/=~.-]|\\+/)"
_KEY_KINDS = "api|access|secret|private|account|auth|signing|encryption|master|service|app"
_KEY_NAME = f"(?i:secret|token|(?:{_KEY_KINDS})[_-]?key|secret_key_base)"
_PASSWORD_NAME = "(?i:passw(?:or)?d|passphrase|[_.](?:pass|pwd)|;pwd)"
# Between the name and the value of a variable, as Kubernetes and ECS list them.
_THEN_VALUE = rf"""[\\"',]*(?:\s|\\+[nrt])*[\\"']*[Vv]alue[\\"']*: ?(?:{_QUOTE})?"""
_IS = rf"(?:(?:{_QUOTE}\]?)?{_ASSIGN}{_QUOTE}|{_ASSIGN}|{_THEN_VALUE})"
_SETTING_NAME = "(?:KEY|SECRET|TOKEN|CREDENTIALS?|_AUTH|_PAT)(?:_[A-Z0-9]+){0,2}"
# A log can have a `public_key` or a hexadecimal id on each line, which is too often for the judge.
# RE2 cannot look behind, and the sieve keeps only counts of one digit.
_MEMBER_NAME = "(?:[a-bd-z0-9]|[a-hj-z]c|[a-km-z]ic)(?:[_.-]key|Key)"
_NO_HEX_ID = rf"{_HEX}{{0,9}}[g-zG-Z+/]{_KEY_TEXT}{{8}}{_KEY_TEXT}{{8,}}"


def _text(but: str) -> str:
    """One character of a password, which may be escaped for JSON."""
    return rf"""(?:[^\x00-\x1f"\\\x7f-\xff{but}]|{_ESCAPE}|{_NOT_ASCII})"""


_IN_QUOTES = _text("'")
_OPENING = _text(r" ',:}\]")  # otherwise the quote before it may be one that ends a JSON string
_BARE = _text(" '`;&,")

RULES = (
    Rule("private-key", "pem", "-----BEGIN[ A-Z0-9]*PRIVATE KEY(?: BLOCK)?-----|Private-Lines: "),
    # PKCS #8 (RSA, EC, Ed25519), PKCS #1 and SEC 1, from the outer SEQUENCE on.
    Rule(
        "private-key",
        "der",
        r"\x30(?:\x82..|\x81.|[\x2e-\x7f])\x02\x01"
        r"(?:\x00\x30.\x06(?:.\x2a\x86\x48|\x03\x2b\x65)|\x00\x02\x82[\x01\x02]\x01\x00"
        r"|\x01\x04(?:\x20.{32}|\x30.{48})\xa0.\x06)",
    ),
    *(Rule(kind, "token", pattern) for kind, pattern in _TOKENS.items()),
    Rule("private-key", "key", rf'"d\\*": ?\\*"({_URL64}{{43,}})\\*"'),  # a JSON Web Key
    Rule(
        "webhook-url",
        "value",
        rf"(?:hooks\.slack\.com{_SLASH}(?:services|workflows|triggers)"
        rf"|discord(?:app)?\.com{_SLASH}api{_SLASH}webhooks){_SLASH}((?:[\w-]|{_SLASH}){{40,}})",
    ),
    Rule(
        "url-password",
        "value",
        rf""":{_SLASH}{_SLASH}[^\x00-\x20"'\\/:?#<>\[]*:({_text(" /?<>")}+)@[\w\[$%{{-]""",
    ),
    Rule("url-password", "key", rf"https?:{_SLASH}{_SLASH}({_URL64}{{36,}})@\w"),  # as the user
    Rule(
        "url-signature",
        "key",
        r"(?:[?&]|u0026|&amp;)(?i:sig|x-(?:amz|goog)-signature)=([\w%+=-]{32,})",
    ),
    Rule(
        "authorization-header",
        "value",
        rf"(?i:authorization)(?:{_QUOTE}\]?)?(?:{_ASSIGN}|, ?)\[?(?:{_QUOTE})?"
        rf"(?i:basic|bearer|token|digest|negotiate|ntlm|apikey|api-key|bot|oauth) +"
        rf"((?:{_KEY_TEXT}|[:|%]){{6,}})",
    ),
    Rule(
        "authorization-header",
        "key",
        rf"(?:(?i:authorization)(?:{_QUOTE}\]?)?{_ASSIGN}(?:{_QUOTE})?|Bearer +)"
        rf"({_KEY_TEXT}{{16,}})",
    ),
    Rule(
        "cookie",
        "key",
        rf"(?i:cookie)(?:{_QUOTE})?: ?(?:{_QUOTE})?(?:[\w.-]+=[\w%+/=.:|-]*; ?)*"
        r"[\w.-]*(?i:sess|sid|auth|jwt)[\w.-]*=([\w%+/=.:|-]{16,})",
    ),
    Rule(
        "password",
        "value",
        rf"curl (?:[^\n\"]|\\\")*?(?:-u ?|--user[ =])(?:{_QUOTE})?[\w.@+-]*:({_BARE}{{3,}})",
    ),
    Rule("password", "key", rf'"auth\\*": ?\\*"({_BASE64}{{16,}})\\*"'),  # Docker's config.json
    Rule(
        "password",
        "password",
        rf"(?:{_PASSWORD_NAME}(?:{_QUOTE}\]?)?{_ASSIGN}|(?:--password|PASSWORD) ){_QUOTE}"
        rf"({_OPENING}{_IN_QUOTES}{{5,}}){_QUOTE}",
    ),
    Rule(
        "password",
        "password",
        rf"""{_PASSWORD_NAME}["']?{_ASSIGN}"({_OPENING}(?:[^\x00-\x1f"\\]|\\[ -~]){{5,}})["]""",
    ),
    Rule(
        "password",
        "setting",
        r"(?:PASS(?:WORD|WD|PHRASE)(?:=|: )|_PASS=|(?:[?&;]|--)(?i:password|passwd|pwd)=)"
        rf"({_BARE}{{4,}})",
    ),
    Rule(
        "password",
        "expression",
        rf"(?:{_PASSWORD_NAME}{_ASSIGN}|--password |login [\w.@-]+\s+password )({_BARE}{{6,}})",
    ),
    Rule(
        "secret-value",
        "key",
        rf"(?:{_KEY_NAME}(?:(?:{_QUOTE}\]?)?{_ASSIGN}{_QUOTE}|{_ASSIGN})|--(?:token|api-key) )"
        rf"({_KEY_TEXT}{{16,}})",
    ),
    Rule("secret-value", "named", rf"{_SETTING_NAME}{_IS}({_KEY_TEXT}{{20,}})"),
    Rule("secret-value", "named", rf"{_MEMBER_NAME}{_IS}({_NO_HEX_ID})"),
    # Django's and Flask's keys have punctuation.
    Rule(
        "secret-value",
        "key",
        rf"""SECRET_KEY(?:{_QUOTE}\]?)?{_ASSIGN}{_QUOTE}([^\x00-\x20"'\\\x7f-\xff]{{24,}}){_QUOTE}""",
    ),
    Rule("secret-value", "key", rf"{_KEY_NAME}{_THEN_VALUE}({_KEY_TEXT}{{16,}})"),
    Rule("password", "setting", rf"PASS(?:WORD|WD|PHRASE){_THEN_VALUE}({_BARE}{{6,}})"),
    Rule("password", "password", rf"<(?i:password|passphrase)>({_text(' <')}{{6,}})<{_SLASH}"),
)
