import csv
import os
import shutil
from collections import defaultdict

import cv2
import numpy as np
import pytest
from builders import files_with, run_cli, run_python, write_video
from signers import PERSON_BY_CLIP, embedding_at, recall_and_precision

import signreel
from signreel.auditing.face_embeddings import FaceEmbedder
from signreel.auditing.placement import stored_face
from signreel.auditing.signers import group_faces
from signreel.auditing.worker import AuditWorker
from signreel.media.images import encode_image
from signreel.media.video import VideoReader
from signreel.sets.loading import Clip

pytestmark = pytest.mark.stack


@pytest.fixture(scope="module")
def worker():
    return AuditWorker(models=None)


@pytest.fixture(scope="module")
def signers_set(data, tmp_path_factory):
    """The signer clips, which name no signers. Tests must not change this set."""
    out = tmp_path_factory.mktemp("faces") / "set"
    signreel.prepare(data / "signers", out, keep="frames")
    return out


@pytest.fixture(scope="module")
def known(worker, signers_set):
    """The embedding of each of the signer clips, by its id."""
    ids = signreel.load(signers_set).ids
    return {clip_id: embedding_at(worker, signers_set, position) for position, clip_id in enumerate(ids)}


def people_grouped_with(embedding, known):
    *groups, group = group_faces([*known.values(), embedding])
    return {PERSON_BY_CLIP[clip_id] for clip_id, other in zip(known, groups, strict=True) if other == group}


def embedding_of(video, worker, tmp_path, **options):
    signreel.prepare(video, tmp_path / "set", **options)
    return embedding_at(worker, tmp_path / "set", 0)


def test_five_people_in_one_room_are_told_apart(known):
    people = [PERSON_BY_CLIP[clip_id] for clip_id in known]
    assert len(people) == 20
    assert recall_and_precision(people, group_faces(list(known.values()))) == (1, 1)


@pytest.mark.parametrize(
    "options",
    [
        {"keep": "frames,landmarks"},
        {"keep": "crops"},
        {"keep": "frames", "image_format": "h264"},
        {"keep": "frames", "view": "whole"},
        {"keep": "frames", "view": "face", "size": 512},
    ],
    ids=str,
)
def test_a_person_is_the_same_however_the_set_stores_them(worker, known, data, tmp_path, options):
    video = data / "signers" / "eat.mkv"  # a hand goes to the mouth in this sign
    assert people_grouped_with(embedding_of(video, worker, tmp_path, **options), known) == {"print"}


def test_a_set_with_no_pictures_gives_no_embedding(worker, data, tmp_path):
    assert embedding_of(data / "signers" / "eat.mkv", worker, tmp_path, keep="landmarks") is None


def test_a_face_of_a_few_pixels_gives_no_embedding(worker, data, tmp_path):
    assert embedding_of(data / "signers" / "eat.mkv", worker, tmp_path, keep="frames", size=64) is None


@pytest.mark.parametrize("name", ["blurred-face", "blurred-beside-bystander"])
def test_a_blurred_face_gives_no_embedding(worker, data, tmp_path, name):
    assert embedding_of(data / "failing" / "people" / f"{name}.mp4", worker, tmp_path, keep="frames") is None


@pytest.mark.parametrize(("name", "person"), [("waving-bystander", "skull"), ("inset", "yellow")])
def test_of_several_people_the_signer_is_embedded(worker, known, data, tmp_path, name, person):
    embedding = embedding_of(data / "failing" / "people" / f"{name}.mp4", worker, tmp_path, keep="frames")
    assert people_grouped_with(embedding, known) == {person}


@pytest.mark.parametrize("is_hidden", [False, True])
def test_a_bystander_cheek_to_cheek_is_never_taken_for_the_signer(known, signers_set, is_hidden):
    clips = signreel.load(signers_set)
    face = stored_face(clips["sorry"])
    x0, y0, x1, y1 = map(round, face)
    u0, v0, u1, v1 = map(round, stored_face(clips["book"]))
    frames = clips["sorry"].frames.copy()
    frames[:, y0:y1, x1 : 2 * x1 - x0] = cv2.resize(clips["book"].frames[0, v0:v1, u0:u1], (x1 - x0, y1 - y0))
    if is_hidden:
        frames[:, y0:y1, x0:x1] = 128
    files = [{"bytes": encode_image(frame, "png"), "path": None} for frame in frames]
    embedding = FaceEmbedder().embed(Clip({"frames": files, "num_frames": len(files)}), face)
    if is_hidden:
        assert embedding is None
    else:
        assert people_grouped_with(embedding, known) == {"grey"}


def test_a_signer_who_walks_across_the_picture_is_followed(worker, known, data, tmp_path):
    frames = [frame.rgb() for frame in VideoReader(str(data / "signers" / "book.mkv")).read()]
    shifts = np.linspace(-130, 130, len(frames)).astype(int)
    moved = [np.roll(frame, shift, axis=1) for frame, shift in zip(frames, shifts, strict=True)]
    write_video(tmp_path / "a.mp4", np.stack(moved))
    assert people_grouped_with(embedding_of(tmp_path / "a.mp4", worker, tmp_path, keep="frames"), known) == {"yellow"}


def test_the_check_imports_no_dlib_and_the_embedder_never_loads_the_68_point_model():
    run_python(
        "import sys\n"
        "from signreel.auditing.face_embeddings import FaceEmbedder, check_has_dlib\n"
        "check_has_dlib()\n"
        "assert 'dlib' not in sys.modules\n"
        "FaceEmbedder()\n"
        "assert 'dlib' in sys.modules and 'face_recognition' not in sys.modules\n"
    )


def test_the_proposed_signers_keep_people_apart_and_no_embedding_is_left_on_the_disk(signers_set, known, tmp_path):
    folder = shutil.copytree(signers_set, tmp_path / "set")
    table = tmp_path / "corrections.csv"
    temporary = tmp_path / "temporary"
    temporary.mkdir()
    done = run_cli("audit", folder, "--faces", "--table", table, env=os.environ | {"TMPDIR": str(temporary)})
    assert done.returncode == 0, done.stderr

    signreel.curate(folder, tmp_path / "out", table=table, splits="60/20/20")
    splits_by_person = defaultdict(set)
    for row in signreel.load(tmp_path / "out").columns("id", "split"):
        splits_by_person[PERSON_BY_CLIP[row["id"]]].add(row["split"])
    assert [len(splits) for splits in splits_by_person.values()] == [1] * 5
    assert set.union(*splits_by_person.values()) == {"train", "dev", "test"}

    traces = []
    for embedding in known.values():
        traces += [embedding[:2].tobytes(), embedding[:2].astype(float).tobytes(), repr(float(embedding[0])).encode()]
    assert not files_with(tmp_path, *traces)


def test_two_names_for_one_person_and_one_name_for_two_are_found(signers_set, tmp_path):
    names = PERSON_BY_CLIP | {"book": "twin", "learn": "twin", "hungry": "skull", "want": "skull"}
    with (tmp_path / "names.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("id", "signer"), *names.items()])
    signreel.curate(signers_set, tmp_path / "set", table=tmp_path / "names.csv")
    signreel.audit(tmp_path / "set", faces=True, table=tmp_path / "found.csv")
    with (tmp_path / "found.csv").open(newline="", encoding="utf-8-sig") as file:
        findings = {row["id"]: row["finding"] for row in csv.DictReader(file) if row["finding"]}
    assert findings.keys() == {"book", "learn", "school", "walk", "hungry", "want"}
    assert "may be one person" in findings["book"]
    assert "unlike most clips of 'skull'" in findings["want"]
