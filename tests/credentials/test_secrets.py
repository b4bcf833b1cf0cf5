import bz2
import gzip
import io
import json
import lzma
import random
import tarfile
import tracemalloc
import zipfile
import zlib
from base64 import b64encode
from compression import zstd
from itertools import pairwise

import pytest
from cryptography.hazmat.primitives.serialization import Encoding

from bundle_format.errors import UsageError
from bundle_format.limits import Limits
from bundle_format.values import to_base64url
from owp_verify.credentials.rules import RULES
from owp_verify.credentials.scan import BLOCK_BYTES
from owp_verify.producer.secrets import UNSCANNED, find, mask, mask_stream, refuse
from tests.support.fake_secrets import ALNUM, EVERY, TOKEN, TOKENS, hexes, private_keys, some
from tests.support.paths import ROOT

MARKER = b"[masked:github-token]"
PEMS = [key.decode() for key in private_keys(Encoding.PEM)]
each_credential = pytest.mark.parametrize(
    ("kind", "around", "secret"), EVERY, ids=[f"{n}-{case[0]}" for n, case in enumerate(EVERY)]
)


def kinds(content, **options):
    return [secret.kind for secret in find([content], **options)]


def zipped(files, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def test_every_kind_has_a_sample():
    assert {rule.kind for rule in RULES} == {kind for kind, *_ in EVERY}


@each_credential
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_just_the_credential_is_masked(kind, around, secret, encoding):
    text = f"first\nthen {around}"
    masked = mask((text % secret).encode(encoding))
    assert masked.decode(encoding) == text % f"[masked:{kind}]"
    assert mask(masked) is masked


@each_credential
def test_json_stays_json_at_any_depth(kind, around, secret):
    text = f"line\n{around}\t"
    once = json.dumps({"output": text % secret}).replace("/", "\\/")
    assert json.loads(mask(once.encode()))["output"] == text % f"[masked:{kind}]"
    twice = json.loads(json.loads(mask(json.dumps(once).encode())))
    assert twice["output"] == text % f"[masked:{kind}]"


def test_tokens_are_found_in_binary_and_after_escapes():
    chance = random.Random(1)
    for kind, token in TOKENS:
        for before in (chance.randbytes(50), b"\x1b[32m", b"key%3D", b"x" * 99, b"MY_VAR_"):
            assert kinds(before + token.encode() + b"\0" + chance.randbytes(50)) == [kind]


def test_masking_never_breaks_json_and_leaves_nothing_to_find():
    chance = random.Random(2)
    words = [around % secret for _, around, secret in EVERY] + PEMS[:2]
    words += [
        "password=",
        "password:",
        "token=",
        "://u:",
        "@h",
        "\\",
        '"',
        "\n",
        " ",
        "Ú",
        "😀",
    ] * 8
    words += ["pm_" + some(36), "pi" + hexes(32), "PASSWORD=", "curl -u a:", "12345678"] * 4
    for glue in ("", "\n") * 1500:
        texts = [glue.join(chance.choices(words, k=chance.randint(1, 4))) for _ in range(3)]
        value = {texts[0]: 123456789012345678, "a": [texts[1], 12345678, texts[2]]}
        raw = json.dumps(value, ensure_ascii=chance.random() < 0.5, separators=(",", ":")).encode()
        masked = mask(raw)
        (_, number), (_, items) = json.loads(masked).items()
        assert (number, items[1], len(items)) == (123456789012345678, 12345678, 3)
        assert not glue or kinds(masked) == [], raw


@pytest.mark.parametrize("pem", PEMS, ids=range(len(PEMS)))
def test_private_keys_in_the_forms_that_logs_have(pem):
    lines = pem.splitlines()
    assert mask(f"a\n{pem}b".encode()) == b"a\n[masked:private-key]\nb"
    for text in (
        pem.replace("\n", "\r\n"),
        "\n".join(lines[:-1]),
        "\n".join(f"+{line}" for line in lines),
        "\n".join(f"{number:6}→{line}" for number, line in enumerate(lines)),
        json.dumps(pem),
        json.dumps(lines),
        "\n".join(json.dumps({"time": 1, "line": line}) for line in lines),
    ):
        assert kinds(text.encode()) == ["private-key"]
        masked = mask(text.encode()).decode()
        assert not [line for line in lines[1:-1] if len(line) > 8 and line in masked]


def test_private_keys_in_der():
    for der in private_keys(Encoding.DER):
        assert mask(b"\0\1" + der + b"\2") == b"\0\1[masked:private-key]\2"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-be"])
def test_a_credential_may_lie_across_any_border(encoding):
    chance = random.Random(3)
    secrets = f"{TOKEN} {json.dumps(PEMS[2].splitlines())}\n{PEMS[2]}{TOKEN}".encode(encoding)
    for shift in (0, 1, 2, 20, 41, 90, 150, 1801, 3500):
        lead, tail = b"\n" * (BLOCK_BYTES - shift), b"\n" * 50_000
        content = lead + secrets + tail
        cuts = [0, *sorted(chance.sample(range(len(lead) - 9, len(lead) + 99), 5)), len(content)]
        chunks = [content[a:b] for a, b in pairwise(cuts)]
        assert b"".join(mask_stream(chunks)) == lead + mask(secrets) + tail
        moved = [
            one._replace(offset=one.offset + len(lead), line=one.line + len(lead))
            for one in find([secrets])
        ]
        assert list(find(chunks)) == moved
        assert len(moved) == 4


def test_a_finding_has_its_place_and_not_its_value():
    (secret,) = find([b"a\nb\nc ", TOKEN[:9].encode(), TOKEN[9:].encode()])
    assert secret == ("github-token", 6, 3, ())
    with pytest.raises(UsageError, match=r"the order holds .* \(github-token\) at line 2") as error:
        refuse(f"\n{TOKEN}".encode(), "the order")
    assert TOKEN[4:12] not in str(error.value)


@pytest.mark.parametrize("comment", ["gitleaks:allow", "pragma: allowlist secret", "nosec"])
def test_no_comment_hides_a_finding(comment):
    assert kinds(f"x = '{TOKEN}'  # {comment}".encode()) == ["github-token"]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "https://example.test:8080/a@b ssh://git@host/repo git@host:repo",
        "postgres://user:${DB_PASSWORD}@db postgres://user:***@db postgres://u:<password>@db",
        'Authorization: Bearer $TOKEN; "Authorization": "[REDACTED]"; Authorization: Bearer token',
        'password = getpass("Password: "); connect(password=self.password, token=args.api_token)',
        "def sign(private_key: Ed25519PrivateKey, password: Optional[str]) -> None:",
        '{"max_tokens": 4096, "password": 12345678, "token": "short", "password": "Password"}',
        "PASSWORD: ${{ secrets.PASSWORD }}\nTOKEN=/run/secrets/github_token\nPWD=/home/me/src",
        "HEADER = '-----BEGIN PRIVATE" + " KEY-----'\nsha = '" + hexes(64) + "'",
        "OMEGAMUSICALASIA" + "NHORIZONTALLYAGGRAVATED; this.passphrase = options.passphrase;",
        "ghp_" + "x" * 36 + " task-" + hexes(32),
        f'{{"digest":"{hexes(64)}","signer_key_id":"ed25519:{hexes(64)}","d":"{hexes(64)}"}}',
    ],
)
def test_clean_text_is_returned_as_it_is(text):
    content = text.encode()
    assert mask(content) is content
    refuse(content, "it")


