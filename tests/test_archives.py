"""A zip or tar file is read in place, and gives what the unpacked folder would."""

import io
import os
import shutil
import struct
import subprocess
import tarfile
import zipfile

import pytest
from builders import TINY, column_of, moving_patch, rejects_of, run_main, write_frames, write_video
from corpora import phoenix, write_text
from elan_files import tier, write_eaf

import signreel
from signreel import storage
from signreel.datasets.annotations.clips import read_document
from signreel.datasets.corpus import read_corpus
from signreel.errors import UsageError
from signreel.options import SourceOptions
from signreel.storage import archives

KINDS = ["deflated.zip", "stored.zip", "plain.tar"]


def pack(folder, archive, top=None):
    """Put a folder's files in an archive, below the folder `top`, which by default has the folder's own name."""
    top = folder.name if top is None else top
    if archive.suffix == ".tar":
        with tarfile.open(archive, "w") as tar:
            tar.add(folder, top or ".")
        return archive
    compression = zipfile.ZIP_STORED if "stored" in archive.name else zipfile.ZIP_DEFLATED
    with zipfile.ZipFile(archive, "w", compression) as file:
        for path in sorted(folder.rglob("*")):
            file.write(path, os.path.join(top, path.relative_to(folder)))
    return archive


def zip_of(archive, members):
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as file:
        for name, content in members.items():
            file.writestr(name, content)
    return archive


def rows(out):
    clips = signreel.load(out)
    return list(clips.columns(*clips.column_names))


def listing(source, **options):
    corpus = read_corpus(source, SourceOptions(**options))
    return [(clip.id, clip.split, clip.label, clip.path, clip.stamp == storage.MISSING) for clip in corpus.clips]


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unpacked") / "corpus"
    write_video(folder / "train/Größe/a.mp4", moving_patch(4))
    write_video(folder / "train/rain/b.mp4", moving_patch(5))
    write_frames(folder / "test/rain/c", moving_patch(3))
    (folder / "train/rain/broken.mp4").write_bytes(b"x")
    (folder / "train/rain/._b.mp4").write_bytes(b"x")
    signreel.prepare(folder, folder.with_name("set"), **TINY)
    return folder


@pytest.mark.parametrize("name", KINDS)
def test_an_archive_gives_the_folders_rows_and_can_be_rerun_recropped_and_removed_from(corpus, tmp_path, name):
    archive = pack(corpus, tmp_path / name)
    out = tmp_path / "set"
    signreel.prepare(archive, out, **TINY)
    assert rows(out) == rows(corpus.with_name("set"))
    assert rejects_of(out) == rejects_of(corpus.with_name("set"))

    changed = shutil.copytree(corpus, tmp_path / "changed/corpus")
    write_video(changed / "train/rain/b.mp4", moving_patch(6))
    pack(changed, archive)
    assert signreel.prepare(archive, out, **TINY).kept_clips == 2
    assert column_of(out, "num_frames")["train/rain/b"] == 6

    signreel.remove(out, ids=write_text(tmp_path / "ids.txt", "train/rain/b"))
    signreel.prepare(archive, out, **TINY)
    assert signreel.load(out).ids == ["train/Größe/a", "test/rain/c"]

    moved = archive.rename(tmp_path / f"moved-{name}")
    boxes = write_text(tmp_path / "boxes.csv", "id,x0,y0,x1,y1", "train/Größe/a,0,0,50,50", "test/rain/c,0,0,50,50")
    assert signreel.recrop(out, boxes, tmp_path / "recropped", source_root=moved, workers=1).counts.written == 2


@pytest.mark.parametrize("name", KINDS)
@pytest.mark.parametrize("top", ["", "corpus"])
def test_a_published_corpus_is_recognised_in_an_archive(tmp_path, name, top):
    phoenix(tmp_path / "corpus")
    assert listing(pack(tmp_path / "corpus", tmp_path / name, top)) == listing(tmp_path / "corpus")


@pytest.mark.parametrize("name", KINDS)
def test_spans_of_a_packed_recording_are_found_by_seeking(tmp_path, name):
    write_video(tmp_path / "talks/talk.mp4", moving_patch(50), options={"g": "5"})
    write_eaf(tmp_path / "talks/talk.eaf", tier("gloss", ("a1", 1400, 1600, "B"), ("a2", 200, 400, "A")))
    archive = pack(tmp_path / "talks", tmp_path / name)
    signreel.prepare(archive, tmp_path / "packed", annotations=archive, **TINY)
    signreel.prepare(tmp_path / "talks", tmp_path / "unpacked", annotations=tmp_path / "talks", **TINY)
    assert rows(tmp_path / "packed") == rows(tmp_path / "unpacked")


