"""Credentials that open nothing, put together at run time so that no scanner finds one here."""

import random
import string
from base64 import b64encode

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

ALNUM = string.ascii_letters + string.digits
_chance = random.Random(7)


def some(size, alphabet=ALNUM):
    return "".join(_chance.choices(alphabet, k=size))


def hexes(size):
    return some(size, "0123456789abcdef")


def upper(size):
    return some(size, string.ascii_uppercase + "234567")


TOKEN = "ghp" + "_" + some(36)
_PEM = "-----BEGIN PRIVATE" + " KEY-----\n" + some(64)

TOKENS = [
    ("1password-key", "ops_" + "eyJ" + some(260)),
    ("age-key", "AGE-SECRET" + "-KEY-1" + upper(58)),
    ("airtable-token", "pat" + some(14) + "." + hexes(64)),
    ("alibaba-key", "LTAI" + some(20)),
    ("anthropic-key", "sk-ant" + "-api03-" + some(40) + "_-" + some(51) + "AA"),
    ("artifactory-token", "AKCp" + some(69)),
    ("atlassian-token", "ATATT3" + "xFfGF0" + some(171) + "=" + hexes(8)),
    ("aws-access-key", "AKIA" + upper(16)),
    ("aws-bedrock-key", "ABSK" + "QmVkcm9j" + some(120)),
    ("azure-secret", some(3) + "8Q" + "~" + some(34)),
    ("brevo-key", "xkeysib" + "-" + hexes(64) + "-" + some(16)),
    ("cloudflare-key", "v1.0" + "-" + hexes(24) + "-" + hexes(146)),
    ("databricks-token", "dapi" + hexes(32)),
    ("digitalocean-token", "dop_" + "v1_" + hexes(64)),
    ("docker-token", "dckr_" + "pat_" + some(27)),
    ("doppler-token", "dp." + "pt." + some(43)),
    ("dynatrace-token", "dt0c01." + upper(24) + "." + upper(64)),
    ("easypost-key", "EZAK" + some(54)),
    ("encoded-token", b64encode(TOKEN.encode()).decode()),
    ("facebook-token", "EAA" + "M" + some(120)),
    ("fly-token", "fm2_" + "lJ" + some(60) + "/" + some(60)),
    ("github-token", TOKEN),
    ("github-token", "github" + "_pat_" + some(22) + "_" + some(59)),
    ("gitlab-token", "glpat" + "-" + some(20)),
    ("google-key", "AIza" + some(35)),
    ("google-oauth", "ya29" + "." + some(100)),
    ("grafana-token", "glsa" + "_" + some(32) + "_" + hexes(8)),
    ("groq-key", "gsk" + "_" + some(52)),
    ("heroku-key", "HRKU" + "-AA" + some(58)),
    ("huggingface-token", "hf" + "_" + some(34, string.ascii_letters)),
    ("jwt", "eyJ" + some(33) + ".eyJ" + some(50) + "." + some(43)),
    ("linear-key", "lin_" + "api_" + some(40)),
    ("notion-token", "ntn" + "_" + some(11, string.digits) + some(35)),
    ("npm-token", "npm" + "_" + some(36)),
    ("openai-key", "sk-" + "proj-" + some(156)),
    ("openai-key", "sk" + "-" + some(48)),
    ("openshift-token", "sha256" + "~" + some(43)),
    ("perplexity-key", "pplx" + "-" + some(48)),
    ("planetscale-token", "pscale" + "_tkn_" + some(43)),
    ("postman-key", "PMAK" + "-" + hexes(24) + "-" + hexes(34)),
    ("private-key", b64encode(_PEM.encode()).decode()),
    ("pulumi-token", "pul" + "-" + hexes(40)),
    ("pypi-token", "pypi" + "-AgEIcHlwaS5vcmc" + some(150)),
    ("rubygems-token", "rubygems" + "_" + hexes(48)),
    ("sendgrid-key", "SG" + "." + some(22) + "." + some(43)),
    ("sentry-token", "sntryu" + "_" + hexes(64)),
    ("shopify-token", "shpat" + "_" + hexes(32)),
    ("slack-token", "xoxb" + "-" + some(12, string.digits) + "-1234567890-" + some(24)),
    ("sourcegraph-token", "sgp" + "_" + hexes(16) + "_" + hexes(40)),
    ("square-token", "sq0atp" + "-" + some(22)),
    ("stripe-key", "sk_" + "live_" + some(24)),
    ("tailscale-key", "tskey" + "-auth-" + some(12) + "-" + some(32)),
    ("telegram-token", some(10, string.digits) + ":AA" + some(33)),
    ("terraform-token", some(14) + ".atlas" + "v1." + some(67)),
    ("vault-token", "hvs" + "." + some(90)),
    ("xai-key", "xai" + "-" + some(80)),
]

