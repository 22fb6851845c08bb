import cv2
import numpy as np
import pytest
from builders import run_python, write_video
from signers import PERSON_BY_CLIP, face_in_frames, recall_and_precision

import signreel
from signreel.auditing.face_embeddings import FaceEmbedder
from signreel.auditing.signers import group_faces
from signreel.media.images import encode_image
from signreel.media.video import VideoReader
from signreel.sets.loading import Clip

pytestmark = pytest.mark.stack


@pytest.fixture(scope="module")
def embedder():
    return FaceEmbedder()


@pytest.fixture(scope="module")
def signers_set(data, tmp_path_factory):
    out = tmp_path_factory.mktemp("faces") / "set"
    signreel.prepare(data / "signers", out, keep="frames")
    return out


@pytest.fixture(scope="module")
def known(embedder, signers_set):
    """The embedding of each of the signer clips, by its id."""
    return {clip.id: embedder.embed(clip, face_in_frames(clip)) for clip in signreel.load(signers_set)}


def people_grouped_with(embedding, known):
    *groups, group = group_faces([*known.values(), embedding])
    return {PERSON_BY_CLIP[clip_id] for clip_id, other in zip(known, groups, strict=True) if other == group}


def frames_of(data, clip_id):
    return np.stack([frame.rgb() for frame in VideoReader(str(data / "signers" / f"{clip_id}.mkv")).read()])


def prepared(video, tmp_path, **options):
    signreel.prepare(video, tmp_path / "set", **options)
    return signreel.load(tmp_path / "set")[0]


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
    ],
    ids=str,
)
def test_a_person_is_the_same_however_the_set_stores_them(embedder, known, data, tmp_path, options):
    clip = prepared(data / "signers" / "eat.mkv", tmp_path, **options)  # a hand goes to the mouth in this sign
    assert people_grouped_with(embedder.embed(clip, face_in_frames(clip)), known) == {"print"}


def test_a_set_with_no_pictures_gives_no_embedding(embedder, data, tmp_path):
    clip = prepared(data / "signers" / "eat.mkv", tmp_path, keep="landmarks")
    assert embedder.embed(clip, face_in_frames(clip)) is None


@pytest.mark.parametrize("is_hidden", [False, True])
def test_a_bystander_cheek_to_cheek_is_never_taken_for_the_signer(embedder, known, signers_set, is_hidden):
    clips = signreel.load(signers_set)
    signer, bystander = clips["sorry"], clips["book"]
    x0, y0, x1, y1 = map(round, face_in_frames(signer))
    u0, v0, u1, v1 = map(round, face_in_frames(bystander))
    frames = signer.frames.copy()
    frames[:, y0:y1, x1 : 2 * x1 - x0] = cv2.resize(bystander.frames[0, v0:v1, u0:u1], (x1 - x0, y1 - y0))
    if is_hidden:
        frames[:, y0:y1, x0:x1] = 128
    files = [{"bytes": encode_image(frame, "png"), "path": None} for frame in frames]
    embedding = embedder.embed(Clip({"frames": files, "num_frames": len(files)}), face_in_frames(signer))
    if is_hidden:
        assert embedding is None
    else:
        assert people_grouped_with(embedding, known) == {"grey"}


def test_a_signer_who_walks_across_the_picture_is_followed(embedder, known, data, tmp_path):
    frames = frames_of(data, "book")
    shifts = np.linspace(-130, 130, len(frames)).astype(int)
    write_video(
        tmp_path / "a.mp4",
        np.stack([np.roll(frame, shift, axis=1) for frame, shift in zip(frames, shifts, strict=True)]),
    )
    clip = prepared(tmp_path / "a.mp4", tmp_path, keep="frames", view="whole", size=448)
    assert people_grouped_with(embedder.embed(clip, face_in_frames(clip)), known) == {"yellow"}


def test_a_blurred_face_gives_no_embedding(embedder, data, tmp_path):
    clip = prepared(data / "failing" / "people" / "blurred-face.mp4", tmp_path, keep="frames")
    assert embedder.embed(clip, face_in_frames(clip)) is None


def test_the_check_imports_no_dlib_and_the_embedder_never_loads_the_68_point_model():
    run_python(
        "import sys\n"
        "from signreel.auditing.face_embeddings import FaceEmbedder, check_has_dlib\n"
        "check_has_dlib()\n"
        "assert 'dlib' not in sys.modules\n"
        "FaceEmbedder()\n"
        "assert 'dlib' in sys.modules and 'face_recognition' not in sys.modules\n"
    )