def test_random_values_under_any_key_name_are_found():
    chance = random.Random(6)
    for alphabet in (ALNUM, ALNUM + "+/", ALNUM + "-_", ALNUM[:26] + ALNUM[52:]):
        values = ["".join(chance.choices(alphabet, k=chance.randint(24, 60))) for _ in range(300)]
        assert sum(not kinds(f"STRIPE_KEY={value}".encode()) for value in values) <= 9


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(
            (name, some(42) + "A")
            for name in ("PUBLIC_KEY", "sshPublicKey", "MAINTAINER_KEY", "pub-key")
        ),
        *((name, some(32)) for name in ("KEY_ID", "STRIPE_KEY_ID", "cache_key", "S3Key", "key")),
        *(("BUILD_KEY", digest) for digest in (hexes(40), hexes(64), f"sha256-{some(43)}")),
        ("OTHER_KEY", f"ed25519:{hexes(64)}"),
        ("request_key", hexes(32)),
        ("META_KEY", "io.modelcontextprotocol/protocolVersion"),
        ("edwards_key", "ed25519.Ed25519PublicKey"),
    ],
)
def test_no_digest_id_or_public_key_is_taken_for_a_secret_key(name, value):
    for text in (f"{name}={value}", json.dumps(f"a\n{name}: {value}"), json.dumps({name: value})):
        assert kinds(text.encode()) == []


def test_no_signature_or_public_key_is_a_false_alarm_whatever_it_contains():
    chance, tried = random.Random(4), 0
    tokens = [token for _, token in TOKENS if token.replace("-", "").replace("_", "").isalnum()]
    for member, size in (("signature", 64), ("sig", 64), ("public_key", 32)):
        for token in tokens:
            value = to_base64url(chance.randbytes(size))
            for at in range(len(value) - len(token)):
                unlucky = value[:at] + token + value[at + len(token) :]
                assert kinds(json.dumps({member: unlucky}).encode()) == []
                tried += 1
    assert tried > 2000


