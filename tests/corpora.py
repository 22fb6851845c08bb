"""Write small trees of files in the layouts of the published corpora."""

import hashlib
import json
from collections import Counter

import lmdb
import numpy as np
from builders import moving_patch, write_frames, write_video

from signreel import storage
from signreel.media.images import encode_image

LSUN_CLASSES = (
    "bedroom bridge church_outdoor classroom conference_room dining_room kitchen living_room restaurant tower".split()
)
CHICAGO_HEADER = (
    ",filename,url,start_time,number_of_frames,width,height,label_proc,label_raw,label_notes,partition,signer"
)


def write_text(path, *lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return path


def count_requests(monkeypatch):
    """Count the look-ups and listings from now on, by kind. On a bucket, each is a request."""
    counts = Counter()

    def counting(name, request):
        def counted_request(location):
            counts[name] += 1
            return request(location)

        return counted_request

    for name in ("find", "entries"):
        monkeypatch.setattr(storage, name, counting(name, getattr(storage, name)))
    return counts


def chicago(root, table, frames_folder, rows):
    lines = [
        f"{n},{name},u,0:00:01,3,160,120,{label},RAW,,{split},{signer}"
        for n, (name, label, split, signer) in enumerate(rows)
    ]
    write_text(root / table, CHICAGO_HEADER, *lines)
    for name, *_ in rows:
        write_text(root / "BBox" / name / "0000.txt", "1,2,3,4,1")
        if frames_folder is not None:
            write_frames(root / frames_folder / name, moving_patch(3), "{:04d}.jpg")
    return root


def phoenix(root):
    home = root / "phoenix2014-release/phoenix-2014-multisigner"
    for split, name in (("train", "day-1"), ("dev", "day-2")):
        row = f"{name}|{name}/1/*.png|Signer04|NULL  GRAD __OFF__"
        write_text(home / f"annotations/manual/{split}.corpus.csv", "id|folder|signer|annotation", row)
        write_frames(home / f"features/fullFrame-210x260px/{split}/{name}/1", moving_patch(3), "x.avi_fn{:06d}-0.png")
    write_text(root / "phoenix2014-release/phoenix-2014-signerindependent-SI5/annotations/manual/train.SI5.corpus.csv")
    return root


def phoenix_t(root):
    home = root / "PHOENIX-2014-T-release-v3/PHOENIX-2014-T"
    write_text(
        home / "annotations/manual/PHOENIX-2014-T.test.corpus.csv",
        "name|video|start|end|speaker|orth|translation",
        'day-3|day-3/1/*.png|-1|-1|Signer08|JETZT WETTER|"und nun, das wetter',
    )
    frames = write_frames(home / "features/fullFrame-210x260px/test/day-3", moving_patch(3), "images{:04d}.png")
    write_text(frames / "run1.lprof")
    return root


def how2sign(root, delimiter="\t"):
    rows = [
        "VIDEO_ID VIDEO_NAME SENTENCE_ID SENTENCE_NAME START_REALIGNED END_REALIGNED SENTENCE".split(),
        ["-v", "-v-5-rgb_front", "-v_1", "-v_1-5-rgb_front", "0.8", "1.3", '"Say ""hi"", now."'],
        ["-v", "-v-5-rgb_front", "-v_1", "-v_1-8-rgb_front", "0.4", "1.0", "Overlaps."],
        ["-v", "-v-5-rgb_front", "-v_2", "-v_2-5-rgb_front", "7.0", "8.0", "Past the end."],
        ["w", "w-5-rgb_front", "w_0", "w_0-5-rgb_front", "0", "1", "No video."],
    ]
    tables = root / "sentence_level/val/text/en/raw_text/re_aligned"
    write_text(tables / "how2sign_realigned_val.csv", *map(delimiter.join, rows))
    write_video(root / "video_level/val/rgb_front/raw_videos/-v-5-rgb_front.mp4", moving_patch(30))
    return root


def wlasl(root):
    """Each video has its first and last frame in the table, and then the number of frames in its file."""
    clips = {
        "00001": (1, -1, 8),
        "00002": (11, 20, 30),
        "00003": (101, 110, 10),
        "00004": (3, 12, 10),
        "00005": (2, 9, 9),
    }
    instances = [
        {"video_id": name, "split": "val", "signer_id": 0, "frame_start": first, "frame_end": last, "fps": 25}
        for name, (first, last, _) in {**clips, "00006": (1, -1, 0)}.items()
    ]
    write_text(root / "start_kit/WLASL_v0.3.json", json.dumps([{"gloss": "book", "instances": instances}]))
    for name, (*_, frames) in clips.items():
        write_video(root / f"start_kit/videos/{name}.mp4", moving_patch(frames))
    return root


def flat_image(number, image_format="png", size=(40, 30)):
    """Return a scene whose one colour spells its number."""
    return encode_image(np.full((size[1], size[0], 3), colour_of(number), np.uint8), image_format)


def colour_of(number):
    return number // 256, number % 256, 77


def scene_folder(root):
    for number in range(6):
        folder = root / ("park", "room", "street")[number % 3]
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{number}.png").write_bytes(flat_image(40 * number))
    return root


def lsun(root, classes=LSUN_CLASSES, images=300, split="val"):
    """Image n of class c, in key order, is number 300c + n. They are put in another order."""
    root.mkdir(parents=True, exist_ok=True)
    for position, name in enumerate(classes):
        keys = sorted(hashlib.sha1(f"{name}{n}".encode()).hexdigest().encode() for n in range(images))
        with lmdb.open(str(root / f"{name}_{split}_lmdb")) as database, database.begin(write=True) as transaction:
            for n, key in reversed(list(enumerate(keys))):
                transaction.put(key, flat_image(300 * position + n))
    return root


def sun397(root, wanted):
    """Write 397 classes of 50 lines, 14 of which start with another's name. Only the `wanted` entries get an image.

    Return each partition's entries, as the published lists count them.
    """
    classes = [f"/c/class{n:03d}" for n in range(383)]
    classes = sorted(classes + [f"{name}s" for name in classes[5:300:22]])
    write_text(root / "Partitions/ClassName.txt", *classes)
    entries = {}
    for partition in (1, 2, 3):
        lines = {name: [f"{name}/sun_{partition}_{n}.jpg" for n in range(50)] for name in classes}
        write_text(root / f"Partitions/Testing_0{partition}.txt", *(line for name in classes for line in lines[name]))
        entries[partition] = [line[1:] for name in classes for line in lines[name] + lines.get(f"{name}s", [])]
        for index in wanted:
            path = root / "SUN397" / entries[partition][index]
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(flat_image(index))
    return entries
