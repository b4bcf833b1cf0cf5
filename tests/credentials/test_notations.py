"""The ways in which languages, configuration files and terminals write a credential."""

import json
import random

import pytest

from owp_verify.credentials import find, mask, mask_stream, mask_text
from owp_verify.credentials.scan import BLOCK_BYTES
from tests.support.fake_secrets import TOKEN, hexes, some

NOTATIONS = [
    'NAME: str = "VALUE"',
    "NAME: Final[str | None] = 'VALUE'",
    'NAME: SecretStr = SecretStr("VALUE")',
    'NAME: str = Field(default="VALUE")',
    'NAME = (\n    "VALUE"\n)',
    'NAME = b"VALUE"',
    'NAME = """VALUE"""',
    'connect(host, NAME="VALUE")',
    'def connect(NAME: str = "VALUE"):',
    'os.getenv("NAME", "VALUE")',
    'os.environ.get("NAME", default="VALUE")',
    'os.environ.get("NAME") or "VALUE"',
    'if NAME == "VALUE":',
    'const NAME: string = "VALUE";',
    'private NAME?: string = "VALUE";',
    "const NAME = `VALUE`;",
    'const NAME =\n  "VALUE";',
    'process.env.NAME || "VALUE"',
    'process.env["NAME"] ?? "VALUE"',
    'const NAME: &str = "VALUE";',
    'static NAME: &\'static str = r#"VALUE"#;',
    'let NAME = String::from("VALUE");',
    'env::var("NAME").unwrap_or("VALUE")',
    'var NAME string = "VALUE"',
    'NAME := []byte("VALUE")',
    'val NAME: String? = "VALUE"',
    'client.NAME("VALUE");',
    'System.setProperty("NAME", "VALUE");',
    'public string NAME { get; set; } = @"VALUE";',
    'Dim NAME As String = "VALUE"',
    'char NAME[] = "VALUE";',
    '#define NAME "VALUE"',
    'NSString *NAME = @"VALUE";',
    "'NAME' => 'VALUE',",
    "define('NAME', 'VALUE');",
    '@NAME ||= "VALUE"',
    "config[:NAME] = 'VALUE'",
    'NAME <- "VALUE"',
    "NAME ?= VALUE",
    "${NAME:-VALUE}",
    "NAME: >-\n  VALUE\n",
    'variable "NAME" {\n  default = "VALUE"\n}',
    '<db NAME="VALUE"/>',
    '<add key="NAME" value="VALUE"/>',
    "<NAME>\n  VALUE\n</NAME>",
    '<string name="NAME">VALUE</string>',
    "<key>NAME</key>\n<string>VALUE</string>",
    "https://api.test/?NAME=VALUE&page=2",
    '\x1b[1mNAME\x1b[0m = \x1b[38;5;33m"VALUE"\x1b[0m',
    '\x1b[34;1m"NAME"\x1b[0m\x1b[1;39m:\x1b[0m \x1b[0;32m"\x1b[0mVALUE\x1b[0m"',
]


@pytest.mark.parametrize("notation", NOTATIONS)
def test_every_notation_is_masked_with_every_name(notation):
    for name, value in (
        ("API_TOKEN", some(32)),
        ("setApiKey", hexes(32)),
        ("client_secret", some(24)),
        ("STRIPE_KEY", "q7Zr4mXw" + "9LpK2vNc8TbY3hGd"),
        ("password", "hunter" + "2!x"),
        ("DB_PASSWORD", "Tr0ub4dor" + "_3"),
    ):
        text = notation.replace("NAME", name).replace("VALUE", value)
        masked = mask_text(text)
        assert value[:5] not in masked and value[-5:] not in masked, text
        assert masked.count("[masked:") == 1 and mask_text(masked) == masked
        assert value[:5] not in json.loads(mask_text(json.dumps(text))), text


def test_colour_codes_anywhere_hide_nothing():
    chance = random.Random(8)
    for _ in range(100):
        letters = list(f"see {TOKEN} here")
        for _ in range(3):
            letters.insert(chance.randrange(len(letters)), "\x1b[01;31m\x1b[K")
        line = "".join(letters).encode()
        plain = mask(line).replace(b"\x1b[01;31m\x1b[K", b"")
        assert plain == b"see [masked:github-token] here"
    for shift in range(1, 80, 7):
        lead = b"\n" * (BLOCK_BYTES - shift)
        assert b"".join(mask_stream([lead, line, lead])) == lead + mask(line) + lead


@pytest.mark.parametrize(
    "text",
    [
        '{"password": "Wachtwoord", "newPassword": "Neues Kennwort", "showPassword": "Mostrar"}',
        '{"password": "パスワード", "oldPassword": "Старый пароль", "user.password": "Şifreniz"}',
        'password: Contraseña\nlogin.password=Salasana\n<string name="password">Lösenord</string>',
        "AKIA" + "Q7RT2MZK4EXAMPLE",
        "DATABASE_URL=postgres://postgres:postgres@localhost/test mysql://root:root@127.0.0.1:3306",
        'password = password.encode("latin1"); secret = form.pop("client_secret")',
        'password = os.getenv("DB_LOGIN"); FIELDS = ("password", "username")',
        "interface Login {\n  password: string\n}\nf(\n  password=new_password\n)",
        'first_pass = "forward"; password_field = "user_pw"; token_type = "access_token"',
        "def load(private_key: MLDSA44Ed25519PrivateKey): mkdir -p build && mysql -p shop",
        f'role = "acceptor"\nkey = "{some(42)}A"',
        "pass --allow-secret candidate/src/a.py when you write the bundle",
        'Authorization: Digest username="me"',
    ],
)
def test_labels_samples_and_code_raise_no_alarm(text):
    for form in (text, json.dumps(text)):
        assert list(find([form.encode()])) == []


def test_a_password_that_resembles_a_label_is_found():
    for text in ("DB_PASSWORD=ключик", '"password": "Sunshine"', 'exchange_password = "letmein"'):
        assert mask_text(text).count("[masked:password]") == 1
