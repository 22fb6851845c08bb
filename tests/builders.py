"""Small footage and sets for tests."""

import csv
import io
import os
import shutil
import socket
import subprocess
import sys
import time
import zlib
from contextlib import chdir, contextmanager, redirect_stderr, redirect_stdout
from functools import cache
from pathlib import Path

import av
import cv2
import fsspec
import numpy as np
import psutil
from filelock import FileLock

import signreel
from signreel import storage
from signreel.cli.main import main
from signreel.datasets.record import ClipRecord, Corpus
from signreel.media.images import encode_image
from signreel.options import KeepOptions
from signreel.sets.columns import schema_of
from signreel.sets.loading import Clip
from signreel.sets.shards import ShardWriter
from signreel.settings import Settings
from signreel.stages.preparing import preparing_graph
from signreel.stages.requests import ClipRequest
from signreel.stages.worker import Worker
from signreel.synthetic.takes import cast, draw_take
from signreel.transforms.sharding import table_row
from signreel.vision.flow.prior import MotionStream
from signreel.weights import read_model


def texture(height, width, seed=0):
    noise = np.random.default_rng(seed).random((height, width), np.float32)
    return cv2.normalize(cv2.GaussianBlur(noise, (0, 0), 2), None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)


def shifted(image, dx, dy):
    matrix = np.array([[1, 0, dx], [0, 1, dy]], float)
    return cv2.warpAffine(image, matrix, image.shape[1::-1], borderMode=cv2.BORDER_REFLECT)


