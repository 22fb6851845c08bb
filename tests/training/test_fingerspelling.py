import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from builders import files_with, free_port, hub_copy, moving_patch, run_main, run_python, write_video
from corpora import write_text

import signreel
from signreel.errors import SignreelError, UsageError
from signreel.media.video import VideoReader
from signreel.sets.ownership import locked
from signreel.training import trainer
from signreel.training.recropping import RecropRunner

pytestmark = pytest.mark.stack

# Only a CPU repeats its weights exactly. Left to itself, `tiny` would take a slower backbone if that were in the cache.
QUICK = {"preset": "tiny", "backbone": "tiny", "epochs": 1, "workers": 1, "device": "cpu"}


@pytest.fixture(scope="module")
def run(demo, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    signreel.train("fingerspelling", demo / "set", folder, **QUICK)
    return folder


def weights_of(run):
    return {path.name: path.read_bytes() for path in run.glob("*.safetensors")}


def test_a_run_has_its_weights_and_report_and_no_crops_or_paths(demo, run):
    assert sorted(weights_of(run)) == ["language-model.safetensors", "round-0.safetensors", "round-1.safetensors"]
    assert not list(run.rglob("*.parquet"))
    record = (run / "run.json").read_text()
    assert json.loads(record)["tokens"] == sorted(
        {c for clip in signreel.load(demo / "set", "train") for c in clip.label}
    )
    assert str(demo) not in record
    assert (run / "report.html").read_text().count("<svg") == 2


def test_the_same_call_is_done_and_another_is_refused(demo, run):
    before = (run / "round-1.safetensors").stat().st_mtime_ns
    assert "zoom 0.55" in str(signreel.train("fingerspelling", demo / "set", run, **QUICK))
    assert (run / "round-1.safetensors").stat().st_mtime_ns == before
    with pytest.raises(UsageError, match=r"other settings \(seed\)"):
        signreel.train("fingerspelling", demo / "set", run, **QUICK, seed=1)


def test_transcribe_needs_only_the_run_and_reads_what_evaluate_does(demo, run, tmp_path):
    done = run_main("evaluate", run, demo / "set", "--json", "--hand-boxes", demo / "truth/hands.csv")
    figures = json.loads(done.stdout)[str(demo / "set")]
    clips = signreel.load(demo / "set", "test")
    assert (figures["zooms"], figures["scored"], figures["hand_frames"]) == (1, 2, sum(c.num_frames for c in clips))
    shutil.copytree(run, tmp_path / "copy", ignore=shutil.ignore_patterns(".*"))
    videos = [demo / "corpus" / clip.source.path for clip in clips]
    printed = run_main("transcribe", tmp_path / "copy", *videos, "--show", tmp_path / "shown").stdout
    references = write_text(
        tmp_path / "ref", *(f"{video}\t{clip.label}" for video, clip in zip(videos, clips, strict=True))
    )
    scored = signreel.score(references, write_text(tmp_path / "hyp", printed), metric="letters")
    assert [scored[name] for name in "SDIN"] == [figures[name] for name in "SDIN"]
    shown = [len(list(VideoReader(str(path)).read())) for path in sorted((tmp_path / "shown").iterdir())]
    assert shown == [clip.num_frames for clip in clips]


def test_a_bad_video_is_named_and_the_rest_transcribed(demo, run, tmp_path):
    good = next(demo.glob("corpus/test/*/*.mp4"))
    bad = write_text(tmp_path / "bad.mp4", "x")
    with pytest.raises(SignreelError, match=r"1 clip could not be read .*bad\.mp4") as caught:
        signreel.transcribe(run, [bad, good])
    assert list(caught.value.summary) == [str(good)]


def test_evaluate_refuses_other_crops_and_counts_rejects_through_a_parent(demo, run, tmp_path):
    shutil.copy(next(demo.glob("corpus/test/*/*.mp4")), tmp_path / "a.mp4")
    table = write_text(tmp_path / "t.csv", "path,label,split", "a.mp4,cat,test", "gone.mp4,elephant,test")
    signreel.prepare(table, tmp_path / "native", view="native")
    with pytest.raises(UsageError, match="prepared with view native, not signer"):
        signreel.evaluate(run, tmp_path / "native")
    signreel.prepare(tmp_path / "native", tmp_path / "set")
    strict, lenient = (signreel.evaluate(run, tmp_path / "set", allow_missing=each) for each in (False, True))
    (whole,) = strict.values()
    (part,) = lenient.values()
    assert (whole["N"], part["N"], whole["D"] - part["D"]) == (11, 3, 8)
    assert all("1 of 2" in str(each) for each in (strict, lenient))


def test_moved_originals_stop_training_before_it_starts(demo, run, tmp_path):
    hub_copy(demo / "set", tmp_path / "set")
    with pytest.raises(UsageError, match="--source-root"):
        signreel.train("fingerspelling", tmp_path / "set", tmp_path / "run", **QUICK)
    assert not (tmp_path / "run").exists()
    assert signreel.evaluate(run, tmp_path / "set", source_root=demo / "corpus")[str(tmp_path / "set")]["scored"] == 2


def test_a_search_that_is_killed_again_and_again_ends_with_the_same_weights(demo, tmp_path, monkeypatch):
    call = {**QUICK, "ratios": "search", "max_zooms": 1, "batch_frames": 1}
    clean = signreel.train("fingerspelling", demo / "set", tmp_path / "clean", **call).record
    steps = []
    step = trainer.Trainer.step

    def dying_step(*args):
        steps.append(1)
        if len(steps) in (5, 14, 37, 62):
            raise KeyboardInterrupt
        step(*args)

    monkeypatch.setattr(trainer.Trainer, "step", dying_step)
    monkeypatch.setattr(trainer, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(trainer, "_STEPS_BETWEEN_CHECKS", 1)
    for _ in range(4):
        with pytest.raises(KeyboardInterrupt):
            signreel.train("fingerspelling", demo / "set", tmp_path / "killed", **call)
    resumed = signreel.train("fingerspelling", demo / "set", tmp_path / "killed", **call).record
    assert (len(resumed.rounds), resumed.ratios, len(steps)) == (5, clean.ratios, 5 * (8 + 8) + 4)
    assert weights_of(tmp_path / "killed") == weights_of(tmp_path / "clean")


def test_two_processes_under_torchrun(demo, tmp_path):
    torchrun = [Path(sys.executable).with_name("torchrun"), "--nproc-per-node", 2]
    address = ["--master-addr", "127.0.0.1", "--master-port", free_port()]
    train = ["-m", "signreel", "train", "fingerspelling", demo / "set", tmp_path]
    command = [*torchrun, *address, *train, "--preset", "tiny", "--backbone", "tiny", "--epochs", 1, "--device", "cpu"]
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout.count("8 train, 2 dev")) == (0, 1), done.stderr
    assert len(weights_of(tmp_path)) == 3


def test_the_loader_of_a_gpu_and_a_large_set_gives_the_same_weights(demo, run, tmp_path):
    """Its workers are forked after the parent has used OpenCV's threads."""
    code = f"""
import dataclasses, cv2, numpy, torch, signreel
from signreel.training import loader

def as_on_a_gpu(self, context, sampler, original=loader.ExampleDataset.loader):
    cv2.resize(numpy.zeros((2000, 2000, 3), numpy.uint8), (3000, 3000))
    return original(self, dataclasses.replace(context, device=torch.device("cuda")), sampler)

def with_a_time_out(*args, **options):
    assert options["num_workers"] == 2
    return torch.utils.data.DataLoader(*args, **options, timeout=60)

cv2.setNumThreads(4)
loader.ExampleDataset.loader, loader.DataLoader = as_on_a_gpu, with_a_time_out
loader._CACHE_BYTES, loader.available_cores = 0, lambda: 3
signreel.train("fingerspelling", {str(demo / "set")!r}, "run", **{QUICK!r})
"""
    run_python(code, cwd=tmp_path, timeout=600)
    assert weights_of(tmp_path / "run") == weights_of(run)


@pytest.fixture(scope="module")
def short_clips(tmp_path_factory):
    """Sets `a` and `b` to train on, and `held`, which has only one split."""
    root = tmp_path_factory.mktemp("short")
    for step, (name, labels) in enumerate({"a": ["null", "toolongforit"], "b": ["x y", ""], "held": ["nu"]}.items()):
        write_video(root / f"{name}.mp4", moving_patch(5, step=step + 1))
        table = write_text(
            root / f"{name}.csv", "id,path,label", *(f"{name}{n},{name}.mp4,{t}" for n, t in enumerate(labels))
        )
        signreel.prepare(table, root / name, workers=1)
    return root


@pytest.mark.parametrize("precision", ["float32", "mixed"])
def test_the_paper_preset_at_full_size_with_several_sets_says_what_is_not_the_papers(short_clips, tmp_path, precision):
    call = {"dev": short_clips / "held", "weights": "none", "epochs": 1, "ratios": "none", "precision": precision}
    trained = signreel.train("fingerspelling", [short_clips / "a", short_clips / "b"], tmp_path, **call)
    assert trained.record.rounds[0].epochs[0].loss > 0
    assert {" ", "x", "n"} <= set(trained.record.tokens)
    said = str(signreel.evaluate(tmp_path, short_clips / "held", split="train"))
    for note in (
        "other crops than its own",
        "no pretraining",
        "too few frames for their labels: 'a1'",
        "no label: 'b1'",
    ):
        assert note in said


def test_the_released_whole_view_zooms_three_times_and_ends_on_three_scales(short_clips, tmp_path, monkeypatch):
    table = write_text(
        tmp_path / "t.csv", "path,label,split", f"{short_clips}/a.mp4,a,train", f"{short_clips}/b.mp4,a,dev"
    )
    signreel.prepare(table, tmp_path / "set", view="whole", preset="released", face_detector="blazeface", size=64)
    widths = []
    step = trainer.Trainer.step

    def noting_step(self, batch):
        widths.extend(box[2] - box[0] for box in batch["view_box"])
        step(self, batch)

    monkeypatch.setattr(trainer.Trainer, "step", noting_step)
    signreel.train("fingerspelling", tmp_path / "set", tmp_path / "run", preset="released", weights="none", epochs=1)
    assert (widths[:3], sorted(widths[3:])) == ([160, 105, 69], [44, 55, 66])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dev": ()}, "no dev clips"),
        ({"ratios": "1.5"}, "--ratios takes"),
        ({"ratios": [0.5], "attention": False}, "cannot go with --no-attention"),
        ({"ratios": "search", "max_zooms": 13}, "--max-zooms must be a whole number from 1 to 12"),
        ({"device": "cuda:99"}, "there is no cuda:99"),
        ({"beam_args": ["--epoch", "3"]}, "neither signreel nor Beam knows --epoch"),
    ],
)
def test_wrong_calls(short_clips, tmp_path, options, message):
    with pytest.raises(UsageError, match=message):
        signreel.train(
            "fingerspelling", short_clips / "a", tmp_path, **{"dev": short_clips / "held", **QUICK, **options}
        )


