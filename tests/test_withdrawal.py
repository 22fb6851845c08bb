"""A removed person stays gone: from copies, from descendants, and through a kill at any point."""

import itertools
import random
import shutil
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

import pytest
from builders import TINY, files_with, hub_copy, moving_patch, write_corpus, write_frames
from corpora import write_text

import signreel
from signreel.errors import SignreelError, UsageError
from signreel.pipeline.verify import VerificationFailed
from signreel.storage import local

SIGNERS = ["amelia", "boris", "cyrus", "dagny", "elias", "farah"]
ROWS = [
    {"id": f"{signer}-{n}", "path": f"{signer}-{n}.mp4", "signer": signer, "label": "go", "split": split}
    for signer, split in zip(SIGNERS, itertools.cycle(["train", "test"]))
    for n in range(2)
]
NATIVE = TINY | {"view": "native", "shard_clips": 3}


def corpus(folder, rows=ROWS):
    folder.mkdir()
    (folder / "gwyn-broken.mp4").write_bytes(b"no video")
    return write_corpus(
        folder, [*rows, {"id": "gwyn-broken", "path": "gwyn-broken.mp4", "signer": "gwyn", "split": "test"}]
    )


def swap(source, out, **options):
    """With masks, since the clips show nobody."""
    beside = out.parent / "for-scenes"
    if not beside.exists():
        write_frames(beside / "scenes/any", moving_patch(1))
        for row in ROWS:
            write_frames(beside / "masks" / row["id"], moving_patch(3))
    return signreel.scenes(source, out, backgrounds=beside / "scenes", masks=beside / "masks", workers=1, **options)


def test_a_copy_from_a_hub_loses_frames_rows_and_rejects(tmp_path):
    table = corpus(tmp_path / "src")
    swap(table, tmp_path / "out", layout="frames")
    copy = hub_copy(tmp_path / "out", tmp_path / "copy")
    assert len(files_with(copy, b"amelia")) > 6
    signreel.remove(copy / "variant-1", signer="amelia")
    signreel.remove(copy, signer=["amelia", "gwyn"])
    assert files_with(copy, b"amelia", b"gwyn") == []
    assert len(list(copy.glob("variant-1/features/*/*/*/1/*.png"))) == 30
    again = hub_copy(copy, tmp_path / "again")
    swap(table, again, layout="frames")
    assert (files_with(again, b"amelia", b"gwyn"), signreel.verify(again).clips) == ([], 10)


def test_a_removed_clip_does_not_return_when_its_file_moves(tmp_path):
    source = tmp_path / "src"
    out = tmp_path / "out"
    write_corpus(source, [{"path": name} for name in ("train/a.mp4", "train/b.mp4", "test/c.mp4")]).unlink()
    signreel.prepare(source, out, **TINY)
    signreel.remove(out, ids=write_text(tmp_path / "ids", signreel.load(out).ids[0]))
    (source / "test/z.mp4").write_bytes((source / "train/a.mp4").read_bytes())
    (source / "train/a.mp4").unlink()
    assert "signreel remove keeps out 1 clip" in str(signreel.prepare(source, out, **TINY))
    assert len(signreel.load(out)) == 2


def test_nor_when_its_end_is_corrected_and_its_neighbours_stay(tmp_path):
    def table(*spans):
        return write_corpus(tmp_path, [{"path": "talk.mp4", "frames": 75, "start": a, "end": b} for a, b in spans])

    out = tmp_path / "out"
    others = [(0, 1.1), (1.1, 1.3), (1.5, 2)]
    signreel.prepare(table((1, 1.5), *others), out, **TINY)
    first, _, within, _ = signreel.load(out).ids
    assert f"same footage stays in {within!r}" in str(signreel.remove(out, ids=write_text(tmp_path / "ids", first)))
    signreel.prepare(table((1, 1.52), *others, (2, 3)), out, **TINY)
    assert [(clip.source.start, clip.source.end) for clip in signreel.load(out)] == [*others, (2, 3)]
    assert signreel.verify(out).clips == 4


def test_a_removal_reaches_every_generation(tmp_path):
    native = tmp_path / "native"
    last = tmp_path / "last"
    signreel.prepare(corpus(tmp_path / "src"), native, **NATIVE)
    swap(native, tmp_path / "swapped")
    middle = tmp_path / "swapped/variant-1"
    signreel.prepare(middle, last, **TINY)
    signreel.remove(native, signer="boris")
    with pytest.raises(VerificationFailed, match=f"goes back to {native}, which has changed"):
        signreel.verify(last)
    with pytest.raises(UsageError, match="still holds the removed 'boris-0'"):
        signreel.export(last, tmp_path / "tars", format="webdataset")
    for out in (last, tmp_path / "fresh"):
        signreel.prepare(middle, out, **TINY)
        assert files_with(out, b"boris") == []


def test_a_name_in_another_case_goes_too(tmp_path):
    rows = [row | {"signer": signer} for row, signer in zip(ROWS, ["amy", "Amy", "bo"], strict=False)]
    signreel.prepare(write_corpus(tmp_path / "src", rows), tmp_path / "out", **TINY)
    done = signreel.remove(tmp_path / "out", signer="amy")
    assert (done.clips, done.notes) == (2, ["that includes 'Amy', which differs only in case or spacing"])