def moving_patch(count=10, size=(160, 120), start=(30, 40), step=2):
    """RGB frames with no face: a textured 24 px square moves right across a still texture."""
    frames = np.repeat(texture(size[1], size[0])[None] // 2, count, axis=0)
    patch = texture(24, 24, seed=1)
    for index, frame in enumerate(frames):
        x = start[0] + step * index
        y = start[1]
        frame[y : y + 24, x : x + 24] = patch
    return np.repeat(frames[..., None], 3, axis=-1)


@cache
def drawn(number=0):
    return draw_take(cast(number + 1, seed=5)[number])


def signer_frames(number=0):
    return drawn(number).frames[:12]


def write_video(path, frames, *, rate=25, codec="libx264", options=None, container_options=None, setup=None, pts=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file, av.open(file, "w", container_options=container_options) as container:
        stream = container.add_stream(codec, rate, options or {})
        stream.height, stream.width = frames[0].shape[:2]
        stream.pix_fmt = "yuv420p"
        stream.thread_count = 1
        if setup:
            setup(stream)
        for index, frame in enumerate(frames):
            if isinstance(frame, np.ndarray):
                frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(frame), "rgb24")
            frame.pts = pts[index] if pts else index
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def write_frames(folder, frames, name="{}.png"):
    folder.mkdir(parents=True, exist_ok=True)
    for number, frame in enumerate(frames, start=1):
        (folder / name.format(number)).write_bytes(encode_image(frame, "png" if name.endswith("png") else "jpeg"))
    return folder


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(b"x")


def graph_for(root, keep=(), **settings):
    return preparing_graph(Corpus(str(root), []), Settings(**settings), KeepOptions(keep=keep))


def prepare_row(path, fallback_face=None, **settings):
    """One clip's row, made in this process."""
    record = ClipRecord("clip", "train", "word", path.name, "")
    worker = Worker(graph_for(path.parent, **settings), read_model)
    return table_row(record) | worker([ClipRequest(record, fallback_face and {"faces": fallback_face})])[0]


def prepare_one(path, **settings):
    return Clip(prepare_row(path, **settings))


def motion_of(frames, kind="steadied", rate=25):
    greys = [frame if frame.ndim == 2 else cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in frames]
    stream = MotionStream(greys[0].shape[::-1], kind, 320)
    for grey in greys:
        stream.push(cv2.resize(grey, stream.flow_size, interpolation=cv2.INTER_AREA))
    return stream.finish([index / rate for index in range(len(greys))])


def run_main(*args, cwd="."):
    """Run a command line in this process, which takes two seconds less than `run_cli`, and return the same."""
    arguments = list(map(str, args))
    stdout = io.TextIOWrapper(io.BytesIO(), "utf-8")  # `main` reconfigures it, which a StringIO does not allow
    stderr = io.StringIO()
    with chdir(cwd), redirect_stdout(stdout), redirect_stderr(stderr):
        status = main(arguments)
    stdout.seek(0)
    return subprocess.CompletedProcess(arguments, status, stdout.read(), stderr.getvalue())


def run_cli(*args, **options):
    """Run a command line in a new process, for a test that is about the process."""
    command = [sys.executable, "-m", "signreel", *map(str, args)]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


def run_python(code, **options):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "what the test waits for never happened"
        time.sleep(0.02)


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def rows_of(out, split=None):
    return list(signreel.load(out, split).columns("id", "source", "view_box", "tubes", "frames", "motion"))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def serving(*command, port=None, **options):
    """A program of this environment, running in the background, and listening on `port` if one is given."""

    def is_up():
        assert process.poll() is None, f"{command[0]} ended"
        with socket.socket() as probe:
            return port is None or probe.connect_ex(("127.0.0.1", port)) == 0

    program, *args = map(str, command)
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([Path(sys.executable).with_name(program), *args], **quiet, **options) as process:
        try:
            wait_for(is_up)
            yield process
        finally:
            process.kill()


def reach(patch, protocols, **options):
    """Give fsspec a store's options in this process, and through its variables in those that this one starts."""
    for protocol in protocols:
        patch.setitem(fsspec.config.conf, protocol, options)
        for name, value in options.items():
            patch.setenv(f"FSSPEC_{protocol}_{name}".upper(), value)


def upload(folder, url):
    paths = list(folder.rglob("*.*"))
    storage.in_parallel(
        url, lambda path: storage.write_bytes(f"{url}/{path.relative_to(folder)}", path.read_bytes()), paths
    )
    return url


def rejects_of(out):
    with (out / "rejects.csv").open(newline="", encoding="utf-8") as file:
        return {row["id"]: row for row in csv.DictReader(file)}


def shards_of(out):
    return {path.name: path.stat().st_mtime_ns for path in (out / "data").iterdir()}


def difference(first, second):
    return np.abs(np.asarray(first, float) - second).mean()


def write_shard(folder, file, rows, like):
    """`like` is a loaded set with the same columns."""
    with ShardWriter(str(folder), file, schema_of(like.manifest.columns)) as writer:
        for row in rows:
            writer.add(row)
    return writer.shard


TINY = {"view": "whole", "size": 32, "keep": "frames", "workers": 1}


def write_corpus(folder, rows):
    """A table of `rows`, with a small video of its own for each path that has none."""
    for row in rows:
        path = folder / row["path"]
        if not path.exists():
            rng = np.random.default_rng(zlib.crc32(str(path).encode()))
            blocks = rng.integers(0, 256, (row.get("frames", 3), 6, 8, 3), np.uint8)
            write_video(path, blocks.repeat(4, axis=1).repeat(4, axis=2))
    with (folder / "clips.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(name for row in rows for name in row)))
        writer.writeheader()
        writer.writerows(rows)
    return folder / "clips.csv"


def column_of(out, name, split=None):
    return {row["id"]: row[name] for row in signreel.load(out, split).columns("id", name)}


def files_with(folder, *contents):
    """Those below `folder` that have any of `contents` in their bytes or their paths."""
    files = {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    return [name for name, held in files.items() if any(each in held or each in name.encode() for each in contents)]


def made_once(tmp_path_factory, name, make):
    """Return the folder that `make(folder)` fills, which only the first of pytest-xdist's workers to ask does."""
    root = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        root = root.parent  # the one that the workers share
    folder = root / name
    finished = root / f"{name}.finished"
    with FileLock(root / f"{name}.lock"):
        if not finished.exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            make(folder)
            finished.touch()
    return folder


def hub_copy(folder, to):
    return shutil.copytree(folder, to, ignore=shutil.ignore_patterns(".signreel"))
