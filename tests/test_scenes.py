import hashlib
import json
import shutil

import numpy as np
import pytest
from builders import difference, drawn, moving_patch, rejects_of, run_cli, shards_of, write_frames, write_video
from corpora import flat_image, lsun, phoenix_t, scene_folder, write_text
from PIL import Image

import signreel
from signreel.backgrounds.choosing import by_class, find_collections
from signreel.backgrounds.drawing import Redraw
from signreel.backgrounds.drawing import drawn as drawn_scenes
from signreel.backgrounds.scene import SceneHashes
from signreel.datasets.corpus import read_corpus
from signreel.datasets.record import ClipRecord
from signreel.errors import SignreelError, UsageError
from signreel.media.images import decode_image
from signreel.options import SourceOptions
from signreel.pipeline.inventory import Inventory
from signreel.pipeline.plan import make_plan
from signreel.settings import Settings, Swap
from signreel.stages.graph import Graph
from signreel.stages.node import built_in_node
from signreel.stages.requests import ClipRequest
from signreel.stages.swap import swapping_stages
from signreel.stages.worker import Worker
from signreel.vision.matte import edges
from signreel.vision.matte.blend import blend, fit_scene
from signreel.weights import read_model


@pytest.fixture(scope="module")
def swapped(demo, tmp_path_factory):
    out = tmp_path_factory.mktemp("scenes")
    signreel.scenes(
        demo / "corpus/clips.csv", out, backgrounds=demo / "scenes", variants=2, image_format="png", limit=6
    )
    return out


@pytest.fixture
def small(tmp_path):
    """Keywords for three tiny clips with given masks."""
    mask = np.zeros((3, 120, 160), np.uint8)
    mask[:, 30:, 50:110] = 255
    for name in "abc":
        write_video(tmp_path / f"source/{name}.mp4", moving_patch(3))
        write_frames(tmp_path / "masks" / name, mask)
    places = {name: tmp_path / name for name in ("source", "out", "masks")}
    return {**places, "backgrounds": scene_folder(tmp_path / "backgrounds"), "workers": 1}


def test_a_variant_is_the_signer_over_the_scene_that_its_row_names(demo, swapped):
    listed = json.loads((swapped / "list.json").read_text())["variants"]["variant-2"]
    clips, bystanders = signreel.load(swapped / "variant-2"), 0
    for clip, entry in zip(clips, listed, strict=True):
        truth, file = np.load(demo / "truth" / f"{clip.id}.npz"), (demo / "scenes" / clip.scene.name).read_bytes()
        assert difference(clip.mask, truth["alpha"]) < 3
        bystanders += truth["has_bystander"]
        scene = fit_scene(decode_image(file), (clip.width, clip.height), published=False)
        np.testing.assert_array_equal(clip.frames[5][clip.mask[5] == 0], scene[clip.mask[5] == 0])
        assert (clip.prior, clip.motion) == (None, None)
        hashes = hashlib.sha256(file).hexdigest(), hashlib.sha256(clip.frames.tobytes()).hexdigest()
        assert (entry["id"], entry["scene_sha256"], entry["result_sha256"]) == (clip.id, *hashes)
    assert bystanders
    assert signreel.verify(swapped / "variant-2").clips == 6
    assert str(demo) not in (swapped / "list.json").read_text()


def test_each_frame_is_matted_once_for_all_variants(tmp_path, monkeypatch):
    calls, cut_out = [], edges.cut_out
    monkeypatch.setattr(edges, "cut_out", lambda *args: calls.append(1) or cut_out(*args))
    record = read_corpus(write_video(tmp_path / "a.mp4", drawn().frames[:9])).clips[0]
    settings = Settings.for_scenes(Swap("person", 0, "", False, False), "png")
    stages = swapping_stages(str(tmp_path), settings, str(tmp_path), None)
    graph = Graph([built_in_node(stage) for stage in stages], ["frames"])
    tasks = []
    for name in "123":
        (tmp_path / name).write_bytes(flat_image(int(name) * 80))
        inputs = {"swap": {"scene": {"name": name, "category": "", "sha256": name}}}
        tasks.append((Inventory(str(tmp_path / f"out{name}")), [ClipRequest.of(graph, record, inputs)]))
    (job,) = make_plan(tasks, graph, 64).jobs
    rows = Worker(graph, read_model)(*job.requests)
    assert (len(calls), len({row["pixels_sha256"] for row in rows})) == (9, 3)


