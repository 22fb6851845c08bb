"""What a run knows of its training footage, what `remove` takes out of it, and which of its files it may replace."""

import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import av
import numpy as np
import pytest
from builders import TINY, files_with, moving_patch, run_main, write_corpus, write_video
from corpora import write_text

import signreel
from signreel.errors import UsageError
from signreel.reports import run_page
from signreel.training import trainer

pytestmark = pytest.mark.stack

QUICK = {"preset": "tiny", "backbone": "tiny", "epochs": 1}
NAME = "amelia"  # long enough not to turn up by chance in weights or pictures


def row(clip_id, path, signer="bo", label="a", **span):
    return {"id": clip_id, "path": path, "signer": signer, "label": label, "frames": 100 if span else 12, **span}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A set, and a run that learnt from whole.mp4 and from seconds 1 to 2 of long.mp4."""
    home = tmp_path_factory.mktemp("runs")
    rows = [
        row("span", "long.mp4", start=1, end=2),
        row("whole", "whole.mp4", label="b"),
        row("unlabelled", "unlabelled.mp4", label=""),
        row(f"{NAME}-1", "hers.mp4", NAME, label=""),
        row("chooser", "dev.mp4", "cy"),
        row(f"{NAME}-2", "test.mp4", f"{NAME} b"),
    ]
    signreel.prepare(write_corpus(home / "source", rows), home / "set", splits=f"dev=cy,test={NAME}b", **TINY)
    signreel.train("continuous", home / "set", home / "run", **QUICK)
    return home


@pytest.fixture
def run(home, tmp_path):
    return shutil.copytree(home / "run", tmp_path / "run")


def edit_record(run, change):
    record = json.loads((run / "run.json").read_text())
    change(record)
    (run / "run.json").write_text(json.dumps(record))


def remux(source, target):
    with av.open(source) as given, av.open(target, "w") as written:
        stream = written.add_stream_from_template(given.streams.video[0])
        for packet in given.demux(video=0):
            if packet.dts is not None:
                packet.stream = stream
                written.mux(packet)


def test_training_footage_is_counted_whatever_it_is_called(home, run, tmp_path):
    source = shutil.copytree(home / "source", tmp_path / "source")
    (source / "long.mp4").rename(source / "renamed.mp4")
    remux(source / "whole.mp4", source / "remuxed.mov")
    seen = [
        row("overlaps", "renamed.mp4", start=1.8, end=3),
        row("holds-it", "renamed.mp4"),
        row("part", "whole.mp4", start=0, end=0.3),
        row("remuxed", "remuxed.mov"),
    ]
    unseen = [
        row("before", "renamed.mp4", start=0, end=1),
        row("after", "renamed.mp4", start=2, end=3),
        row("whole", "unrelated.mp4"),
        row("left-out", "unlabelled.mp4"),
    ]
    rows = [each | {"split": "test"} for each in seen] + [each | {"split": "other"} for each in unseen]
    signreel.prepare(write_corpus(source, rows), tmp_path / "set", **TINY)
    counts = [signreel.evaluate(run, tmp_path / "set", split=split).popitem()[1] for split in ("test", "other")]
    assert [(each["scored"], each["seen_in_training"]) for each in counts] == [(4, 4), (4, 0)]


def test_a_set_that_was_split_again_is_said_to_hold_training_clips_first(home, run, tmp_path):
    assert "trained on" not in str(signreel.evaluate(run, home / "set"))
    signreel.curate(home / "set", tmp_path / "again", splits=f"dev={NAME},test=bo+cy")
    warning = "the run was trained on the footage of 2 of the 4 clips scored"
    assert warning in str(signreel.evaluate(run, tmp_path / "again")).splitlines()[0]
    assert 0 < (run / "report.html").read_text().find(warning) < (run / "report.html").read_text().find("<h2")
    signreel.remove(run, signer="bo")
    (figures,) = json.loads(run_main("evaluate", run, tmp_path / "again", "--json").stdout).values()
    assert figures["seen_in_training"] == 2
    assert figures["notes"][0].startswith(warning)


def test_an_older_run_does_not_know_what_it_saw(home, run):
    edit_record(run, lambda record: record.pop("footage"))
    figures = signreel.evaluate(run, home / "set", split="train")
    assert figures[str(home / "set")]["seen_in_training"] is None
    assert "too old to have recorded its footage" in str(figures)


def test_dev_clips_that_overlap_training_clips_get_a_note(home, tmp_path):
    rows = [row("later", str(home / "source/long.mp4"), start=1.5, end=2.5)]
    signreel.prepare(write_corpus(tmp_path, rows), tmp_path / "dev", **TINY)
    trained = signreel.train("continuous", home / "set", tmp_path / "run", dev=tmp_path / "dev", **QUICK)
    assert "it also trains on footage of 1 dev clip: 'later'" in str(trained)


@pytest.mark.parametrize("by", ["signer", "ids"])
def test_no_file_of_a_run_holds_what_was_removed(home, run, tmp_path, by):
    def as_0_4_0_wrote_it(record):
        record["settings"]["splits"] = f"dev=cy,test={NAME}b"
        record["notes"].append(f"dev figures flatter it, since it also trains on '{NAME}-1', 'x' and 2 more")

    edit_record(run, as_0_4_0_wrote_it)
    signreel.evaluate(run, home / "set")
    write_text(run / ".signreel/crops-0123/0/README.md", NAME)
    write_text(run / f".{'0' * 32}.partial", NAME)
    assert len(files_with(run, NAME.encode())) == 6
    if by == "signer":
        signreel.remove(run, signer=[NAME, f"{NAME} b"])
    else:
        signreel.remove(run, ids=write_text(tmp_path / "ids.txt", f"{NAME}-1", f"{NAME}-2"))
    assert files_with(run, NAME.encode()) == []
    weights = (run / "round-0.safetensors").stat().st_mtime_ns
    assert "2 training clips left out, with no label" in str(signreel.train("continuous", home / "set", run, **QUICK))
    signreel.evaluate(run, home / "set")
    assert files_with(run, NAME.encode()) == []
    assert (run / "round-0.safetensors").stat().st_mtime_ns == weights


def test_a_removed_name_goes_from_the_names_of_sets_and_of_other_signers_clips(run, tmp_path):
    table = write_corpus(tmp_path, [row(f"bo_with_{NAME}@1", "a.mp4"), row("bo_alone", "b.mp4")])
    signreel.prepare(table, tmp_path / "talks", **TINY)
    sets = [tmp_path / "talks", shutil.copytree(tmp_path / "talks", tmp_path / f"fold-{NAME}")]
    signreel.evaluate(run, sets, split="train")
    signreel.remove(run, signer=NAME)
    assert files_with(run, NAME.encode()) == []
    assert "bo_alone" in (run / "report.html").read_text()


def test_an_unfinished_run_goes_on_only_without_the_removed_clips(home, tmp_path, monkeypatch):
    def killed(*_):
        raise KeyboardInterrupt

    clips = shutil.copytree(home / "set", tmp_path / "set")
    run = tmp_path / "run"
    with monkeypatch.context() as patched:
        patched.setattr(trainer.Trainer, "_finish", killed)
        with pytest.raises(KeyboardInterrupt):
            signreel.train("continuous", clips, run, **QUICK)
    write_text(run / "report.html", f"as a training that is killed at its very end leaves it: {NAME}-1")
    signreel.remove(run, signer=NAME)
    with pytest.raises(UsageError, match="still holds 1 clip that signreel remove took out"):
        signreel.train("continuous", clips, run, **QUICK)
    assert files_with(run, NAME.encode()) == []
    signreel.remove(clips, signer=NAME)
    assert signreel.train("continuous", clips, run, overwrite=True, **QUICK).record.clips["train"] == 3
    assert files_with(run, NAME.encode()) == []


def test_overwrite_replaces_only_what_the_run_recorded(home, run):
    mine = [write_text(run / name, "mine") for name in ("round-7.safetensors", "language-model.safetensors")]
    before = (run / "round-0.safetensors").read_bytes()
    spelling = {**QUICK, "ratios": "none", "prior": False, "overwrite": True}
    with pytest.raises(UsageError, match=r"would replace 'language-model\.safetensors'"):
        signreel.train("fingerspelling", home / "set", run, **spelling)
    assert (run / "round-0.safetensors").read_bytes() == before
    signreel.train("continuous", home / "set", run, seed=1, overwrite=True, **QUICK)
    assert (run / "round-0.safetensors").read_bytes() != before
    assert [path.read_text().strip() for path in mine] == ["mine", "mine"]
    mine[1].unlink()
    signreel.train("fingerspelling", home / "set", run, **spelling)
    assert mine[1].exists()
    signreel.train("continuous", home / "set", run, overwrite=True, **QUICK)
    assert sorted(path.name for path in run.glob("*.safetensors")) == ["round-0.safetensors", "round-7.safetensors"]


def test_show_replaces_only_its_own_videos(run, tmp_path, capsys):
    video = write_video(tmp_path / "a.mp4", moving_patch(12))
    for _ in range(2):
        signreel.transcribe(run, video, show=tmp_path / "shown", workers=1)
    assert f"warning: nobody was found in {str(video)!r}" in capsys.readouterr().err
    (shown,) = (tmp_path / "shown").iterdir()
    mine = write_video(shown, np.zeros((2, 32, 32, 3), np.uint8)).read_bytes()
    with pytest.raises(UsageError, match=r"--show would replace .*1-a\.shown\.mp4"):
        signreel.transcribe(run, video, show=tmp_path / "shown", workers=1)
    assert shown.read_bytes() == mine


def test_a_trimmed_set_is_shown_on_its_originals(home, run, tmp_path):
    table = write_text(tmp_path / "trims.csv", "id,trim_start,trim_end", "whole,0.1,0.3")
    signreel.curate(home / "set", tmp_path / "set", table=table, where="id = 'whole'")
    texts = signreel.transcribe(run, tmp_path / "set", show=tmp_path / "shown")
    with av.open(tmp_path / "shown/1-whole.shown.mp4") as shown:
        assert shown.streams.video[0].frames == signreel.load(tmp_path / "set")[0].num_frames < 12
    assert list(texts.confidences) == ["whole"]


def test_results_of_0_4_0_stay_until_their_split_is_evaluated_again(home, run):
    name = f"{home.name}/set"
    sample = {"id": "shown-then", "pairs": [["a", "b"]], "jpeg": None, "rows": [], "signer": "bo"}
    result = {"name": name, "summary": "test: WER 12.5%, 1 of 1 clips scored", "notes": [], "samples": [sample]}
    (run / ".signreel/exhibits.json").write_text(json.dumps({name: result}))
    for split, stays in (("dev", True), ("test", False)):
        signreel.evaluate(run, home / "set", split=split)
        page = (run / "report.html").read_text()
        assert ("WER 12.5%" in page, "shown-then" in page) == (stays, stays)


def test_a_video_after_show_is_not_taken_for_its_folder(run, tmp_path):
    write_video(tmp_path / "a.mp4", moving_patch(12))
    done = run_main("transcribe", run, "--show", "a.mp4", "--workers", 1, cwd=tmp_path)
    assert (done.returncode, done.stdout.partition("\t")[0]) == (0, "a.mp4"), done.stderr
    assert (tmp_path / "1-a.shown.mp4").exists()


def test_two_evaluates_that_end_together_are_both_in_the_report(home, run, tmp_path, monkeypatch):
    both_have_read = threading.Barrier(2)
    read = run_page._read_set_results

    def read_and_wait_for_the_other(folder):
        results = read(folder)
        with suppress(threading.BrokenBarrierError):  # the other cannot come while this one has the report
            both_have_read.wait(timeout=2)
        return results

    monkeypatch.setattr(run_page, "_read_set_results", read_and_wait_for_the_other)
    sets = [shutil.copytree(home / "set", tmp_path / name) for name in ("first-set", "second-set")]
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(lambda folder: signreel.evaluate(run, folder), sets))
    page = (run / "report.html").read_text()
    assert "first-set" in page
    assert "second-set" in page


def test_a_call_stored_without_the_later_settings_is_the_same_training(home, tmp_path):
    call = {"weights": "none", "backbone": "tiny", "epochs": 1}
    signreel.train("continuous", home / "set", tmp_path, **call)
    stored = json.loads((tmp_path / ".signreel/call.json").read_text())
    for name in ("centres_codes", "decorrelates_halves", "reconstruction_weight"):
        del stored[name]
    (tmp_path / ".signreel/call.json").write_text(json.dumps(stored))
    trained_at = (tmp_path / "round-0.safetensors").stat().st_mtime_ns
    signreel.train("continuous", home / "set", tmp_path, **call)
    assert (tmp_path / "round-0.safetensors").stat().st_mtime_ns == trained_at
