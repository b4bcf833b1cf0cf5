"""What a credential looks like, as RE2 patterns over bytes.

The vendors' token formats follow the default rules of gitleaks (MIT licence, July 2026).
A matched value never holds a quote and never ends inside an escape, so masked JSON stays valid.
Quotes and line feeds may have backslashes before them, as they do in JSON inside JSON.
"""

from typing import Literal, NamedTuple

# What `judge` asks of a match before it counts as a credential. A placeholder never counts.
type Shape = Literal[
    "token",  # has a vendor's prefix, which chance did not put into encoded bytes
    "value",  # nothing more: only credentials stand in this place
    "url",  # a password in a URL, unless it is a local test server's default
    "key",  # looks random
    "named",  # looks very random, and its name does not speak of something public
    "password",  # a quoted password: is not the label of a form
    "setting",  # an unquoted password: is not a label, nor code
    "expression",  # the same where code is likely: is not a variable's name either
    "pem",  # the header of a private key: lines of base64 follow
    "der",  # the start of a binary private key, which states its own length
]


class Rule(NamedTuple):
    """One pattern. The credential is its group if it has one, and else the whole match."""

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
    "aws-access-key": "(?:AKIA|ASIA|ABIA|ACCA)[A-Z0-9]{16}",
    "aws-bedrock-key": f"(?:ABSKQmVkcm9j|bedrock-api-key-YmVk){_BASE64}{{40,}}",
    "azure-secret": r"[\w~.]{3}[0-9]Q~[\w~.-]{31,34}",
    "brevo-key": f"xkeysib-{_HEX}{{64}}-{_ALNUM}{{16}}",
    "cloudflare-key": rf"v1\.0-{_HEX}{{24}}-{_HEX}{{146}}",
    "databricks-token": "dapi[0-9a-f]{32}",
    "digitalocean-token": f"do[opr]_v1_{_HEX}{{64}}",
    "docker-token": f"dckr_[po]at_{_URL64}{{27,}}",
    "doppler-token": rf"dp\.(?:pt|ct|sa|st(?:\.[\w-]+)?)\.{_ALNUM}{{40,}}",
    "dynatrace-token": rf"dt0c01\.{_ALNUM}{{24}}\.{_ALNUM}{{64}}",
    "easypost-key": f"EZ[AT]K{_ALNUM}{{54}}",
    # The base64 of a JWT, of Docker's config.json, and of the commonest tokens.
    "encoded-token": (
        "(?:ZXlK|eyJhdXRocyI6|Z2h[wvz]X|Z2l0aHViX3BhdF|Z2xwYXQt|c2stYW50L|c2stcHJvai|c2tfbGl2ZV"
        f"|eG94[Yc]i0){_BASE64}{{26,}}"
    ),
    "facebook-token": f"EAA[MC]{_ALNUM}{{100,}}",
    "fly-token": f"fm(?:2|1[ar])_lJ{_BASE64}{{100,}}",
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
    "sourcegraph-token": f"sgp_(?:(?:{_HEX}{{16}}|local)_)?{_HEX}{{40}}",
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
_SPACE = r"(?:\s|\\+[nrt])*"  # may span lines
_WORD_START = r"(?:\b|\\[nrt])"
_ESCAPE = r"""\\+/|\\+u00[2-7][0-9a-fA-F]|\\\\[^\x00-\x20"'\\nrt\x7f-\xff]"""
_NOT_ASCII = rf"[\x80-\xff]+|\\+u{_HEX}{{4}}"
_KEY_TEXT = r"(?:[\w+/=~.-]|\\+/)"

