import json
import shlex
import shutil
import subprocess
import tarfile
from dataclasses import replace

import corpora
import pytest
from builders import TINY, moving_patch, rejects_of, touch, write_frames

import signreel
from signreel.datasets.corpora import LAYOUTS, source_video
from signreel.datasets.corpus import read_corpus
from signreel.datasets.originals import find_originals
from signreel.errors import UsageError
from signreel.options import SourceOptions
from signreel.storage import MISSING

ROWS = [("aslized/amy_0001", "null", "train", "amy"), ("youtube_1/bo_0002", "007", "test", "bo")]


def found(corpus):
    assert MISSING not in [clip.stamp for clip in corpus.clips]
    return [(clip.id, clip.label, clip.split, clip.signer) for clip in corpus.clips]


@pytest.mark.parametrize("frames_folder", ["", "ChicagoFSWild-Frames", "unpacked/here"])
def test_chicago_frames_are_found_wherever_they_were_unpacked(tmp_path, frames_folder):
    corpus = read_corpus(corpora.chicago(tmp_path, "ChicagoFSWild.csv", frames_folder, ROWS))
    assert (corpus.layout, found(corpus)) == ("chicagofswild", ROWS)
    assert json.loads(corpus.clips[0].extra)["label_raw"] == "RAW"
    assert (corpus.clips[0].start, json.loads(corpus.clips[0].extra)["start_time"]) == (None, "0:00:01")
    assert "train has 1 clips, not 5,455" in corpus.notes[0]


def test_frames_outside_the_download_are_found_with_source_root(tmp_path):
    source = corpora.chicago(tmp_path / "download", "ChicagoFSWild.csv", "../disk/frames", ROWS)
    assert "--source-root" in read_corpus(source).notes[-1]
    assert found(read_corpus(source / "ChicagoFSWild.csv", SourceOptions(source_root=tmp_path / "disk"))) == ROWS


def test_two_annotations_of_a_plus_clip_get_an_id_each(tmp_path):
    rows = [*ROWS, ("aslized/amy_0001", "nul", "train", "amy")]
    corpus = read_corpus(corpora.chicago(tmp_path, "ChicagoFSWildPlus.csv", "frames/ChicagoFSWildPlus", rows))
    assert found(corpus) == [*ROWS, ("aslized/amy_0001#2", "nul", "train", "amy")]
    corpora.chicago(tmp_path, "ChicagoFSWild.csv", "frames", rows)
    with pytest.raises(UsageError, match=r"holds chicagofswild and chicagofswild\+; choose one with --corpus"):
        read_corpus(tmp_path)
    with pytest.raises(UsageError, match="lines 2 and 4 would both have the id"):
        read_corpus(tmp_path, SourceOptions(corpus="ChicagoFSWild"))


@pytest.mark.parametrize("table", ["ChicagoFSWild.csv", "ChicagoFSWildPlus.csv"])
def test_chicago_ids_name_their_source_video(tmp_path, table):
    corpus = read_corpus(corpora.chicago(tmp_path, table, "", ROWS))
    assert source_video(corpus, "news/the_show_10_20_3") == "news/the_show"
    assert source_video(corpus, "news/the_show_10_20_3#2") == "news/the_show"
    assert source_video(corpus, "aslized/amy_0001") is None


@pytest.mark.parametrize("layout", ["phoenix-2014", "folder"])
def test_a_corpus_with_no_rule_for_its_ids_gets_that_of_chicago(tmp_path, layout):
    corpus = read_corpus(corpora.phoenix(tmp_path), SourceOptions(corpus=layout))
    assert source_video(corpus, "show_10_20_3") == "show"
    assert source_video(corpus, "day-1") is None


def test_a_packed_corpus_gets_the_command_that_unpacks_it(tmp_path):
    source = corpora.chicago(tmp_path / "my download's", "ChicagoFSWild.csv", "../frames", ROWS)
    with tarfile.open(source / "ChicagoFSWild-Frames.tgz", "w:gz") as archive:
        archive.add(tmp_path / "frames", ".")
    with pytest.raises(UsageError, match="still packed") as caught:
        read_corpus(source)
    subprocess.run(shlex.split(str(caught.value).partition("with: ")[2]), check=True)
    assert found(read_corpus(source)) == ROWS


@pytest.mark.parametrize("source", ["", "phoenix-2014.v3.tar.gz"])
def test_a_download_that_is_only_an_archive(tmp_path, source):
    touch(tmp_path, "phoenix-2014.v3.tar.gz")
    with pytest.raises(UsageError, match=r"tar -xf \S+phoenix-2014\.v3\.tar\.gz -C "):
        read_corpus(tmp_path / source)


def test_phoenix(tmp_path):
    corpus = read_corpus(corpora.phoenix(tmp_path))
    assert (corpus.layout, found(corpus)) == (
        "phoenix-2014",
        [("day-2", "NULL GRAD __OFF__", "dev", "Signer04"), ("day-1", "NULL GRAD __OFF__", "train", "Signer04")],
    )
    assert read_corpus(tmp_path, SourceOptions(corpus="folder")).clips[0].id.endswith("dev/day-2/1")