def test_prepare_keeps_the_studio_face_box_and_the_scene(demo, swapped, tmp_path):
    signreel.prepare(swapped / "variant-1", tmp_path / "out", view="face", fps=10)
    studio, variant = signreel.load(demo / "set"), signreel.load(swapped / "variant-1")
    for clip in signreel.load(tmp_path / "out"):
        assert (clip.face_box, clip.scene) == (studio[clip.id].face_box, variant[clip.id].scene)
        assert clip.tubes[0].frames.max() < clip.num_frames == len(clip.prior)


def test_a_replay_gives_the_same_pixels_with_any_number_of_workers(demo, swapped, tmp_path):
    call = {"backgrounds": demo / "scenes", "list": swapped / "list.json", "workers": 1, "split": "test"}
    assert "every clip has the listed pixels" in str(
        signreel.scenes(demo / "corpus/clips.csv", tmp_path / "out", **call)
    )
    clip = signreel.load(tmp_path / "out/variant-2")[0]
    np.testing.assert_array_equal(clip.frames, signreel.load(swapped / "variant-2")[clip.id].frames)


def test_a_replay_names_what_differs(small, tmp_path):
    signreel.scenes(**small)
    replay, listed = {**small, "list": small["out"] / "list.json"}, (small["out"] / "list.json").read_bytes()
    write_video(tmp_path / "source/b.mp4", moving_patch(3, start=(60, 50)))
    write_frames(tmp_path / "masks/c", np.full((3, 120, 160), 255, np.uint8))
    with pytest.raises(SignreelError, match=r"1 clip with other footage \('b'\); 1 clip with another matte \('c'\)"):
        signreel.scenes(**replay)
    assert replay["list"].read_bytes() == listed
    (small["backgrounds"] / signreel.load(small["out"] / "variant-1")[0].scene.name).write_bytes(flat_image(999))
    with pytest.raises(UsageError, match="is not the image that --list was made with"):
        signreel.scenes(**replay)
    (tmp_path / "source/a.mp4").unlink()
    with pytest.raises(UsageError, match="1 clip that SOURCE lacks: 'a'"):
        signreel.scenes(**replay)


@pytest.mark.parametrize("variant", ["../up", "/tmp/x", ".signreel", ""])
def test_a_lists_variant_cannot_be_a_path(swapped, small, tmp_path, variant):
    text = (swapped / "list.json").read_text().replace("variant-1", variant)
    with pytest.raises(UsageError, match="cannot be the name of a variant"):
        signreel.scenes(**small, list=write_text(tmp_path / "list.json", text))


def test_a_scene_depends_on_the_seed_and_the_id_alone(tmp_path):
    classes = by_class(find_collections(scene_folder(tmp_path)))
    clips = [ClipRecord(str(number), "train", "", "") for number in range(300)]
    chosen = drawn_scenes(clips, classes, 0, 1)
    assert drawn_scenes(clips[:0:-7], classes, 0, 1).items() <= chosen.items()
    assert len(set(chosen.values())) == 6
    assert drawn_scenes(clips, classes, 1, 1) != chosen != drawn_scenes(clips, classes, 0, 2)
    assert [chosen[name].name for name in "012"] == [
        "street/5.png",
        "street/5.png",
        "park/0.png",
    ]  # published seeds rest on it


def draws(folder, variants, clips=200):
    """For each clip, the names of its scenes in the variants."""
    classes = by_class(find_collections(folder))
    records = [ClipRecord(str(number), "train", "", "") for number in range(clips)]
    first_draws = {str(n): drawn_scenes(records, classes, 0, n) for n in range(1, variants + 1)}
    choices = Redraw(classes, 0, SceneHashes().picture_of).without_repeats(first_draws)
    return [[chosen[record.id].name for chosen in choices.values()] for record in records]


def test_a_clip_has_every_scene_before_it_has_one_twice_and_more_variants_change_no_earlier_one(tmp_path):
    many = draws(scene_folder(tmp_path), 12)
    assert {(len(set(names[:6])), len(set(names[6:]))) for names in many} == {(6, 6)}
    assert draws(tmp_path, 3, clips=50) == [names[:3] for names in many[:50]]
    assert [names[0] for names in many[:3]] == ["street/5.png", "street/5.png", "park/0.png"]


def test_a_copy_under_another_name_or_format_is_the_same_scene(tmp_path):
    for number in range(60):
        (tmp_path / f"copy-{number}.png").write_bytes(flat_image(1))
    Image.open(tmp_path / "copy-0.png").save(tmp_path / "copy.bmp")
    (tmp_path / "other.png").write_bytes(flat_image(2))
    assert all(names.count(f"{tmp_path.name}/other.png") == 1 for names in draws(tmp_path, 2))