# Names. Each matches the end of a name, so that DB_PASSWORD and dbPassword count too.
_KEY_KINDS = "api|access|secret|private|account|auth|signing|encryption|master|service|app"
_KEY_NAME = f"(?i:secret|token|(?:{_KEY_KINDS})[_-]?key|secret_key_base)"
_STAGE = "(?:[_-]?(?:[0-9]|(?i:prod|production|live|staging|dev|test|value|string)))?"
_PASSWORD_NAME = f"(?i:passw(?:or)?d|passphrase|[_.](?:pass|pwd)|;pwd){_STAGE}"
_QUOTED_PASSWORD_NAME = (
    rf"(?:{_PASSWORD_NAME}|{_WORD_START}(?i:pass|pwd)|Pass|Pwd|_pw|(?i:secret(?:_?key)?))"
)
_SETTING_NAME = "(?:KEY|SECRET|TOKEN|CREDENTIALS?|_AUTH|_PAT)(?:_[A-Z0-9]+){0,2}"
_VAGUE_NAME = r"(?i:(?:secret|token|api_?key)[\w-]+|cred(?:ential)?s?|auth|bearer)"
# Any other name that ends in "key", but not `public_key`. A log can have that, or a hexadecimal id,
# on each line, which is too often to ask the judge. RE2 cannot look behind, hence the spelling.
_MEMBER_NAME = "(?:[a-bd-z0-9]|[a-hj-z]c|[a-km-z]ic)(?:[_.-]key|Key)"
_NO_HEX_ID = rf"{_HEX}{{0,9}}[g-zG-Z+/]{_KEY_TEXT}{{8}}{_KEY_TEXT}{{8,}}"

# What can stand between a name and its value.
_NAME_END = rf"(?:{_QUOTE}\)?)?\]?"  # as in "name", config[:name] and getenv("name")
_ASSIGN = rf"{_BLANKS}(?::|:*=|=>|[?+]=|\\+u003[dD]){_BLANKS}"
_TYPE = (
    r"(?:[?!]?: ?[\w&\[](?:[\w&<>\[\]|?!.,* ]|'static)*"  # Python, TypeScript, Rust, Kotlin, Swift
    r"|\[\w*\]| (?:As )?(?i:string|text|varchar2?\(\d+\))| \{ get;[a-z; ]*\})"  # C, Go, SQL, C#
)
_OPERATOR = (
    rf"(?:{_ASSIGN}|{_TYPE} *:?=| *(?:[.?|!=]+=|<-|->|\?[?:]|\|\||or )"
    r"|\.(?:unwrap_or|orElse|getOrElse|equals)\()"
)
# The start of a string literal, which may be on the next line or inside SecretStr(...) or the like.
_LITERAL = (
    rf"{_SPACE}(?:(?:new )?[\w.:\[\]]*\((?:default ?= ?)?{_SPACE})?"
    rf"(?:[bruBRUL@]|u8|r#)?{_QUOTE}(?:{_QUOTE}{_QUOTE})?"
)
# The same for `name "value"`, `setName("value")` and `getenv("name", "value")`.
_ARGUMENT = rf"(?: +|\(|{_QUOTE}, ?(?:default ?[=:] ?)?)b?{_QUOTE}"
# Between a name and a value that are listed apart: in Kubernetes, XML, plists and Terraform.
_THEN_VALUE = (
    rf"""(?:[\\"',]*{_SPACE}(?:\{{{_SPACE})?"""
    rf"""[\\"']*(?:[Vv]alue|default)[\\"']* *[:=] ?(?:{_QUOTE})?"""
    rf"|<{_SLASH}(?:key|name)>{_SPACE}<(?:string|value)>)"
)
_IN_ELEMENT = rf"(?:{_QUOTE})?>{_SPACE}(?:<!\[CDATA\[)?"
_UNQUOTED = rf"(?:{_ASSIGN}|:-|: [|>]-?{_SPACE})"  # also a shell's default, and a block in YAML
_TO_LITERAL = f"{_NAME_END}{_OPERATOR}{_LITERAL}"
_TO_KEY = f"(?:{_TO_LITERAL}|{_ARGUMENT}|{_UNQUOTED}`?|{_THEN_VALUE}|{_IN_ELEMENT})"
_ACCESSOR = rf"(?i:env|get|set|put|add|fetch|define|config|property)\w*\({_QUOTE}[\w.-]*"