def test_a_table_may_lie_in_an_archive_or_point_into_one(corpus, tmp_path):
    archive = pack(corpus, tmp_path / "corpus.zip")
    table = write_text(tmp_path / "clips.csv", "id,path", "b,train/rain/b")
    assert listing(table, source_root=archive) == [("b", "train", "", "train/rain/b.mp4", False)]
    with zipfile.ZipFile(archive, "a") as file:
        file.writestr("corpus/tables/clips.csv", "id,path\nb,../train/rain/b.mp4\nout,../../../clips.csv")
    assert [row[-1] for row in listing(archive / "corpus/tables/clips.csv")] == [False, True]


def test_an_archives_only_folder_is_its_split_if_it_is_named_so(corpus, tmp_path):
    assert [row[:3] for row in listing(pack(corpus / "test", tmp_path / "a.zip"))] == [("test/rain/c", "test", "rain")]


def test_a_link_to_an_archive_keeps_its_name_and_a_folder_may_be_named_like_one(corpus, tmp_path):
    pack(corpus, tmp_path / "a.zip").rename(tmp_path / "blob")
    (tmp_path / "link.zip").symlink_to("blob")
    shutil.copytree(corpus, tmp_path / "folder.zip")
    assert listing(tmp_path / "link.zip") == listing(tmp_path / "folder.zip") == listing(corpus)


def test_names_are_read_as_macos_and_powershell_write_them(tmp_path):
    archive = zip_of(tmp_path / "a.zip", {"Gr____e/a.mp4": b"x", "b\\c.mp4": b"x", "__MACOSX/b/._c.mp4": b"x"})
    archive.write_bytes(archive.read_bytes().replace(b"____", "öß".encode()))
    assert [row[0] for row in listing(archive)] == ["Größe/a", "b/c"]


def test_a_members_name_or_link_never_leads_outside(corpus, tmp_path):
    video = corpus / "train/rain/b.mp4"
    (tmp_path / "in").mkdir()
    with tarfile.open(tmp_path / "in/a.tar", "w") as tar:
        for name in ("../up.mp4", f"{tmp_path}/absolute.mp4"):
            info = tarfile.TarInfo(name)
            info.size = video.stat().st_size
            tar.addfile(info, io.BytesIO(video.read_bytes()))
        for name, kind, target in [
            ("out.mp4", tarfile.SYMTYPE, video),
            ("in.mp4", tarfile.SYMTYPE, "up.mp4"),
            ("loop.mp4", tarfile.LNKTYPE, "loop.mp4"),
        ]:
            info = tarfile.TarInfo(name)
            info.type = kind
            info.linkname = str(target)
            tar.addfile(info)
    signreel.prepare(tmp_path / "in/a.tar", tmp_path / "set", **TINY)
    assert sorted(signreel.load(tmp_path / "set").ids) == ["in", f"{tmp_path}/absolute"[1:], "up"]
    assert {row["reason"] for row in rejects_of(tmp_path / "set").values()} == {"missing"}
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in", "set"]


def test_a_tar_whose_members_have_no_times_shows_a_change_of_the_same_size(tmp_path):
    stamps = set()
    for number, content in enumerate([b"a", b"b"]):
        with tarfile.open(tmp_path / "a.tar", "w") as tar:
            info = tarfile.TarInfo("a.pose")
            info.size = 1
            tar.addfile(info, io.BytesIO(content))
        os.utime(tmp_path / "a.tar", (number, number))
        stamps.add(read_corpus(tmp_path / "a.tar").clips[0].stamp)
    assert len(stamps) == 2


def test_a_damaged_or_huge_member_is_rejected_and_the_rest_go_on(corpus, tmp_path):
    video = (corpus / "train/rain/b.mp4").read_bytes()
    huge = bytes(archives.ANY_RATIO_BYTES + 1)
    members = {"damaged.mp4": video, "good.mp4": video, "huge.mp4": huge, "lying.mp4": huge + b"more"}
    content = bytearray(zip_of(tmp_path / "a.zip", members).read_bytes())
    content[200:220] = bytes(20)
    (tmp_path / "a.zip").write_bytes(content.replace(struct.pack("<I", len(huge) + 4), struct.pack("<I", 100)))
    signreel.prepare(tmp_path / "a.zip", tmp_path / "set", max_rejects=1, **TINY)
    assert signreel.load(tmp_path / "set").ids == ["good"]
    rejects = rejects_of(tmp_path / "set")
    assert (rejects["huge"]["reason"], "past the limit of 50" in rejects["huge"]["detail"]) == ("too_large", True)
    assert all("damaged in the archive" in rejects[name]["detail"] for name in ("damaged", "lying"))