def test_variants_differ_while_there_are_enough_scenes_and_a_line_says_when_there_are_not(small):
    shutil.copyfile(small["backgrounds"] / "park/0.png", small["backgrounds"] / "room/copy.png")
    assert "same scene" not in str(signreel.scenes(**small, variants=6))
    listed = json.loads((small["out"] / "list.json").read_text())["variants"].values()
    assert len({(clip["id"], clip["result_sha256"]) for clips in listed for clip in clips}) == 3 * 6
    for dry_run in (True, False):
        summary = str(signreel.scenes(**small, variants=7, dry_run=dry_run))
        assert summary.count("only 6 different pictures for 7 variants") == 1


def test_a_list_that_repeats_a_scene_is_replayed_as_it_is(small, tmp_path):
    signreel.scenes(**small)
    listed = json.loads((small["out"] / "list.json").read_text())
    listed["variants"]["variant-2"] = listed["variants"]["variant-1"]
    summary = str(signreel.scenes(**small, list=write_text(tmp_path / "list.json", json.dumps(listed))))
    assert "every clip has the listed pixels" in summary
    assert "--list gives 3 clips the same scene in several variants" in summary


def test_a_list_of_another_version_of_the_matte_gives_its_scenes_once_the_matte_is_named(small, tmp_path):
    signreel.scenes(**small, seed=7)
    listed = json.loads((small["out"] / "list.json").read_text())
    listed["settings"]["swap"]["matte_version"] = 0
    for clip in listed["variants"]["variant-1"]:
        clip["result_sha256"] = "other pixels"
    replay = {**small, "out": tmp_path / "again", "list": write_text(tmp_path / "old.json", json.dumps(listed))}
    with pytest.raises(UsageError, match="add --matte masks for its scenes"):
        signreel.scenes(**replay)
    assert "has the listed scene and footage, but" in str(signreel.scenes(**replay, matte="masks"))
    assert (tmp_path / "again/list.json").read_text() == (small["out"] / "list.json").read_text()
    write_video(tmp_path / "source/b.mp4", moving_patch(3, start=(60, 50)))
    with pytest.raises(SignreelError, match=r"listed ones: 1 clip with other footage \('b'\)$"):
        signreel.scenes(**replay, matte="masks")


def test_a_rerun_does_only_what_is_lacking_and_guards_the_benchmark(small):
    signreel.scenes(**small)
    first = shards_of(small["out"] / "variant-1")
    made = signreel.scenes(**small, variants=2)
    assert [each.kept_clips for each in made.variants.values()] == [3, 0]
    assert shards_of(small["out"] / "variant-1") == first
    with pytest.raises(UsageError, match="seed 0, not 1"):
        signreel.scenes(**small, seed=1)
    (small["backgrounds"] / "park/new.png").write_bytes(flat_image(1))
    with pytest.raises(UsageError, match="other backgrounds"):
        signreel.scenes(**small)


def test_a_dry_run_writes_nothing(small):
    assert signreel.scenes(**small, variants=3, dry_run=True).new_shards == 3
    assert not small["out"].exists()


@pytest.mark.parametrize("content", [b"", b"not an image", flat_image(1, "jpeg", (400, 300))[:700]])
def test_an_unreadable_scene_stops_the_run_before_any_work(small, content):
    (small["backgrounds"] / "park/bad.jpg").write_bytes(content)
    done = run_cli("scenes", small["source"], small["out"], "--backgrounds", small["backgrounds"])
    assert (done.returncode, done.stderr.count("\n"), "park/bad.jpg" in done.stderr) == (2, 1, True)
    assert not small["out"].exists()


def test_an_lmdb_that_is_cut_short_is_an_error_and_no_crash(small, tmp_path):
    file = lsun(tmp_path / "lsun", ["tower"]) / "tower_val_lmdb/data.mdb"
    file.write_bytes(file.read_bytes()[: 3 * 4096])
    with pytest.raises(UsageError, match="cut short"):
        signreel.scenes(**{**small, "backgrounds": tmp_path / "lsun"})


def test_clips_with_bad_masks_are_rejected(small):
    (small["masks"] / "a/3.png").unlink()
    shutil.rmtree(small["masks"] / "b")
    signreel.scenes(**small, max_rejects=1)
    rejects = rejects_of(small["out"] / "variant-1")
    assert {name: row["reason"] for name, row in rejects.items()} == {"a": "bad_masks", "b": "bad_masks"}
    assert rejects["a"]["detail"] == "it has 3 frames, but 2 masks"