# The kind, the text around the credential, and the credential.
IN_CONTEXT = [
    ("url-password", "postgresql://app:%s@db.internal:5432/app", "p%40ss" + some(6)),
    ("url-password", "redis://:%s@cache", "with@sign" + some(4)),
    ("url-password", "amqp://guest:%s@[::1]/", "schlüssel"),
    ("url-signature", "https://blob.test/c?sv=2024&sig=%s&x=1", some(43) + "%3D"),
    (
        "webhook-url",
        "https://hooks.slack" + ".com/services/%s",
        f"T{upper(8)}/B{upper(8)}/{some(24)}",
    ),
    ("authorization-header", "Authorization: Bearer %s", some(12)),
    ("authorization-header", "proxy-authorization: basic %s", "dXNlcjpw" + "YXNz"),
    ("authorization-header", '{"Authorization": ["Token %s"]}', hexes(40)),
    ("authorization-header", "headers['Authorization'] = '%s'", some(32)),
    ("cookie", "Cookie: theme=dark; sessionid=%s; x=1", some(32)),
    ("password", "curl -s -u admin:%s https://api.test", "letmein"),
    ("password", "DB_PASSWORD=%s", "letmein"),
    ("password", "  POSTGRES_PASSWORD: %s", "letmein"),
    ("password", "Server=db;User Id=sa;Password=%s;", "letmein"),
    ("password", "password: %s", "hunter" + "22"),
    ("password", '{"password": "%s"}', "correct horse"),
    ("password", "connect(passwd='%s')", "s3/cr<3>t"),
    ("password", "mysql --password=%s", "letmein"),
    ("password", "machine host login me password %s", some(12)),
    ("password", '{"auths":{"r":{"auth":"%s"}}}', some(32)),
    ("private-key", '{"kty":"OKP","d":"%s"}', some(43)),
    ("secret-value", "aws_secret_access_key = %s", some(20) + "/" + some(19)),
    ("secret-value", '{"SecretAccessKey": "%s"}', some(39) + "+"),
    ("secret-value", "X-Api-Key: %s", hexes(32)),
    ("secret-value", "AccountKey=%s;", some(86) + "=="),
    ("secret-value", "GET /x?access_token=%s HTTP/1.1", some(30)),
    ("secret-value", "export SECRET_KEY_BASE=%s", hexes(128)),
    ("secret-value", "ENCRYPTION_KEY=%s", some(32)),
    ("secret-value", "STRIPE_KEY=%s", "q7Zr4mXw" + "9LpK2vNc8TbY3hGd"),
    ("secret-value", "export MAILGUN_KEY_LIVE='%s'", "3f9a1c7e" + "5b2d8f4a6c0e9b1d7a3f5c2e"),
    ("secret-value", "COSMOS_PRIMARY_KEY_2: %s", "w8e2r6t1" + "y5u9i3o7p0a4s8d2"),
    ("secret-value", '{"anthropicKey": "%s"}', "Hk3/vB8+" + "mQ1zXc6Ln0Rt5WyA"),
    ("secret-value", "- name: MAPS_KEY\n  value: %s", "Jd5nP0xV" + "7cRb2QmZ9sLw4FtY"),
    ("secret-value", "SECRET_KEY = '%s'", "a$b!" + some(20) + "(*^" + some(20)),
    ("secret-value", '{"name":"API_KEY","value":"%s"}', some(32)),
    ("password", "- name: DB_PASSWORD\n  value: %s", "letmein"),
    ("password", "<password>%s</password>", "letmein"),
    ("url-password", "git clone https://%s@git.test/shop", hexes(40)),
    ("url-password", "https://%s:x-oauth-basic@git.test/shop", some(20)),
    ("url-password", "postgres://postgres:%s@db.example.test/shop", "changeme"),
    ("url-password", "postgres://postgres:%s@localhost/shop", some(9)),
    ("url-password", "app:%s@tcp(db:3306)/shop", "letmein"),
    ("secret-value", "GET /maps?q=1&key=%s&z=2", some(30)),
    ("secret-value", "DATADOG_APP_KEY_EU=%s", hexes(40)),
    ("secret-value", "WALLET_KEY=%s", hexes(64)),
    ("secret-value", 'mailgun_key = "%s"', hexes(32)),
    ("secret-value", "key = b'%s'", some(43) + "="),
    ("secret-value", "api_token_2 = '%s'", some(32)),
    ("secret-value", "tool --client-secret %s", some(32)),
    ("password", "mysql -u root -p%s shop", "letmein"),
    ("password", "sshpass -p '%s' ssh host", "letmein"),
    ("password", "docker login -u me -p %s", "letmein"),
    ("password", "curl -H 'A: b' \\\n  -u me:%s", "letmein"),
    ("password", "CREATE USER app IDENTIFIED BY '%s';", "letmein"),
    ("password", "get(url, auth=('me', '%s'))", "letmein"),
    ("password", "\nspring.datasource.password=%s\n", "swordfish"),
    ("password", "db:\n  password: %s\n", "swordfish"),
    ("password", "{ user: 'me', pass: '%s' }", "letmein"),
    ("password", '["psql", "--password", "%s"]', "letmein"),
    ("password", "JWT_SECRET=%s", "letmein"),
]
EVERY = [(kind, "%s", token) for kind, token in TOKENS] + IN_CONTEXT


def private_keys(encoding):
    formats = serialization.PrivateFormat
    edwards = ed25519.Ed25519PrivateKey.generate()
    others = [ec.generate_private_key(ec.SECP256R1()), rsa.generate_private_key(65537, 2048)]
    pairs = [(key, formats.PKCS8) for key in (edwards, *others)]
    pairs += [(key, formats.TraditionalOpenSSL) for key in others]
    pairs += [(edwards, formats.OpenSSH)] * (encoding is serialization.Encoding.PEM)
    return [key.private_bytes(encoding, form, serialization.NoEncryption()) for key, form in pairs]
