"""A bundle survives ordinary handling, and what two readers could read differently does not."""

import bz2
import gzip
import io
import lzma
import shutil
import stat
import subprocess
import tarfile
import zipfile
from compression import zstd

import pytest

import owp_verify
from fixtures.builder import shapes
from fixtures.builder.case import write_files
from fixtures.builder.job import Job
from fixtures.builder.repository import zip_of
from fixtures.builder.shapes import Part, tar, tar_entry
from fixtures.builder.signing import canonical
from owp_verify import Limits
from tests.support.owp_history_tables import KEYS, assert_finding, codes, judge, outcome

PARTS = shapes.parts(Job().accepted())
FILES = shapes.members(PARTS)
TAR = tar(FILES)
KEY = KEYS["maintainer"].id
LAST = list(FILES)[-1]
LITTER = dict.fromkeys(
    ("._manifest.json", ".DS_Store", "blobs/Thumbs.db", "__MACOSX/blobs/x", "blobs/sha256/._a"),
    b"\0\5",
)
BACKWARDS = dict(reversed(FILES.items()))


def assert_same_bundle(report):
    assert (*outcome(report), report.bundle_id) == ("VERIFIED", set(), shapes.bundle_id(FILES))


def under(prefix, files=FILES):
    return {prefix + name: content for name, content in files.items()}


HANDLED = {
    "plain": TAR,
    "gzip": gzip.compress(TAR, 1),
    "gzip in two members": gzip.compress(TAR[:999], 1) + gzip.compress(TAR[999:], 1),
    "xz": lzma.compress(TAR, preset=0),
    "bzip2": bz2.compress(TAR, 1),
    "zstd": zstd.compress(TAR),
    "zstd in two frames": zstd.compress(TAR[:999]) + zstd.compress(TAR[999:]),
    "zstd after a skippable frame": b"\x50\x2a\x4d\x18\4\0\0\0size" + zstd.compress(TAR),
    "zip around its zstd": zip_of({"job.owp.tar.zst": zstd.compress(TAR)}),
    "zip around it": zip_of({"job.owp.tar": TAR}, zipfile.ZIP_DEFLATED),
    "zip around its gzip, from macOS": zip_of(
        {"a/job.tgz": gzip.compress(TAR, 1), "__MACOSX/a/._job.tgz": b""}
    ),
    "zip of its files": zip_of(under("job/", BACKWARDS | LITTER)),
    "zip with backslashes": zip_of({n.replace("/", "\\"): c for n, c in FILES.items()}),
    "backwards": tar(BACKWARDS),
    "backwards in a stream": gzip.compress(tar(BACKWARDS), 1),
    "dot prefix and litter": tar(under("./", LITTER | FILES)),
    "top folder": tar(under("my job ä/", BACKWARDS)),
    "padded to a record": TAR + bytes(10240),
    "global header": tarfile.TarInfo.create_pax_global_header({"comment": "abc"}) + TAR,
}


@pytest.mark.parametrize("content", HANDLED.values(), ids=HANDLED)
def test_ordinary_handling_keeps_id_and_verdict(content):
    assert_same_bundle(judge(content))


@pytest.mark.parametrize("form", ["plain", "xz", "zstd", "zip around it", "backwards"])
def test_pipe(form, run_verify):
    done = run_verify("-", "--key", KEY, "--id", shapes.bundle_id(FILES), stdin=HANDLED[form])
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("top", ["", "job/"])
def test_folder(tmp_path, top):
    assert_same_bundle(
        owp_verify.verify(write_files(tmp_path, under(top, FILES | LITTER)), keys=[KEY])
    )


@pytest.mark.parametrize("top", [".", "job", "a-long-name-" * 12])
@pytest.mark.parametrize(
    "command",
    [
        "tar",
        "tar --format=posix -z",
        "tar --format=ustar",
        "bsdtar",
        "bsdtar --format=pax -J",
        "bsdtar --format=zip",
    ],
)
def test_unpacked_and_packed_again_by_a_real_tool(tmp_path, command, top):
    program, *options = command.split()
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    if "ustar" in command and len(top) > 99:
        top = top[:99]
    folder, again = tmp_path / "files", tmp_path / "again"
    (folder / top).mkdir(parents=True)
    subprocess.run([program, "-xf", "-"], input=TAR, cwd=folder / top, check=True)
    subprocess.run([program, *options, "-cf", again, top], cwd=folder, check=True)
    assert_same_bundle(owp_verify.verify(again, keys=[KEY]))