def _character(but: str) -> str:
    """A pattern for one character of a password, which may be escaped for JSON."""
    return rf"""(?:[^\x00-\x1f"\\\x7f-\xff{but}]|{_ESCAPE}|{_NOT_ASCII})"""


_IN_QUOTES = _character("'")
_OPENING = _character(r" ',:}\]")  # otherwise the quote before it may be the end of a JSON string
_BARE = _character(" '`;&,")
_CUT = r"\xe2\x80\xa6 \(\d"  # the note that ends a shortened text, which may lack its last quote
_QUOTED_PASSWORD = f"({_OPENING}{_IN_QUOTES}{{5,}})(?:{_QUOTE}|{_CUT})"
_REST_OF_COMMAND = r"""(?:[^\n"|;&]|\\")*?"""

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
        rf"|discord(?:app)?\.com{_SLASH}api{_SLASH}webhooks"
        rf"|webhook\.office\.com{_SLASH}webhookb2){_SLASH}((?:[\w@-]|{_SLASH}){{40,}})",
    ),
    Rule(
        "url-password",
        "url",
        rf""":{_SLASH}{_SLASH}[^\x00-\x20"'\\/:?#<>\[]*:({_character(" /?<>")}+)@[\w\[$%{{-]""",
    ),
    # A token in place of the user's name, and the address form of Go's MySQL driver.
    Rule("url-password", "key", rf":{_SLASH}{_SLASH}({_URL64}{{16,}})(?::|:x-oauth-basic)?@\w"),
    Rule("url-password", "url", rf"""\w:({_character(r" /:'\]")}+)@tcp\("""),
    Rule(
        "secret-value",
        "key",
        r"(?:[?&]|u0026|&amp;)(?i:key|auth|code|jwt|appid|session_?id|subscription-key)"
        r"=([\w%+/=~.-]{16,})",
    ),
    Rule(
        "url-signature",
        "key",
        r"(?:[?&]|u0026|&amp;)(?i:sig|x-(?:amz|goog)-signature)=([\w%+=-]{32,})",
    ),
    Rule(
        "authorization-header",
        "value",
        rf"(?i:authorization)(?:{_QUOTE}\]?)?(?:{_ASSIGN}|, ?)\[?(?:{_QUOTE})?"
        rf"(?i:basic|bearer|token|digest|negotiate|ntlm|api-?(?:key|token)|bot|oauth) +"
        rf"((?:{_KEY_TEXT}|[:|%]){{6,}})",
    ),
    Rule(
        "authorization-header",
        "key",
        rf"(?:(?i:authorization)(?:{_QUOTE}\]?)?{_ASSIGN}(?:{_QUOTE})?|Bearer +)"
        rf"({_KEY_TEXT}{{16,}})",
    ),
    Rule("password", "key", rf'"auth\\*": ?\\*"({_BASE64}{{16,}})\\*"'),  # Docker's config.json
    Rule(
        "cookie",
        "key",
        rf"(?i:cookie)(?:{_QUOTE})?: ?(?:{_QUOTE})?(?:[\w.-]+=[\w%+/=.:|-]*; ?)*"
        r"[\w.-]*(?i:sess|sid|auth|jwt)[\w.-]*=([\w%+/=.:|-]{16,})",
    ),
    Rule(
        "secret-value",
        "key",
        rf"(?:{_KEY_NAME}{_TO_KEY}|(?:--[a-z-]*(?:token|key|secret)|(?:ENV|setenv) \w*(?:TOKEN|KEY"
        rf"|SECRET)) )({_KEY_TEXT}{{5,}}[:|]{_KEY_TEXT}{{8,}}|{_KEY_TEXT}{{12,}})",
    ),
    # A key with punctuation in it, as Django and Flask have.
    Rule(
        "secret-value",
        "named",
        rf"""{_KEY_NAME}{_TO_LITERAL}({_OPENING}{_character(" '")}{{15,}}){_QUOTE}""",
    ),
    Rule(
        "secret-value",
        "named",
        rf"(?:(?:{_SETTING_NAME}|{_VAGUE_NAME}){_TO_KEY}"
        rf"|(?:{_MEMBER_NAME}|{_WORD_START}key)(?: :?= |{_TYPE} ?= ?)b?{_QUOTE})"
        rf"({_KEY_TEXT}{{20,}})",
    ),
    Rule("secret-value", "named", rf"{_MEMBER_NAME}{_TO_KEY}({_NO_HEX_ID})"),
    Rule(
        "password",
        "value",
        rf"""curl (?:(?:[^\n"]|"[^\n",]*"|\\["\n])*? )?"""
        rf"(?:-u *|--user[ =]+)(?:{_QUOTE})?[\w.@+-]*:({_BARE}{{3,}})",
    ),
    Rule(
        "password",
        "password",
        rf"(?:{_QUOTED_PASSWORD_NAME}{_TO_LITERAL}"
        rf"|(?:{_PASSWORD_NAME}(?: +|\()|(?i:identified by|ConvertTo-SecureString) ){_QUOTE}"
        rf"|{_ACCESSOR}(?:{_PASSWORD_NAME}|SECRET(?:_KEY)?){_ARGUMENT}"
        rf"|--password{_QUOTE}, ?{_QUOTE}"
        # The second of a pair such as auth=("user", "password").
        rf"|(?i:auth|credentials?|login)(?: ?= ?)?\({_QUOTE}[\w.@+-]+{_QUOTE}, ?{_QUOTE})"
        + _QUOTED_PASSWORD,
    ),
    # With an apostrophe or any escape inside. Only where the double quotes are not escaped.
    Rule(
        "password",
        "password",
        rf"""{_PASSWORD_NAME}["']?(?:{_ASSIGN}|{_TYPE} ?= ?)"""
        rf""""({_OPENING}(?:[^\x00-\x1f"\\]|\\[ -~]){{5,}})["]""",
    ),
    Rule("password", "password", rf"{_PASSWORD_NAME} ?:?= ?`({_character('`')}{{6,}})`"),
    Rule(
        "password",
        "password",
        rf"{_PASSWORD_NAME}{_IN_ELEMENT}({_character(' <>')}{{6,}}){_SPACE}(?:<{_SLASH}|\]\]>)",
    ),
    Rule(
        "password",
        "setting",
        rf"(?:(?:PASS(?:WORD|WD|PHRASE)|SECRET(?:_KEY)?)(?:=|: |:-)|_(?:PASS|PWD)="
        rf"|(?:[?&;]|--|-D[\w.]*)(?i:password|passwd|pwd)=|ENV \w*PASSWORD )({_BARE}{{4,}})",
    ),
    Rule("password", "setting", rf"{_PASSWORD_NAME}{_THEN_VALUE}({_character(''' '`<,''')}{{6,}})"),
    Rule(
        "password",
        "expression",
        rf"(?:{_PASSWORD_NAME}{_UNQUOTED}|--password |login [\w.@-]+\s+password |requirepass "
        rf"|:5432:[\w*]+:\w+:)({_BARE}{{6,}})",
    ),
    Rule(
        "password",
        "setting",
        rf"(?:(?:mysql|mysqldump|mysqladmin|mariadb) (?:{_REST_OF_COMMAND} )?-p|sshpass -p ?"
        rf"|(?:(?:docker|podman) login|mongosh) (?:{_REST_OF_COMMAND} )?-p "
        rf"|redis-cli (?:{_REST_OF_COMMAND} )?-a )(?:{_QUOTE})?({_OPENING}{_BARE}{{3,}})",
    ),
)