def test_evaluate_says_what_curate_filtered_and_remove_clears_the_report(demo, run, tmp_path):
    first, *_, last = signreel.load(demo / "set", "test")
    signreel.curate(demo / "set", tmp_path / "set", where=f"id != '{last.id}'")
    run = shutil.copytree(run, tmp_path / "run")
    (figures,) = signreel.evaluate(run, tmp_path / "set").values()
    assert figures["planned"] == figures["scored"] == len(signreel.load(demo / "set", "test")) - 1
    assert "signreel curate filtered out 1 clip, and this does not count them" in figures["notes"]
    assert files_with(run, first.id.encode())
    assert "weights cannot forget" in str(signreel.remove(run, signer=first.signer))
    assert files_with(run, first.id.encode()) == []
    signreel.evaluate(run, tmp_path / "set")
    assert files_with(run, first.id.encode()) == []


def test_evaluate_keeps_its_crops_until_a_signer_is_removed(demo, run, tmp_path):
    copy = shutil.copytree(run, tmp_path / "run", ignore=shutil.ignore_patterns(".*"))
    first = signreel.evaluate(copy, demo / "set")
    crops = {path: path.stat().st_mtime_ns for path in copy.rglob("*.parquet")}
    assert (len(crops), signreel.evaluate(copy, demo / "set")) == (1, first)
    assert {path: path.stat().st_mtime_ns for path in copy.rglob("*.parquet")} == crops
    signreel.remove(copy, signer=signreel.load(demo / "set", "test")[0].signer)
    assert not list(copy.rglob("*.parquet"))
    assert signreel.evaluate(copy, demo / "set") == first
    assert not list(copy.rglob("*.parquet"))


