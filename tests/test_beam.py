"""Each command gives the same on Beam, which every real corpus takes, as without it, which small ones do."""

import shutil
from contextlib import contextmanager

import pytest
from builders import TINY, moving_patch, rejects_of, touch, write_corpus, write_frames, write_video
from corpora import write_text

import signreel
from signreel.transforms import runners

ROWS = [
    {"id": "amy-1", "path": "amy-1.mp4", "signer": "amy", "label": "go", "split": "train"},
    {"id": "bo-1", "path": "bo-1.mp4", "signer": "bo", "label": "eat", "split": "train"},
    {"id": "broken", "path": "broken.mp4", "signer": "bo", "label": "go", "split": "train"},
    {"id": "amy-2", "path": "amy-2.mp4", "signer": "amy", "label": "no", "split": "test"},
    {"id": "cy-1", "path": "cy-1.mp4", "signer": "cy", "label": "no", "split": "test"},
]
WRITTEN = ["amy-1", "bo-1", "amy-2", "cy-1"]


@contextmanager
def pipelines_run():
    """Yield a list that gains the result of each Beam pipeline that is run."""
    from apache_beam.runners.portability.fn_api_runner import FnApiRunner

    results = []
    run_pipeline = FnApiRunner.run_pipeline

    def noting(*arguments):
        results.append(run_pipeline(*arguments))
        return results[-1]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(FnApiRunner, "run_pipeline", noting)
        yield results


@pytest.fixture
def both_ways(tmp_path):
    """Call `command(out)` without Beam and then on it, check that its results are the same, and return them."""

    def run(command):
        with pipelines_run() as pipelines:
            without_beam = command(tmp_path / "without")
        assert pipelines == []
        with pipelines_run() as pipelines, pytest.MonkeyPatch.context() as patch:
            patch.setattr(runners, "_FEW_JOBS", 0)  # so that this corpus counts as a large one
            on_beam = command(tmp_path / "beam")
        assert {pipeline.state for pipeline in pipelines} == {"DONE"}
        assert on_beam == without_beam
        return on_beam

    return run


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """A folder with a corpus, a set that was made of it, and a scene and masks."""
    root = tmp_path_factory.mktemp("lab")
    touch(root, "corpus/broken.mp4")
    signreel.prepare(write_corpus(root / "corpus", ROWS), root / "set", **TINY | {"keep": "frames,motion"})
    write_frames(root / "scenes/any", moving_patch(1))
    for clip_id in WRITTEN:
        write_frames(root / "masks" / clip_id, moving_patch(3))
    return root


def contents_of(out):
    assert signreel.verify(out).clips
    clips = signreel.load(out)
    rows = list(clips.columns(*clips.column_names))
    return {"ids": clips.ids, "rows": rows, "counts": clips.manifest.counts, "rejects": rejects_of(out)}


def tars_in(folder):
    return {path.name: path.read_bytes() for path in folder.glob("*.tar")}


@pytest.mark.parametrize(
    ("options", "pipeline_count"),
    [({"shard_clips": 2}, 0), ({"shard_clips": 1}, 1), ({"beam_args": ["--runner", "direct"]}, 1)],
    ids=["three jobs", "five jobs", "a flag for Beam"],
)
def test_more_than_three_jobs_or_a_flag_take_beam(lab, tmp_path, options, pipeline_count):
    with pipelines_run() as pipelines:
        signreel.prepare(lab / "corpus/clips.csv", tmp_path, **TINY, **options)
    assert len(pipelines) == pipeline_count
    assert signreel.load(tmp_path).ids == WRITTEN


def test_prepare(lab, both_ways):
    def prepare(out):
        signreel.prepare(lab / "corpus/clips.csv", out, size=32, format="webdataset", workers=1)
        return contents_of(out), tars_in(out / "webdataset")

    contents, tars = both_ways(prepare)
    assert (contents["ids"], list(contents["rejects"]), len(tars)) == (WRITTEN, ["broken"], 2)


def test_scenes(lab, both_ways):
    def scenes(out):
        signreel.scenes(lab / "corpus/clips.csv", out, backgrounds=lab / "scenes", masks=lab / "masks", variants=2)
        return [contents_of(variant) for variant in sorted(out.glob("variant-*"))]

    assert [variant["ids"] for variant in both_ways(scenes)] == [WRITTEN, WRITTEN]