def gnu_long_name(name):
    return tar_entry("././@LongLink", name.encode() + b"\0", type=tarfile.GNUTYPE_LONGNAME)


def pax(*records, kind=tarfile.XHDTYPE):
    return tar_entry("pax", b"".join(b"%d %b\n" % (len(r) + 4, r) for r in records), type=kind)


def with_field(entry, start, field, signed=False):
    block = bytearray(entry[:512])
    block[start : start + len(field)] = field
    block[148:156] = b" " * 8
    block[148:156] = b"%06o\0 " % sum(memoryview(block).cast("b" if signed else "B"))
    return bytes(block) + entry[512:]


HIDING = tar_entry("._a", tar_entry("hidden"))
SIZE, TIME = 124, 136


@pytest.mark.parametrize("start", [SIZE, TIME])
@pytest.mark.parametrize(
    "number", [b"0o1000", b"1_000", b"+1000", b"\x001000", b"\n1000", b"1000\x007", b" " * 12]
)
def test_number_that_readers_take_differently_is_damage(start, number):
    entry = with_field(HIDING, start, number.ljust(12, b"\0"))
    assert outcome(judge(tar(FILES, entry))) == ("REFUTED", {"archive-damaged"})


@pytest.mark.parametrize(
    "entry",
    [
        with_field(HIDING, SIZE, b"       1000 "),
        with_field(HIDING, SIZE, b"\x80" + (512).to_bytes(11)),
        with_field(HIDING, TIME, b"\xff" * 12),
        with_field(HIDING, 0, "._ä".encode(), signed=True),
        tar_entry("folder/", type=tarfile.AREGTYPE),
    ],
    ids=["blanks", "base 256", "before 1970", "signed checksum", "old folder"],
)
def test_header_of_another_writer_is_read(entry):
    assert_same_bundle(judge(tar(FILES, entry)))


@pytest.mark.parametrize(
    "entries",
    [
        [pax(b" path=hidden"), tar_entry("._a")],
        [pax(b"=a-value"), tar_entry("._a")],
        [pax(b"path\0x=a"), tar_entry("._a")],
        [pax(b"mtime=1")],
        [b"b" + tar_entry("a")[1:]],
    ],
    ids=["blank before a key", "empty key", "NUL in a key", "no member follows", "checksum"],
)
def test_damaged_header_is_altered(entries):
    assert outcome(judge(tar(FILES, *entries))) == ("REFUTED", {"archive-damaged"})


def test_json_is_not_taken_for_a_tar():
    content = b'{"a":"'.ljust(257, b"m") + b'ustard"}'
    assert_finding(judge(content), "not-a-bundle", "is JSON")


