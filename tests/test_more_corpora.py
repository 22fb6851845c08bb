"""The corpora of isolated signs and of YouTube and television, from their real tables where there are any."""

import json
import shutil

import pytest
from builders import TINY, touch
from corpora import write_text
from numbered import number_in, write_numbered

import signreel
from signreel.datasets.corpus import read_corpus
from signreel.errors import UsageError
from signreel.options import SourceOptions
from signreel.storage import MISSING


@pytest.fixture
def real(data, tmp_path):
    def copy(name, folder, *media):
        shutil.copytree(data / "tables" / name, tmp_path / folder, copy_function=shutil.copyfile, dirs_exist_ok=True)
        (tmp_path / folder).chmod(0o755)
        touch(tmp_path, *media)
        corpus = read_corpus(tmp_path)
        assert corpus.layout == name
        return corpus

    return copy


def present(corpus):
    return [clip for clip in corpus.clips if clip.stamp != MISSING]


def described(clip):
    return clip.id, clip.label, clip.split, clip.signer


def test_asl_citizen(real):
    (clip,) = present(
        real("asl-citizen", "ASL_Citizen/splits", "ASL_Citizen/videos/4.7299129501965353e-7-seedSOUR.mp4")
    )
    assert described(clip) == ("4.7299129501965353e-7-seedSOUR", "SOUR", "train", "P52")
    assert json.loads(clip.extra) == {"asl-lex code": "F_03_060"}


def test_autsl(real, tmp_path):
    write_text(tmp_path / "a/val_gt.csv", "signer1_sample1,136")
    write_text(tmp_path / "a/ground_truth.csv", "signer6_sample1,0")
    videos = "val/signer1_sample1_color.mp4", "val/signer1_sample1_depth.mp4", "test/signer6_sample1_color.mp4"
    corpus = real("autsl", "labels", *videos)
    test, dev = present(corpus)
    assert (described(test), json.loads(test.extra)["english"]) == (
        ("signer6_sample1", "abla", "test", "signer6"),
        "sister",
    )
    assert (dev.path, dev.split, json.loads(dev.extra)["class_id"], len(corpus.clips)) == (videos[0], "dev", "136", 222)


def test_ms_asl(real):
    corpus = real("ms-asl", "MS-ASL", "v/ASL ABSENT [ri3NrdgfAtE].webm", "v/YR6sQXnDmzU.mp4")
    first = present(corpus)[0]
    assert (described(first), first.start, first.end) == (("ri3NrdgfAtE@0-1.277", "absent", "dev", "114"), 0, 1.277)
    assert first.region((202, 360)) == pytest.approx((1.7, 78.8, 202, 359.2), abs=0.1)
    assert (len(corpus.clips), {len(clip.id.partition("@")[0]) for clip in corpus.clips}) == (265, {11})
    assert "v/YR6sQXnDmzU.mp4" in {clip.path for clip in present(corpus)}


def test_csl_daily(real, tmp_path):
    media = "sentence/frames_512x512/S000028_P0004_T00/000000.jpg", "sentence-crop/S000057_P0004_T00.mp4"
    corpus = real("csl-daily", "sentence_label", *media)
    assert (len(present(corpus)), corpus.notes[0]) == (2, "the clips have no labels, since video_map.txt was not found")
    row = '0|S000028_P0004_T00|52|你们  好|" 你 们 好|" 你们 好|w r a'
    write_text(tmp_path / "sentence_label/video_map.txt", "index|name|length|gloss|char|word|postag", row)
    (clip,) = read_corpus(tmp_path).clips
    assert described(clip) == ("S000028_P0004_T00", "你们 好", "train", "P0004")
    assert json.loads(clip.extra)["translation"] == '"你们好'


def test_slovo(real):
    corpus = real("slovo", "slovo", "slovo/train/5588ffe4-5634-4895-a0b2-d4d50e37d5cf.mp4")
    (clip,) = present(corpus)
    assert (clip.label, clip.split, clip.signer, clip.end) == ("К", "train", "db573f94204e56e0cf3fc2ea000e5bdc", None)  # noqa: RUF001
    assert ({clip.split for clip in corpus.clips}, "share" in corpus.notes[0]) == ({"train", "test"}, True)