class Killed(SignreelError):
    pass


@contextmanager
def killed_after(changes):
    """From that change to a file on, none is made."""
    counter = itertools.count()

    def dying(function):
        def call(*args):
            if next(counter) >= changes:
                raise Killed("killed")
            return function(*args)

        return call

    with pytest.MonkeyPatch.context() as patch, suppress(Killed):
        for name in ("replacing", "remove", "remove_tree"):
            patch.setattr(local, name, dying(getattr(local, name)))
        yield


def is_verified(folder):
    with suppress(SignreelError):
        return bool(signreel.verify(folder))
    return False


def test_a_kill_at_any_point_of_a_removal_loses_no_export_and_hides_nothing(tmp_path):
    signreel.prepare(corpus(tmp_path / "src", ROWS[:6]), tmp_path / "out", format="webdataset", **NATIVE)
    for changes in itertools.count(0, 2):
        out = shutil.copytree(tmp_path / "out", tmp_path / f"killed-{changes}")
        is_done = False
        with killed_after(changes):
            is_done = signreel.remove(out, signer="amelia", workers=1)
        assert not (is_verified(out) and (out / "removed.json").exists() and files_with(out, b"amelia"))
        out = hub_copy(out, tmp_path / f"copy-{changes}") if changes % 4 else out
        signreel.remove(out, signer="amelia", workers=1)
        assert (files_with(out, b"amelia"), signreel.verify(out).clips) == ([], 4)
        assert files_with(out / "webdataset", b"cyrus-1")
        if is_done:
            break
    assert changes > 20


@dataclass
class Node:
    """What a set or an export should hold."""

    ids: set
    parent: object = None
    removed: set = field(default_factory=set)
    is_export: bool = False

    def withdrawn(self):
        return self.removed | (self.parent.withdrawn() if self.parent else set())


class Lab:
    """Runs random commands on sets and exports, at times with a kill, and keeps a model of what each should hold."""

    def __init__(self, root, first, rng):
        self.root = root
        self.rng = rng
        self.nodes = {first: Node({row["id"] for row in ROWS})}
        self.pictures = {clip.id: clip.encoded_frames[0] for clip in signreel.load(first)}

    def held(self, folder, ids):
        return {clip_id for clip_id in ids if files_with(folder, clip_id.encode(), self.pictures[clip_id])}

    def check_that_verify_fails_where_the_removed_remain(self):
        for folder, node in self.nodes.items():
            if self.held(folder, node.withdrawn()):
                assert not is_verified(folder), folder

    def check_against_model(self, folder):
        node = self.nodes[folder]
        assert self.held(folder, self.pictures) == node.ids
        assert node.is_export or set(signreel.load(folder).ids) == node.ids

    def carry_out(self, command, *args, **options):
        if self.rng.random() < 0.5:
            with killed_after(self.rng.randrange(25)):
                command(*args, **options)
            self.check_that_verify_fails_where_the_removed_remain()
        command(*args, **options)

    def remove(self, folder, signer, theirs, alive):
        node = self.nodes[folder]
        doomed = {min(theirs & alive)} if self.rng.random() < 0.5 else theirs & node.ids
        whom = {"signer": signer} if doomed >= theirs & node.ids else {"ids": write_text(self.root / "ids", *doomed)}
        self.carry_out(signreel.remove, folder, **whom)
        node.removed = node.withdrawn() | doomed
        node.ids -= node.removed
        assert not self.held(folder, node.removed)

    def take_step(self, out):
        folder, node = self.rng.choice([pair for pair in self.nodes.items() if not pair[1].is_export])
        action = self.rng.choice(["remove", "remove", "curate", "prepare", "export", "copy"])
        signer = self.rng.choice(SIGNERS)
        alive = node.ids - node.withdrawn()
        theirs = {f"{signer}-0", f"{signer}-1"}
        if len(alive - theirs) < 2:
            return
        if action == "remove" and theirs & alive:
            self.remove(folder, signer, theirs, alive)
        elif action == "curate":
            self.carry_out(signreel.curate, folder, out, where=f"signer != '{signer}'", shard_clips=3)
            self.nodes[out] = Node(alive - theirs, node, node.withdrawn())
        elif action == "prepare":
            self.carry_out(signreel.prepare, folder, out, format="webdataset", **NATIVE)
            self.nodes[out] = Node(alive, node, node.withdrawn())
        elif action == "export" and alive == node.ids:
            self.carry_out(signreel.export, folder, out, format="webdataset")
            self.nodes[out] = Node(set(alive), node, is_export=True)
        elif action == "copy":
            self.nodes[hub_copy(folder, out)] = Node(set(node.ids), node.parent, set(node.removed))
        for touched in {folder, out} & self.nodes.keys():
            self.check_against_model(touched)
        self.check_that_verify_fails_where_the_removed_remain()


@pytest.mark.parametrize("seed", range(3))
def test_any_sequence_of_commands_against_a_model(tmp_path, seed):
    table = corpus(tmp_path / "src")
    first = tmp_path / "0"
    signreel.prepare(table, first, **NATIVE)
    lab = Lab(tmp_path, first, random.Random(seed))
    for step in range(1, 15):
        lab.take_step(tmp_path / str(step))
    assert is_verified(first)
    signreel.prepare(table, first, **NATIVE)
    lab.check_against_model(first)