AMBIGUOUS = {
    "repeated name": tar(FILES, tar_entry(LAST, FILES[LAST])),
    "repeated manifest": tar(FILES, tar_entry("manifest.json", b"{}")),
    "repeated in another spelling": tar(FILES, tar_entry("./" + LAST.replace("/", "//"), b"x")),
    "folder in a file's place": tar(FILES, tar_entry(LAST, type=tarfile.DIRTYPE)),
    "symbolic link": tar(FILES, tar_entry("link", type=tarfile.SYMTYPE, linkname="manifest.json")),
    "hard link": tar(FILES, tar_entry("link", type=tarfile.LNKTYPE, linkname="manifest.json")),
    "link named as litter": tar(FILES, tar_entry("._a", type=tarfile.SYMTYPE, linkname="..")),
    "device": tar(FILES, tar_entry("device", type=tarfile.CHRTYPE)),
    "fifo": tar(FILES, tar_entry("fifo", type=tarfile.FIFOTYPE)),
    "absolute path": tar(FILES | {"/owp-fixture": b"x"}),
    "parent path": tar(FILES | {"../outside": b"x"}),
    "litter that leaves the root": tar(FILES | {"../._a": b"x"}),
    "backslash": tar(FILES | {"..\\outside": b"x"}),
    "name not UTF-8": tar(FILES | {"\udcff": b"x"}),
    "data after the end": TAR + b"x",
    "second archive after the end": TAR + bytes(9216) + TAR,
    "member after one empty block": tar(FILES, bytes(512), tar_entry("late", b"x")),
    "data in padding": tar(FILES, tar_entry("._a", b"xy", size=1)),
    "folder with content": tar(FILES, tar_entry("d", tar_entry("hidden"), type=tarfile.DIRTYPE)),
    "file named as a folder": tar(FILES, tar_entry("d/", tar_entry("hidden"))),
    "two sizes": tar(FILES, pax(b"size=0000"), tar_entry("._a", tar_entry("hidden"))),
    "two names": tar(FILES, gnu_long_name("._a"), pax(b"path=._bb"), tar_entry("._c")),
    "global name": tar(FILES, pax(b"path=._bb", kind=tarfile.XGLTYPE), tar_entry("._c")),
    "two pax headers": tar(FILES, pax(b"size=512"), pax(b"mtime=1"), tar_entry("._a"), HIDING),
    "file or folder": tar(FILES, pax(b"path=a-file"), tar_entry("d/", type=tarfile.AREGTYPE)),
    "litter under a file": tar({"manifest.json/.DS_Store": b"x"} | FILES),
    "folder under a file": tar(FILES, tar_entry(f"{LAST}/a", type=tarfile.DIRTYPE)),
    "litter in a folder's place": tar({"._job": b""} | under("._job/")),
    "file that ends in a dot": tar(FILES | {"._a/.": b""}),
    "folder or file": tar(FILES, tar_entry("d/")),
    "negative size": tar(FILES, with_field(HIDING, SIZE, b"\xff" * 12)),
    "size on disk": tar(FILES, pax(b"SCHILY.realsize=9"), tar_entry("._a")),
    "sparse file": tar(FILES, pax(b"GNU.sparse.name=manifest.json"), tar_entry("._a")),
}


@pytest.mark.parametrize("wrap", [bytes, shapes.gzipped])
@pytest.mark.parametrize("content", AMBIGUOUS.values(), ids=AMBIGUOUS)
def test_ambiguous_tar_is_altered_and_nothing_is_written(content, wrap, tmp_path, monkeypatch):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    assert outcome(judge(wrap(content))) == ("REFUTED", {"archive-ambiguous"})
    assert [path.name for path in tmp_path.rglob("*")] == ["here"]


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize(
    ("name", "mode"), [(LAST, 0), ("../a", 0), (f"{LAST}/._a", 0), ("link", stat.S_IFLNK)]
)
def test_ambiguous_zip_is_altered(name, mode):
    content = io.BytesIO(zip_of(FILES))
    with zipfile.ZipFile(content, "a") as archive:
        info = zipfile.ZipInfo(name)
        info.external_attr = mode << 16
        archive.writestr(info, b"x")
    assert outcome(judge(content.getvalue())) == ("REFUTED", {"archive-ambiguous"})


def test_link_in_a_folder_is_not_followed(tmp_path):
    folder = write_files(tmp_path / "job", FILES)
    (folder / LAST).rename(tmp_path / "outside")
    (folder / LAST).symlink_to(tmp_path / "outside")
    assert codes(owp_verify.verify(folder, keys=[KEY])) == {"archive-ambiguous", "part-missing"}


@pytest.mark.parametrize("name", ["notes.txt", shapes.blob_name(b"x"), "other/manifest.json"])
def test_unlisted_member_is_named(name):
    assert_finding(judge(FILES | {name: b"x"}), "member-unlisted", where=name)
    assert_finding(judge({name: b"x"} | FILES), "member-unlisted", where=name)


MANIFEST = FILES["manifest.json"]