def test_random_and_encoded_bytes_are_clean():
    noise = random.Random(5).randbytes(3 << 20)
    unlucky = b"".join(b64encode(noise[:99]) + token.encode() for token in ("AIza" + some(35),) * 9)
    for content in (
        noise,
        b64encode(noise),
        to_base64url(noise).encode(),
        noise.hex().encode(),
        unlucky,
    ):
        assert kinds(content) == []


def test_the_projects_own_code_and_fixtures_are_clean():
    root = ROOT
    paths = [*root.glob("owp_verify/**/*.py"), *root.glob("fixtures/accepted*/*.*")]
    assert len(paths) > 100
    assert {path.name for path in paths if kinds(path.read_bytes())} <= {"rules.py"}


@pytest.mark.parametrize("module", [gzip, bz2, lzma, zstd])
def test_compressed_content_is_scanned(module):
    *_, secret = find([module.compress(f"{'a' * 999}\n{TOKEN}\n".encode())])
    assert (secret.kind, secret.line, len(secret.inside)) == ("github-token", 2, 1)


def test_nested_archives_name_the_way_to_the_credential():
    inner, buffer = zipped({"clean": "a", f"{TOKEN}/.env": f"A=1\n{TOKEN}"}), io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
        entry = tarfile.TarInfo("logs.zip")
        entry.size = len(inner)
        tar.addfile(entry, io.BytesIO(inner))
    *_, deepest = find([buffer.getvalue()])
    assert str(deepest).endswith(f"line 2 in {MARKER.decode()}/.env in logs.zip in the gzip stream")


def test_a_damaged_archive_is_scanned_as_far_as_it_goes():
    whole = gzip.compress(f"{'a' * 999} {TOKEN} {some(9999)}".encode())
    assert kinds(whole[:2000]) == ["github-token"]
    assert kinds(b"PK\3\4 " + TOKEN.encode()) == ["github-token", UNSCANNED]
    assert kinds(zstd.compress(b"clean" * 99)[:6] + bytes(range(99))) == []


def test_what_unpacks_past_the_limits_is_a_finding():
    nested = b"clean"
    for _ in range(8):
        nested = gzip.compress(nested)
    assert kinds(nested) == [UNSCANNED]
    assert kinds(gzip.compress(bytes(4 << 20)), limits=Limits(buffer_bytes=1000)) == [UNSCANNED]


def test_zip_members_of_every_method_are_scanned_or_refused():
    files = {"a": f"{'a' * 999} {TOKEN}"}
    assert kinds(zipped(files, zipfile.ZIP_BZIP2)) == ["github-token"]
    assert kinds(zipped(files, zipfile.ZIP_ZSTANDARD))[-1] == "github-token"
    assert kinds(zipped(files, zipfile.ZIP_LZMA)) == [UNSCANNED]
    assert kinds(zipped(files)[:-30]) == kinds(b"7z\xbc\xaf\x27\x1c\0\4") == [UNSCANNED]


@pytest.mark.parametrize("method", [zipfile.ZIP_BZIP2, zipfile.ZIP_ZSTANDARD])
def test_a_zip_member_is_unpacked_in_little_memory(method):
    bomb = zipped({"a": bytes(24 << 20)}, method)
    tracemalloc.start()
    found = kinds(bomb, limits=Limits(buffer_bytes=1 << 20))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found == [UNSCANNED] and peak < 12 << 20


def test_an_xz_stream_gets_no_more_memory_than_the_limit():
    packed = bytearray(lzma.compress(b"clean"))
    packed[16] = 38  # the first block asks for a window of 2 GiB
    packed[20:24] = zlib.crc32(packed[12:20]).to_bytes(4, "little")
    assert kinds(bytes(packed)) == [UNSCANNED]


def test_a_zstd_stream_gets_no_more_memory_than_the_limit():
    asks_for_a_gibibyte = b"\x28\xb5\x2f\xfd\x00\xa0\x01\x00\x00"
    assert kinds(asks_for_a_gibibyte) == [UNSCANNED]


def test_an_index_or_header_past_the_limits_is_a_finding():
    many = zipped(dict.fromkeys((f"{number:099}" for number in range(500)), ""))
    assert kinds(many) == []
    assert (
        kinds(many, limits=Limits(members=400))
        == kinds(many, limits=Limits(index_bytes=9999))
        == [UNSCANNED]
    )
    long_name = tarfile.TarInfo("a" * 200_000).tobuf()
    assert kinds(long_name + bytes(1024)) == [UNSCANNED]


def test_members_after_an_encrypted_one_are_scanned():
    packed = bytearray(zipped({"a": "locked", "b": f"{'a' * 999} {TOKEN}"}))
    packed[packed.index(b"PK\1\2") + 8] |= 1
    assert kinds(bytes(packed)) == ["github-token"]