def test_a_huge_table_in_an_archive_is_refused_in_one_line(tmp_path):
    archive = zip_of(tmp_path / "a.zip", {"clips.csv": bytes(archives.ANY_RATIO_BYTES + 1)})
    result = run_main("prepare", archive / "clips.csv", tmp_path / "set")
    assert (result.stderr.count("\n"), "past the limit" in result.stderr) == (1, True)


def with_central_field(archive, offset, value):
    """Set a two-byte field in the first entry of a zip file's central directory."""
    content = bytearray(archive.read_bytes())
    struct.pack_into("<H", content, content.index(b"PK\x01\x02") + offset, value)
    archive.write_bytes(content)


@pytest.mark.parametrize(
    ("offset", "value", "cause"), [(8, 1, "has a password"), (10, 9, "in another way"), (34, 1, "split into parts")]
)
def test_a_zip_that_cannot_be_read_in_place_gets_the_command_that_unpacks_it(tmp_path, offset, value, cause):
    archive = zip_of(tmp_path / "a.zip", {"a.mp4": b"x"})
    with_central_field(archive, offset, value)
    with pytest.raises(UsageError, match=f"{cause}.*unpack it with: unzip {archive} -d {tmp_path}$"):
        read_corpus(archive)
    (tmp_path / "a.z01").touch()
    with pytest.raises(UsageError, match=f"unpack it with: 7z x {archive}"):
        read_corpus(archive)


@pytest.mark.parametrize("name", ["a.tar.gz", "secretly-compressed.tar"])
def test_a_compressed_tar_gets_a_command_that_works(corpus, tmp_path, name):
    with tarfile.open(tmp_path / name, "w:gz") as tar:
        tar.add(corpus, "corpus")
    with pytest.raises(UsageError, match="unpack it with: ") as caught:
        read_corpus(tmp_path / name)
    subprocess.run(str(caught.value).partition("unpack it with: ")[2], shell=True, check=True)
    assert listing(tmp_path / "corpus") == listing(corpus)


@pytest.mark.parametrize("name", KINDS)
@pytest.mark.parametrize("kept_bytes", [0, 1024, 2200, 5000])
def test_an_archive_that_is_cut_short_is_refused_and_not_read_in_part(corpus, tmp_path, name, kept_bytes):
    archive = pack(corpus, tmp_path / name)
    archive.write_bytes(archive.read_bytes()[:kept_bytes])
    with pytest.raises(UsageError, match="cut short"):
        read_corpus(archive)


def test_an_archive_within_an_archive_gets_the_outer_ones_command(tmp_path):
    archive = zip_of(tmp_path / "outer.zip", {"inner.zip": b"x"})
    with pytest.raises(UsageError, match=f"still packed; unpack it with: unzip {archive} "):
        read_corpus(archive)


def test_a_remote_archive_that_was_replaced_is_seen_after_a_refresh(tmp_path):
    archive = f"memory://{tmp_path.name}/a.zip"
    member = f"{archive}/a.mp4"
    storage.write_bytes(archive, zip_of(tmp_path / "old.zip", {"a.mp4": b"old"}).read_bytes())
    assert storage.find(member).size == 3
    storage.write_bytes(archive, zip_of(tmp_path / "new.zip", {"a.mp4": b"longer"}).read_bytes())
    storage.refresh(member)
    assert storage.read_bytes(member) == b"longer"


@pytest.mark.parametrize("name", ["a.eaf", "a.srt"])
def test_a_missing_annotation_file_has_the_same_cause_wherever_it_was_to_be(tmp_path, name):
    archive = zip_of(tmp_path / "a.zip", {"a.mp4": b"x"})
    for folder in [tmp_path, archive, f"memory://{tmp_path.name}"]:
        with pytest.raises(UsageError, match=r"cannot be opened \(No such file or directory\)"):
            read_document(f"{folder}/{name}")