def test_two_evaluates_of_one_set_at_once_each_have_their_own_crops(demo, run, tmp_path, monkeypatch):
    copy = shutil.copytree(run, tmp_path / "run", ignore=shutil.ignore_patterns(".*"))
    crop = RecropRunner.crop
    outs = []
    second = []

    def interrupted_crop(self, clips, ids, boxes_by_out, side):
        outs.extend(boxes_by_out)
        if len(outs) == 1:
            with locked(outs[0]):
                second.append(signreel.evaluate(copy, demo / "set"))
        crop(self, clips, ids, boxes_by_out, side)

    monkeypatch.setattr(RecropRunner, "crop", interrupted_crop)
    assert [signreel.evaluate(copy, demo / "set")] == second
    assert [Path(out).exists() for out in outs] == [True, False]


def test_the_first_zoom_goes_to_the_hand_where_the_set_has_crops(demo, tmp_path):
    out = tmp_path / "set"
    signreel.prepare(demo / "corpus", out, keep="frames,motion,crops", limit=3)
    signreel.train("fingerspelling", out, tmp_path / "run", **QUICK, language_model=False)
    (figures,) = signreel.evaluate(tmp_path / "run", out, hand_boxes=demo / "truth/hands.csv").values()
    assert (figures["hand_miss_rate"] < 0.2, figures["hand_iou"] > 0.15) == (True, True)
    assert len(signreel.transcribe(tmp_path / "run", next(demo.glob("corpus/test/*/*.mp4")), workers=1)) == 1
    with pytest.raises(UsageError, match="has no crops"):
        signreel.evaluate(tmp_path / "run", demo / "set")