def test_recrop(lab, both_ways, tmp_path):
    boxes = write_text(tmp_path / "boxes.csv", "id,x0,y0,x1,y1", "bo-1,0,0,16,16", "cy-1,4,4,20,20")

    def recrop(out):
        signreel.recrop(lab / "set", boxes, out, workers=1)
        return contents_of(out)

    assert [list(row["view_box"]) for row in both_ways(recrop)["rows"]] == [[0, 0, 16, 16], [4, 4, 20, 20]]


def test_curate(lab, both_ways):
    def curate(out):
        signreel.curate(lab / "set", out, where="label != 'eat'")
        return contents_of(out)

    assert both_ways(curate)["ids"] == ["amy-1", "amy-2", "cy-1"]


def test_audit(lab, both_ways, tmp_path):
    signreel.curate(lab / "set", tmp_path / "copy", where="id = 'cy-1'")

    def audit(out):
        sets = [shutil.copytree(folder, out / folder.name) for folder in (lab / "set", tmp_path / "copy")]
        return signreel.audit(sets, workers=1)

    assert both_ways(audit)["duplicates"] == [["set/cy-1", "copy/cy-1"]]


def test_segment(data, both_ways):
    def segment(out):
        out.mkdir()
        signreel.segment(data / "signers/again.mkv", out / "spans.csv", workers=1)
        return (out / "spans.csv").read_text()

    assert len(both_ways(segment).splitlines()) == 2


def test_remove(lab, both_ways):
    def remove(out):
        shutil.copytree(lab / "set", out)
        signreel.remove(out, signer="amy")
        return contents_of(out)

    assert both_ways(remove)["ids"] == ["bo-1", "cy-1"]


def test_export(lab, both_ways):
    def export(out):
        signreel.export(lab / "set", out, format="webdataset")
        return signreel.verify(out).clips, tars_in(out)

    clips, tars = both_ways(export)
    assert (clips, len(tars)) == (4, 2)


def test_demo(both_ways):
    def demo(out):
        signreel.demo(out, clips=1, task="continuous", workers=1)
        return contents_of(out / "set")

    assert both_ways(demo)["counts"].written == 1


def train_to_zoom(demo, out):
    """Train a run that zooms, and so crops its clips again in training and whenever it is used. Return its weights."""
    signreel.train("fingerspelling", demo / "set", out, preset="tiny", epochs=1, workers=1)
    return {path.name: path.read_bytes() for path in out.glob("*.safetensors")}


@pytest.fixture(scope="module")
def run(demo, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    train_to_zoom(demo, folder)
    return folder


@pytest.mark.stack
def test_train(demo, both_ways):
    assert "round-1.safetensors" in both_ways(lambda out: train_to_zoom(demo, out))


@pytest.mark.stack
def test_evaluate(demo, run, both_ways):
    def evaluate(out):
        return dict(signreel.evaluate(shutil.copytree(run, out), demo / "set", workers=1))

    (figures,) = both_ways(evaluate).values()
    assert (figures["zooms"], figures["scored"]) == (1, 2)


@pytest.mark.stack
def test_transcribe(demo, run, both_ways):
    video = min(demo.glob("corpus/test/*/*.mp4"))
    assert list(both_ways(lambda _: signreel.transcribe(run, video))) == [str(video)]


def test_many_clips_are_copied_and_exported_in_children_with_the_same_result(tmp_path, monkeypatch):
    video = write_video(tmp_path / "a.mp4", moving_patch(520, size=(32, 32), start=(0, 0), step=0))
    signreel.prepare(video, tmp_path / "set", window=0.04, view="whole", keep="frames", size=16, workers=1)

    def copies_by(workers):
        out = tmp_path / str(workers)
        signreel.curate(tmp_path / "set", out / "set", workers=workers)
        signreel.export(out / "set", out / "tars", format="webdataset", workers=workers)
        return {path.relative_to(out): path.read_bytes() for path in [*out.rglob("*.parquet"), *out.rglob("*.tar")]}

    in_threads = copies_by(1)
    monkeypatch.delattr("signreel.transforms.sharding.ShardJob.write")  # so that this process can do no job
    monkeypatch.delattr("signreel.exports.webdataset.write")
    assert copies_by(2) == in_threads
    assert len(signreel.load(tmp_path / "2/set")) == 520