def test_chroma_keys_a_green_clip_and_rejects_one_with_no_backdrop(small):
    take, green = drawn(), np.full((360, 480, 3), (30, 180, 50), np.uint8)
    grey = np.full_like(green, 90)
    write_video(small["source"] / "green.mp4", [blend(grey, alpha, green, published=False) for alpha in take.alpha[:4]])
    signreel.scenes(**{**small, "masks": None}, matte="chroma", max_rejects=1)
    assert difference(signreel.load(small["out"] / "variant-1")["green"].mask, take.alpha[:4]) < 1.5
    assert rejects_of(small["out"] / "variant-1")["a"]["reason"] == "no_backdrop"


def test_a_clip_with_nobody_in_it_is_rejected(small):
    write_video(small["source"] / "a.mp4", np.full((3, 120, 160, 3), 128, np.uint8))
    with pytest.raises(SignreelError, match="its matte is empty"):
        signreel.scenes(**{**small, "masks": None}, limit=1)


def test_a_wrong_matte_is_doubted_and_shown_first(small):
    take = drawn()
    write_video(small["source"] / "z.mp4", take.frames)
    legs_only = take.alpha.copy()
    legs_only[3:, :250] = 0
    write_frames(small["masks"] / "z", legs_only)
    signreel.scenes(**small)
    doubts = signreel.load(small["out"] / "variant-1")["z"].doubts
    assert doubts[:3] == ["matte_misses_face", "matte_misses_motion", "matte_jumps"]
    page = (small["out"] / "variant-1/report.html").read_text()
    assert page.index("<strong>z</strong>") < page.index("<strong>a</strong>")


def test_the_frames_layout_keeps_ids_inside_and_follows_a_removal(small, tmp_path):
    table = write_text(tmp_path / "source/t.csv", "id,path,label,signer", "../../up,a.mp4,A|B,amy", "b,b.mp4,C,bob")
    signreel.scenes(**{**small, "source": table}, layout="frames", variants=2)
    home = small["out"] / "variant-1"
    frames = home / "features/fullFrame-210x260px/train"
    assert sorted(path.name for path in frames.iterdir()) == ["%2E.%2F..%2Fup", "b"]
    assert [clip.label for clip in read_corpus(home, SourceOptions(corpus="phoenix-2014")).clips] == ["A%7CB", "C"]
    signreel.remove(home, signer="amy")
    assert [path.name for path in frames.iterdir()] == ["b"]
    assert "amy" not in (home / "annotations/manual/train.corpus.csv").read_text()
    signreel.scenes(**{**small, "source": table}, layout="frames", variants=2)
    assert signreel.load(small["out"] / "variant-2").ids == ["b"]


def test_the_frames_layout_of_phoenix_2014t_is_its_own(small, tmp_path):
    source = phoenix_t(tmp_path / "phoenix")
    shutil.copytree(small["masks"] / "a", small["masks"] / "test/day-3")
    signreel.scenes(**{**small, "source": source}, layout="frames")
    (table,) = source.rglob("*.csv")
    home = small["out"] / "variant-1"
    assert (home / "annotations/manual" / table.name).read_text() == table.read_text()
    last = home / "features/fullFrame-210x260px/test/day-3/images0003.png"
    np.testing.assert_array_equal(decode_image(last.read_bytes()), signreel.load(home)[0].frames[2])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"matte": "person"}, "takes no --masks"),
        ({"matte": "masks", "masks": None}, "needs --masks"),
        ({"preset": "scene-phoenix"}, "needs --list"),
        ({"variants": 0}, "--variants must be"),
        ({"layout": "frames", "image_format": "jpeg"}, "writes PNG"),
        ({"backgrounds": "nowhere"}, "does not exist"),
    ],
)
def test_wrong_calls(small, options, message):
    with pytest.raises(UsageError, match=message):
        signreel.scenes(**{**small, **options})


def test_verify_takes_every_variant_and_names_the_damaged_one(small):
    signreel.scenes(**small, variants=2)
    assert signreel.verify(small["out"]).clips == 6
    next((small["out"] / "variant-2/data").iterdir()).unlink()
    with pytest.raises(SignreelError, match=r"damaged: variant-2: data/train-\w+\.parquet is missing"):
        signreel.verify(small["out"])