@pytest.mark.parametrize(
    ("build", "table", "row"),
    [
        (corpora.phoenix, "train.corpus.csv", "more-{0}|x|Signer04|GRAD"),
        (corpora.phoenix_t, "*.test.corpus.csv", "more-{0}|x|-1|-1|Signer08|JETZT|jetzt"),
        (corpora.how2sign, "how2sign_*.csv", "v\tv{0}\ts\ts{0}\t0\t1\tMore."),
        (lambda root: corpora.chicago(root, "ChicagoFSWild.csv", "", ROWS), "*.csv", "9,a/{0},u,0,3,1,1,a,A,,train,b"),
    ],
    ids=["phoenix", "phoenix_t", "how2sign", "chicago"],
)
def test_rows_beyond_the_limit_cost_no_request(tmp_path, monkeypatch, build, table, row):
    (table,) = build(tmp_path).rglob(table)
    requests = corpora.count_requests(monkeypatch)
    clips = read_corpus(tmp_path, SourceOptions(limit=1)).clips
    before = requests.total()
    corpora.write_text(table, table.read_text().rstrip(), *map(row.format, range(40)))
    assert read_corpus(tmp_path, SourceOptions(limit=1)).clips == clips
    assert requests.total() == 2 * before


def test_a_phoenix_table_that_was_renamed_is_refused(tmp_path):
    table = corpora.write_text(tmp_path / "mine.csv", "id|signer|annotation", "day-1|Signer04|GRAD")
    with pytest.raises(UsageError, match=r"mine\.csv does not say its split"):
        read_corpus(table, SourceOptions(corpus="phoenix-2014"))


def test_the_real_phoenix_tables(data, tmp_path):
    shutil.copytree(data / "phoenix", tmp_path / "annotations/manual", copy_function=shutil.copyfile)
    corpus = read_corpus(tmp_path)
    assert [sum(clip.split == split for clip in corpus.clips) for split in ("dev", "test")] == [540, 629]
    assert corpus.notes[0] == "this differs from the published phoenix-2014: train has 0 clips, not 5,672"
    assert sum(len(clip.label.split(" ")) for clip in corpus.clips if clip.split == "test") == 6504


def test_phoenix_t(tmp_path):
    signreel.prepare(corpora.phoenix_t(tmp_path / "source"), tmp_path / "out", **TINY)
    (clip,) = signreel.load(tmp_path / "out", "test")
    assert (clip.id, clip.label, clip.signer, clip.num_frames) == ("day-3", "JETZT WETTER", "Signer08", 3)
    assert clip.extra["translation"] == '"und nun, das wetter'


@pytest.mark.parametrize("delimiter", ["\t", ","])
def test_how2sign(tmp_path, delimiter):
    signreel.prepare(corpora.how2sign(tmp_path / "source", delimiter), tmp_path / "out", **TINY)
    clips = signreel.load(tmp_path / "out", "dev")
    assert [(clip.id, clip.label, clip.num_frames, clip.times[0], clip.truncated) for clip in clips] == [
        ("-v_1-5-rgb_front", 'Say "hi", now.', 10, 0.8, False),
        ("-v_1-8-rgb_front", "Overlaps.", 15, 0.4, False),
    ]
    assert (clips[1].source.start, clips[1].source.end, clips[1].extra["SENTENCE_ID"]) == (0.4, 1.0, "-v_1")
    assert [row["reason"] for row in rejects_of(tmp_path / "out").values()] == ["empty_span", "missing"]


def test_wlasl_spans_are_cut_once(tmp_path):
    summary = signreel.prepare(corpora.wlasl(tmp_path / "source"), tmp_path / "out", **TINY)
    clips = signreel.load(tmp_path / "out", "dev")
    assert [(clip.num_frames, clip.times[0]) for clip in clips] == [(8, 0), (10, 0.4), (10, 0), (10, 0), (8, 0.04)]
    assert (clips[0].id, clips[0].label, clips[0].signer) == ("00001", "book", "0")
    assert summary.counts.rejects == {"missing": 1}
    assert "it has 6 clips, not 21,083" in str(summary)


def test_a_native_set_is_a_source_that_gives_the_same_rows(tmp_path, monkeypatch):
    source = corpora.chicago(tmp_path / "source", "ChicagoFSWild.csv", "", ROWS)
    write_frames(source / ROWS[0][0], moving_patch(6, step=3), "{:04d}.jpg")
    signreel.prepare(source, tmp_path / "direct")
    signreel.prepare(source, tmp_path / "native", view="native")
    shutil.rmtree(source)
    signreel.prepare((tmp_path / "native").rename(tmp_path / "moved"), tmp_path / "again")

    def rows(out):
        names = ("id", "split", "label", "signer", "extra", "times", "view_box", "frames", "motion")
        return list(signreel.load(out).columns(*names))

    assert rows(tmp_path / "again") == rows(tmp_path / "direct")
    # A rule of the test's own shows that the first corpus is asked, and not the rule for corpora that have none.
    monkeypatch.setitem(LAYOUTS, "chicagofswild", replace(LAYOUTS["chicagofswild"], source_video=str.upper))
    for corpus in (read_corpus(tmp_path / "moved"), find_originals(signreel.load(tmp_path / "again")).corpus):
        assert (corpus.layout, source_video(corpus, "show")) == ("set", "SHOW")
    with pytest.raises(UsageError, match="only a native set can be a SOURCE"):
        signreel.prepare(tmp_path / "direct", tmp_path / "no")