@pytest.mark.parametrize(
    ("content", "verdict", "code"),
    [
        (b"", "UNKNOWN", "not-a-bundle"),
        (tar({}), "UNKNOWN", "not-a-bundle"),
        (zip_of({}), "UNKNOWN", "not-a-bundle"),
        (b"{}", "UNKNOWN", "not-a-bundle"),
        (b'{"a":' * 100_000, "UNKNOWN", "limit-exceeded"),
        (zip_of(FILES)[:-30], "UNKNOWN", "archive-truncated"),
        (zip_of(FILES)[:-1], "UNKNOWN", "archive-truncated"),
        (zip_of(FILES).replace(b"PK\1\2", b"PK\1\3"), "REFUTED", "archive-damaged"),
        (zstd.compress(TAR) + zstd.compress(bytes(512))[:-1], "UNKNOWN", "archive-truncated"),
        (zstd.compress(TAR) + b"trailing", "REFUTED", "archive-damaged"),
        (b'{"a": oops, "b": 1}', "UNKNOWN", "json-invalid"),
        (b'{"a": 1} more', "UNKNOWN", "json-invalid"),
        (b'{"a": "\xff"}', "UNKNOWN", "json-invalid"),
        (dict(list(FILES.items())[1:]), "UNKNOWN", "part-missing"),
        (shapes.members(PARTS, format="owp-bundle/2", more=1), "UNKNOWN", "version-unsupported"),
        (shapes.members(PARTS, profile="later/9"), "UNKNOWN", "version-unsupported"),
        ([*PARTS, Part("later-proof", "proof.bin", b"x")], "UNKNOWN", "version-unsupported"),
        (shapes.members(PARTS, verdict="VERIFIED"), "REFUTED", "manifest-invalid"),
        (FILES | {"manifest.json": b'{"parts":[],' + MANIFEST[1:]}, "REFUTED", "duplicate-key"),
        (FILES | {LAST: FILES[LAST] + b" "}, "REFUTED", "part-altered"),
        (shapes.gzipped(TAR)[:-8] + bytes(8), "REFUTED", "archive-damaged"),
        (shapes.gzipped(TAR) + b"trailing", "REFUTED", "archive-damaged"),
        (
            tar(FILES, tar_entry("pax", b"0 a=b\n", type=tarfile.XHDTYPE)),
            "REFUTED",
            "archive-damaged",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unusable_input_gets_a_verdict(content, verdict, code):
    assert outcome(judge(content)) == (verdict, {code})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_json_file_that_is_cut_anywhere_is_called_cut_short(encoding):
    text = '{"a": [true, null, -1.5e+3, {}], "é😀": "x\\\\\\"\\u00e9\\ud83d\\ude00"}'
    content = text.encode(encoding)
    for end in range(4, len(content)):
        assert codes(judge(content[:end])) == {"archive-truncated"}, content[:end]


def test_zstd_bundle_in_a_folder_of_many_is_verified(tmp_path, run_verify):
    (tmp_path / "a.owp.tar.zst").write_bytes(HANDLED["zstd"])
    (tmp_path / "b.owp.tar").write_bytes(TAR)
    done = run_verify(tmp_path, "--key", KEY, "--format", "json")
    assert (done.returncode, done.stdout.count(shapes.bundle_id(FILES))) == (0, 2)


def test_no_cut_of_a_long_name_shows_the_start_of_a_credential():
    token = "ghp_" + "Zq7" * 12
    for before in ("a" * 4060 + "/", "a " * 2035):
        link = tarfile.TarInfo(f"{before}{token}/{'x' * 99}")
        link.type = tarfile.SYMTYPE
        report = judge(link.tobuf(tarfile.PAX_FORMAT) + TAR)
        assert codes(report) == {"archive-ambiguous"}
        assert "ghp_" not in repr(report) and "characters in all" in report.findings[0].where


def test_manifest_that_gives_one_content_two_sizes_is_invalid():
    entry = {"role": "source", "name": "a", "sha256": "0" * 64, "size": 1}
    manifest = {"format": "owp-bundle/1", "profile": "", "damage": []}
    content = canonical(manifest | {"parts": [entry, entry | {"size": 2}]})
    assert_finding(judge(FILES | {"manifest.json": content}), "manifest-invalid", "two sizes")


@pytest.mark.parametrize(
    ("limit", "content"),
    [
        ({"members": 5}, TAR),
        ({"total_bytes": 1 << 20}, gzip.compress(TAR + bytes(4 << 20), 1)),
        ({"part_bytes": 5000}, TAR),
        ({"buffer_bytes": 5000}, HANDLED["backwards in a stream"]),
        ({"header_bytes": 5}, HANDLED["global header"]),
        ({"wrappers": 1}, gzip.compress(HANDLED["gzip"], 1)),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else "",
)
def test_input_past_a_limit_is_unknown_and_the_limit_named(limit, content):
    assert_same_bundle(judge(content))
    report = judge(content, limits=Limits(**limit))
    assert report.verdict.name == "UNKNOWN"
    assert_finding(report, "limit-exceeded", "{}={}".format(*next(iter(limit.items()))))
