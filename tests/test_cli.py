import importlib.util
import re

import pytest
from builders import moving_patch, run_cli, run_python, touch, write_video

from signreel.cli.main import main
from signreel.cli.parser import parse


def test_a_run_shows_progress_then_a_summary(tmp_path):
    write_video(tmp_path / "source/a.mp4", moving_patch(7))
    touch(tmp_path, "source/b.mp4")
    run = run_cli("prepare", "source", "out", "--job_name", "for-beam", cwd=tmp_path)
    assert run.returncode == 0
    assert all(line.startswith(("prepare:", "to write: about ")) for line in run.stderr.splitlines() if line)
    assert "2/2" in run.stderr
    expected = r"""source    folder
splits    train 2
labels    2, such as 'a', 'b'
rates     1 at 25 fps
clips     1 written of 2
frames    7
time      [\d.]+ s, \d+ frames a second
size      \d+ kB in 1 shard
rejected  1 unreadable; see out/rejects.csv
doubtful  1 no_face; written, but check them in the report
          no_face: No face was found.*
spent on  .*measuring motion \d+%.*
report    out/report.html
"""
    assert re.match(expected, run.stdout)


def test_nothing_written_exits_with_1(tmp_path, capsys):
    touch(tmp_path, "a.mp4")
    assert main(["prepare", str(tmp_path / "a.mp4"), str(tmp_path / "out"), "--quiet"]) == 1
    assert re.fullmatch(r"signreel: no clip was written; a\.mp4: .+\n", capsys.readouterr().err)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("", "required: COMMAND"),
        ("prepare source", "required: OUT"),
        ("prepare missing out", "missing does not exist"),
        ("prepare notes.xml out --dry-run", "notes.xml is not a video, a folder, a table or"),
        ("prepare notes.xml out --source-root source", "notes.xml is not a video"),
        ("prepare notes.xml out --corpus folder", "notes.xml is not a video"),
        ("prepare source source", "SOURCE is OUT"),
        ("prepare source/a.mp4 source", "SOURCE is OUT or lies inside it"),
        ("prepare source file.txt", "is a file"),
        ("prepare source nowhere://out", "cannot reach"),
        ("prepare source out --view feet", "invalid choice: 'feet'"),
        ("prepare source out --view face --view hand", "--view takes one value, and was given both 'face' and 'hand'"),
        ("prepare source out --fps 10 --fps=25", "--fps takes one value"),
        ("export source out --format pose --format tfrecord", "--format takes one value"),
        ("curate source out --where true --where false", "--where takes one value"),
        ("remove source --ids file.txt --ids notes.xml", "--ids takes one value"),
        ("train fingerspelling source run --epochs 1 --epochs 2", "--epochs takes one value"),
        ("transcribe run source --show --show pictures", "--show takes one value"),
        ("prepare source out --job_name a --job_name=b", "--job_name takes one value"),
        ("prepare source out --size 0", "--size must be a whole number from 16"),
        ("prepare source out --workers 0", "--workers must be"),
        ("prepare source out --shard-clips -1", "--shard-clips must be"),
        ("prepare source out --max-rejects 50", "a share from 0 to 1"),
        ("prepare source out --veiw face", "neither signreel nor Beam knows --veiw"),
        ("prepare source out extra", "too many arguments ('extra'): prepare takes one SOURCE and one OUT"),
        ("prepare a.mp4 b.mp4 c.mp4 out --runner dask", "for several videos, give their folder or a table"),
        ("prepare source out --job_name mine extra", "too many arguments: 'extra' follows Beam's flags"),
        ("scenes a b --backgrounds source out", "scenes takes one SOURCE and one OUT"),
        ("recrop a b c out", "recrop takes SET, BOXES and OUT"),
        ("train fingerspelling a b --epochs 1 run", "train takes its SETs and then RUN"),
        ("evaluate run a --json b", "evaluate takes RUN and then its SETs"),
        ("prepare source out --num_workers many", "invalid int value"),
        ("prepare source out --runner Walker", "--runner Walker"),
        ("prepare source out --models source", "must hold face_detection_full_range_sparse.tflite"),
        ("prepare source out --splits 80/20", "train/dev/test that add up to 100"),
        ("prepare source out --fps 0", "--fps must be above 0"),
        ("prepare source out --limit 0", "--limit must be"),
        ("prepare source out --corpus bsl", "--corpus must be one of folder, table, set, annotations"),
        ("prepare source out --corpus wlasl", "holds no table of wlasl"),
        ("prepare source out --source-root source", "SOURCE is a folder"),
        ("remove source", "--signer NAME or --ids FILE"),
        ("export source out", "is not a set"),
        ("verify missing", "does not exist"),
        ("demo out --clips 0", "--clips must be"),
        ("demo out --seed -1", "--seed must be"),
        ("demo out --view face", "unrecognized arguments"),
        ("demo source", "holds other files"),
        ("report source", "is not a set"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_nothing(tmp_path, monkeypatch, capsys, call, message):
    monkeypatch.chdir(tmp_path)
    touch(tmp_path, "source/a.mp4", "file.txt", "notes.xml")
    before = sorted(tmp_path.rglob("*"))
    assert main(call.split()) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert sorted(tmp_path.rglob("*")) == before


def test_an_option_keeps_all_its_values_or_may_be_given_the_same_again():
    _, options = parse("prepare a b --keep frames --keep crops --size 64 --size 64 --prune --prune".split())
    assert (options["keep"], options["size"], options["prune"]) == (["frames", "crops"], 64, True)


def test_prepare_writes_each_format_that_it_is_given(tmp_path):
    write_video(tmp_path / "a.mp4", moving_patch(2))
    formats = ["--format", "webdataset", "--format", "pose"]
    assert main(["prepare", str(tmp_path / "a.mp4"), str(tmp_path / "out"), "--keep", "landmarks", *formats]) == 0
    assert {".tar", ".pose"} <= {path.suffix for path in (tmp_path / "out").rglob("*")}


def test_a_preset_without_dlib_names_the_extra(tmp_path, monkeypatch, capsys):
    touch(tmp_path, "a.mp4")
    find_spec = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda name: None if name == "face_recognition" else find_spec(name)
    )
    assert main(["prepare", str(tmp_path / "a.mp4"), str(tmp_path / "out"), "--preset", "paper"]) == 2
    assert "hog face detector needs signreel's [dlib] extra" in capsys.readouterr().err


def test_parsing_imports_nothing_heavy():
    assert run_python("import sys, signreel.cli.main; print('numpy' in sys.modules)").strip() == "False"


def test_without_torch_training_gets_one_line():
    code = "import sys; sys.modules['torch'] = None; from signreel.cli.main import main; sys.stderr = sys.stdout;"
    assert run_python(code + "print(main(['evaluate', 'a', 'b']))").endswith("[train] extra, or pip install torch\n2\n")


def test_a_launcher_leaves_numba_to_its_children():
    code = "import sys, signreel; signreel.prepare, signreel.scenes, signreel.recrop; print('numba' in sys.modules)"
    assert run_python(code) == "False\n"


def test_only_audit_pays_for_importing_its_libraries():
    code = "import sys, signreel; signreel.prepare, signreel.verify; print({'scipy', 'usearch'} & set(sys.modules))"
    assert run_python(code) == "set()\n"