def test_only_slovos_full_videos_are_cut(tmp_path):
    rows = (f"{name}\tyes\tu\t10.0\tTrue\t30\t40" for name in ("full", "trimmed"))
    write_text(tmp_path / "s/annotations.csv", "attachment_id\ttext\tuser_id\tlength\ttrain\tbegin\tend", *rows)
    write_numbered(tmp_path / "s/full.mp4", range(60), rate=30)
    write_numbered(tmp_path / "s/trimmed.mp4", range(30, 40), rate=30)
    signreel.prepare(tmp_path / "s", tmp_path / "out", **TINY)
    assert [list(map(number_in, clip.frames)) for clip in signreel.load(tmp_path / "out")] == [list(range(30, 40))] * 2


def test_the_real_tables_of_how2sign_and_phoenix_t(real, tmp_path):
    clips = real("how2sign", "text", "raw/-d5dN54tH2E-1-rgb_front.mp4").clips
    assert (len(clips), clips[1].start, clips[1].label) == (200, 20.65, "I call it painting the wall.")
    shutil.rmtree(tmp_path / "text")
    clips = real("phoenix-2014t", "annotations/manual").clips
    assert (len(clips), clips[0].signer, clips[0].label[:12], clips[0].start) == (100, "Signer01", "REGEN SCHNEE", None)


def test_tables_that_only_have_a_corpus_s_file_name(tmp_path):
    touch(tmp_path, "a.mp4", "a.eaf", "split_1.txt")
    for name in ("train.csv", "annotations.csv", "train_labels.csv"):
        assert read_corpus(write_text(tmp_path / name, "path,label", "a.mp4,x")).layout == "table"
    assert read_corpus(tmp_path).layout == "folder"


def test_openasl(tmp_path):
    vids = [f"{yid}-00:00:14.100-00:01:17.266" for yid in ("1nFdgokPwBw", "-cutcutcut0")]
    rows = (f"{vid}\t{vid[:11]}\t00:00:14.100\t00:01:17.266\tHello, all.\thello , all .\t\tvalid" for vid in vids)
    write_text(
        tmp_path / "data/openasl-v1.0.tsv", "vid\tyid\tstart\tend\traw-text\ttokenized-text\tgloss\tsplit", *rows
    )
    write_text(tmp_path / "data/bbox-v1.0.json", json.dumps({vid: [0.1, 0.2, 0.5, 1] for vid in vids}))
    touch(tmp_path, "raw/1nFdgokPwBw.mp4", f"clips/{vids[1].replace(':', '%')}.mp4")
    long, cut = present(read_corpus(tmp_path))
    assert (described(long), long.start, long.end) == ((vids[0], "Hello, all.", "dev", None), 14.1, 77.266)
    assert (long.box, cut.id, cut.end, cut.box) == ((0.1, 0.2, 0.5, 1), vids[1], None, None)


def test_sem_lex(tmp_path):
    rows = ["a,1,900,train,asllex,na", 'b,2,900,train,freetext," x, y"', 'b,2,900,test,freetext,"x, y"']
    rows += ["a,1,900,train,asllex,na", "a,1,900,train,freetext,none"]
    header = ",video_id,signer_id,duration,split,label_type,label"
    write_text(tmp_path / "semlex_metadata.csv", header, *(f"{n},{row}" for n, row in enumerate(rows)))
    touch(tmp_path, "train/a.webm", "train/b.webm", "test/b.webm", "poses/train/a.npy")
    corpus = read_corpus(tmp_path)
    clips = present(corpus)
    assert list(map(described, clips)) == [
        ("a", "na", "train", "1"),
        ("b", "x, y", "test", "2"),
        ("a#2", "none", "train", "1"),
    ]
    assert (clips[0].end, corpus.notes[0][:15]) == (None, "left out 2 rows")


@pytest.mark.parametrize(
    ("manual", "audio"),
    [
        ("subtitles/manually-aligned/{}/signhd.vtt", "subtitles/audio-aligned-heuristic-correction/{}.vtt"),
        (
            "manual_annotations/signing_aligned_subtitles/{}.vtt",
            "automatic_annotations/signing_aligned_subtitles/audio_aligned_heuristic_correction/{}.vtt",
        ),
    ],
)
def test_bobsl(tmp_path, manual, audio):
    write_text(
        tmp_path / "metadata/subset2episode.json", json.dumps({"train": ["51"], "public_test": ["52"], "x": ["53"]})
    )
    touch(tmp_path, "videos/51.mp4", "videos/52.mp4")
    for name, start in ((audio.format(51), 1), (audio.format(52), 1), (manual.format(52), 4)):
        write_text(tmp_path / name, "WEBVTT", "", f"00:0{start}.000 --> 00:0{start + 1}.000", "Hello")
    for shift, start in ((None, 3.7), (0, 1), (2, 3)):
        clips = present(read_corpus(tmp_path, SourceOptions(shift=shift)))
        assert [(clip.id, clip.split, clip.start) for clip in clips] == [
            ("51@1-2", "train", start),
            ("52@4-5", "test", 4),
        ]


def test_bobsl_without_remarks_and_beside_features(tmp_path):
    write_text(tmp_path / "subset2episode.json", json.dumps({"train": ["51", "52"]}))
    touch(tmp_path, "features/51/features.mat", "features/52/features.mat", "frames/51/1.jpg", "audio/51.m4a")
    touch(tmp_path, "original_data/videos/mp4/51.mp4")
    texts = ["Hello", "Well. [NOT SURE WHERE]", "[INCORRECT]"]
    cues = [f"\n00:0{n}.000 --> 00:0{n + 1}.000\n{text}" for n, text in enumerate(texts)]
    for episode in (51, 52):
        write_text(tmp_path / f"subtitles/manually-aligned/{episode}/signhd.vtt", "WEBVTT", *cues)
    corpus = read_corpus(tmp_path)
    assert [(clip.label, clip.path, clip.stamp == MISSING) for clip in corpus.clips] == [
        ("Hello", "original_data/videos/mp4/51.mp4", False),
        ("Hello", "52.mp4", True),
    ]
    assert corpus.notes == ["left out 4 subtitles with an annotator's remark in brackets"]


@pytest.mark.parametrize("has_map", [False, True])
@pytest.mark.parametrize("name", ["S000007_P0003_T00", "S000005_P0004_T00"], ids=["published", "renamed copy"])
def test_the_clip_that_csl_daily_misnames(tmp_path, name, has_map):
    write_text(tmp_path / "split_1.txt", "name|split", "S000005_P0004_T00|train")
    touch(tmp_path, f"features/{name}/a.npy", f"sentence/frames_512x512/{name}/000000.jpg")
    if has_map:
        write_text(tmp_path / "video_map.txt", "index|name|length|gloss|char", f"0|{name}|9|他 谁|他 是 谁")
    (clip,) = present(read_corpus(tmp_path))
    assert described(clip) == (name, "他 谁" if has_map else "", "train", name[8:13])
    assert clip.path == f"sentence/frames_512x512/{name}"


@pytest.mark.parametrize(
    ("parts", "command"),
    [
        ("v.zip.001 v.zip.002", "7z x {0}/v.zip.001 -o{0}"),
        ("v.7z.001 v.7z.002", "7z x {0}/v.7z.001 -o{0}"),
        ("v.z01 v.z02 v.zip", "7z x {0}/v.zip -o{0}"),
        ("v.part01.rar v.part02.rar", "7z x {0}/v.part01.rar -o{0}"),
        ("v.zip.partaa v.zip.partab", "cat {0}/v.zip.part[a-z][a-z] > {0}/v.zip && unzip {0}/v.zip -d {0}"),
        ("v.tar.gz.00 v.tar.gz.01", "cat {0}/v.tar.gz.[0-9][0-9] | tar -xf - -z -C {0}"),
        ("v.tar.zst", "tar -xf {0}/v.tar.zst -C {0}"),
    ],
)
def test_an_archive_in_parts_gets_one_command(tmp_path, parts, command):
    write_text(tmp_path / "train_labels.csv", "signer0_sample1,41")
    touch(tmp_path / "train", *parts.split())
    for source in (tmp_path, tmp_path / "train", tmp_path / "train" / parts.split()[0]):
        with pytest.raises(UsageError) as caught:
            read_corpus(source)
        cause = "SOURCE is still packed"
        if source.is_file():
            cause += ", and only a whole zip or a plain tar file can be read in place"
        assert str(caught.value) == f"{cause}; unpack it with: {command.format(tmp_path / 'train')}"
