"""Each option of a command is declared once, here, for the command line, the Python function and the manifest.

The options are kept apart from the code that uses them, so that `--help` imports nothing heavy. An option that belongs
to a single training task is declared in that task's module in `tasks`.

The class docstrings here are shown by `--help`. A command's class gives the command's summary line, and each base class
gives the heading above its own group of options. Names in capitals, such as SOURCE, SET and OUT, are the command's
positional arguments. A set is a folder of prepared clips, and a run is the folder that `train` writes.
"""

import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from datetime import date
from typing import TYPE_CHECKING, Annotated

from signreel.arguments import Option, Options, PathLike, Paths
from signreel.errors import UsageError

if TYPE_CHECKING:
    from signreel.stages.user import Stage

VIEWS = ("signer", "body", "face", "face-scale", "whole", "hand", "native")
MATTES = ("person", "chroma", "masks")
METRIC_NAMES = ("letters", "letters-released", "wer", "phoenix", "accuracy")
TRANSLATION_METRIC_NAMES = ("bleu", "chrf")
TRAINING_PRESETS = ("paper", "released", "tiny", "landmarks")
TRAINING_PRESET_HELP = (
    "which model: landmarks suits a small corpus, tiny is a small model of pixels,"
    " and paper and released are the published ones"
)
EXPORT_FORMATS = ("tfrecord", "webdataset", "pose", "kaggle")  # each has a module of the same name in `exports`
LANDMARK_FORMATS = ("pose", "asl-citizen", "sem-lex", "kaggle", "holistic")  # all but the first are orders of arrays
ALL_LANDMARK_PARTS = "body,hands,face"
SCENE_PHOENIX = "scene-phoenix"
DEFAULT_HANG_SECONDS = 60
MOST_VARIANTS = 100
JPEG_QUALITY = 95
REVIEW_PORT = 8765
_DAY_SECONDS = 86_400

_SOURCE_FORMS = (
    "one, or a folder, .zip or .tar of them, a table, an annotation file, a published corpus or a native set"
)
_Out = Annotated[PathLike, Option("a new or empty folder, or a set to bring up to date")]
_Set = Annotated[PathLike, Option("the set to read", "SET")]
_Workers = Annotated[
    int | None, Option("how many clips to work on at once (default: one per core)", least=1, most=1024)
]
_Progress = Annotated[bool, Option("show no progress", flag="--quiet")]
_Models = Annotated[PathLike | None, Option("read MediaPipe's models from this folder, and download nothing", "DIR")]
_SourceRoots = Annotated[Paths, Option("where the set's original videos are, if they have moved", "DIR")]
_Tier = Annotated[
    str | Sequence[str],
    Option("the ELAN tier or subtitle language to read, with * for any text; NAME=VIDEO also says which video", "NAME"),
]
_Run = Annotated[PathLike, Option("the folder that train wrote")]
_Json = Annotated[bool, Option("print the figures as JSON")]
_Splits = Annotated[
    str | None, Option("draw train/dev/test in these percentages, or name signers as in dev=amy,test=bo+cy", "80/10/10")
]
_SplitBy = Annotated[str, Option("what --splits never puts in two splits", choices=("signer", "recording", "clip"))]
_IMAGE_FORMAT = Option("how pictures are stored; h264 is far smaller (default: jpeg)", choices=("jpeg", "png", "h264"))
_QUALITY = Option(f"the quality of jpeg or h264, on JPEG's scale (default: {JPEG_QUALITY})", least=1, most=100)
_MAX_REJECTS = Option("fail if more than this share of any split's clips is rejected", "SHARE")
_CROP_SIZE = Option("the side in pixels of the crops of hands and face (default: 112)", least=16, most=512)
_KEEP = "what to store, with commas between: frames, motion, landmarks, crops or your own columns"
_LANDMARK_PARTS = "which landmarks to store, of body, hands, and face or only its contours"
_SIZE = Option("the long side in pixels of the stored frames", least=16, most=2048)


@dataclass(frozen=True, kw_only=True)
class SourceOptions(Options):
    """What is read."""

    corpus: Annotated[
        str | None,
        Option("read SOURCE as a folder, table, set, annotations or a corpus's name (default: recognise it)", "NAME"),
    ] = None
    source_root: Annotated[
        PathLike | None, Option("where the videos of a table or an annotation file are, if not beside it", "DIR")
    ] = None
    annotations: Annotated[
        PathLike | None,
        Option("make a clip of each annotation in an .eaf, .srt or .vtt file, or a folder of them", "PATH"),
    ] = None
    tier: _Tier = ()
    columns: Annotated[
        str | dict[str, str] | None,
        Option("which of your table's headings hold the path, the label and so on", "path=video,label=text"),
    ] = None
    pattern: Annotated[
        str | None, Option("read the label, signer, split or other fields from each file's name", "{label}_{signer}")
    ] = None
    landmark_format: Annotated[
        str | None,
        Option(
            "read .pose files even beside videos, or .npy arrays whose points are in this order",
            choices=LANDMARK_FORMATS,
        ),
    ] = None
    assume_size: Annotated[
        str | None,
        Option(
            "the frames' size, for landmark files that state none (default: 640x480, or a square for Kaggle's)", "WxH"
        ),
    ] = None
    assume_fps: Annotated[
        float | None, Option("the frame rate, for landmark files that state none (default: 30)", least=0.1, most=1000)
    ] = None
    shift: Annotated[
        float | None,
        Option(
            "move each span this many seconds later, or earlier if negative",
            "S",
            least=-_DAY_SECONDS,
            most=_DAY_SECONDS,
        ),
    ] = None
    pad: Annotated[
        float, Option("widen each span by this many seconds at both ends", "S", least=0, most=_DAY_SECONDS)
    ] = 0
    window: Annotated[
        float | None,
        Option("cut recordings into unlabelled clips of this many seconds", "S", least=0.01, most=_DAY_SECONDS),
    ] = None
    stride: Annotated[
        float | None,
        Option("start a window every S seconds (default: the length of --window)", "S", least=0.01, most=_DAY_SECONDS),
    ] = None
    split: Annotated[str | Sequence[str], Option("take only this split", "NAME")] = ()
    limit: Annotated[
        int | None,
        Option("take only N clips in all, from the start of each split in turn", least=1),
    ] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.stride and not self.window:
            raise UsageError("--stride goes with --window")
        if self.window and self.annotations:
            raise UsageError("--window cuts recordings that have no annotations; leave out one of the two")
        if self.assume_size is not None and not self.assumed_size:
            raise UsageError(f"--assume-size must be a width and a height such as 640x480, not {self.assume_size!r}")

    @property
    def assumed_size(self) -> tuple[int, int] | None:
        """The width and the height in `--assume-size`, if it has them."""
        match = re.fullmatch(r"([1-9]\d{0,3})[xX×]([1-9]\d{0,3})", str(self.assume_size))
        return (int(match[1]), int(match[2])) if match else None


@dataclass(frozen=True, kw_only=True)
class SetOptions(Options):
    """How the clips are prepared."""

    labels: Annotated[
        str | None,
        Option(
            "label each clip by its folder, by its file's name (stem), or not at all",
            choices=("folder", "stem", "none"),
        ),
    ] = None
    splits: _Splits = None
    split_by: _SplitBy = "signer"
    view: Annotated[
        str | None,
        Option("which region of the picture to store (default: signer, or face with a preset)", choices=VIEWS),
    ] = None
    size: Annotated[int, _SIZE] = 224
    fps: Annotated[float | None, Option("bring every clip to this frame rate")] = None
    preset: Annotated[
        str | None,
        Option(
            "prepare as the paper of Shi et al. (2019) does, or as their released program does",
            choices=("paper", "released"),
        ),
    ] = None
    face_detector: Annotated[
        str | None,
        Option(
            "what finds the faces; hog and cnn need the [dlib] extra (default: blazeface, or the preset's)",
            choices=("blazeface", "hog", "cnn"),
        ),
    ] = None
    hand_scale: Annotated[
        float | None, Option("the side of --view hand, as a multiple of the hand's (default: 2)", least=1, most=8)
    ] = None
    size_noise: Annotated[
        float, Option("scale each face box at random, with this standard deviation", "SIGMA", least=0, most=4)
    ] = 0
    position_noise: Annotated[
        float,
        Option("move each face box at random, with this standard deviation in face widths", "SIGMA", least=0, most=4),
    ] = 0
    landmark_parts: Annotated[str | Sequence[str], Option(f"{_LANDMARK_PARTS} (default: all)", "PARTS")] = ()
    measure_every_frame: Annotated[
        bool, Option("measure the hands' landmarks in every frame, and carry none from the frames around it")
    ] = False
    crop_size: Annotated[int, _CROP_SIZE] = 112
    image_format: Annotated[str, _IMAGE_FORMAT] = "jpeg"
    quality: Annotated[int, _QUALITY] = JPEG_QUALITY


@dataclass(frozen=True, kw_only=True)
class KeepOptions(Options):
    """What the set holds."""

    keep: Annotated[
        str | Sequence[str], Option(f"{_KEEP} (default: frames,motion, or landmarks for landmark files)", "COLUMNS")
    ] = ()
    stages: Sequence["Stage"] = ()


@dataclass(frozen=True, kw_only=True)
class ReadOptions(SetOptions, KeepOptions, SourceOptions):
    """Hand boxes and models."""

    hand_boxes: Annotated[
        PathLike | None, Option("known boxes for --view hand: a table, or ChicagoFSWild's BBox folder", "PATH")
    ] = None
    models: _Models = None


def _is_iso_date(text: str) -> bool:
    """Say whether `text` is a real day in the form YYYY-MM-DD. Python's parser alone accepts other forms too."""
    try:
        return date.fromisoformat(text).isoformat() == text
    except (ValueError, TypeError):
        return False


@dataclass(frozen=True, kw_only=True)
class PublicationOptions(Options):
    """What the dataset card and croissant.json say (a rerun keeps these)."""

    license: Annotated[str | None, Option("the name or URL of the set's licence", "TEXT")] = None
    url: Annotated[str | None, Option("where the set is published", "URL")] = None
    creator: Annotated[str | None, Option("who made the set", "NAME")] = None
    date_published: Annotated[str | None, Option("the day on which the set is published", "YYYY-MM-DD")] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.url and not self.url.startswith(("https://", "http://")):
            raise UsageError(f"--url must start with https:// or http://, not {self.url!r}")
        if self.date_published and not _is_iso_date(self.date_published):
            raise UsageError(f"--date-published must be a date such as 2026-01-31, not {self.date_published!r}")


@dataclass(frozen=True, kw_only=True)
class BeamOptions(Options):
    """Where it runs."""

    workers: _Workers = None
    progress: _Progress = False
    beam_args: Sequence[str] = ()


@dataclass(frozen=True, kw_only=True)
class RunOptions(PublicationOptions, BeamOptions):
    """How it runs."""

    dry_run: Annotated[bool, Option("write nothing, but name unusable videos and estimate the size and time")] = False
    # The default is small because a loader parses a shard's whole footer to read one clip.
    shard_clips: Annotated[int, Option("the most clips in one Parquet file", least=1)] = 64
    max_rejects: Annotated[float, _MAX_REJECTS] = 0.5
    hang_seconds: Annotated[
        int | None,
        Option(
            f"give up on a clip that is stuck this long in native code (default: {DEFAULT_HANG_SECONDS},"
            " or ten times that with the cnn face detector)",
            least=2,
        ),
    ] = None
    prune: Annotated[bool, Option("let a rerun drop clips or columns that it is no longer asked for")] = False
    overwrite: Annotated[bool, Option("replace a set that was made with other settings, or from other clips")] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.max_rejects <= 1:
            raise UsageError(f"--max-rejects must be a share from 0 to 1, not {self.max_rejects}")


@dataclass(frozen=True)
class PrepareOptions(RunOptions, ReadOptions):
    """Turn videos into a set that you can train on."""

    source: Annotated[PathLike, Option(f"your videos or landmark files: {_SOURCE_FORMS}")]
    out: _Out
    _: KW_ONLY
    format: Annotated[
        str | Sequence[str],
        Option(
            "also export the set in this format; the Parquet files are always written",
            choices=("parquet", *EXPORT_FORMATS),
        ),
    ] = "parquet"


@dataclass(frozen=True)
class SegmentOptions(BeamOptions):
    """Find the spans of raw video in which one person signs, as a table for prepare."""

    videos: Annotated[PathLike, Option("a video, or a folder of them")]
    table: Annotated[PathLike, Option("the .csv file to write, beside which a page of timelines goes")]
    _: KW_ONLY
    min_seconds: Annotated[
        float, Option("leave out signing that is shorter than this", "S", least=0, most=_DAY_SECONDS)
    ] = 0.6
    max_seconds: Annotated[
        float, Option("split signing that lasts longer than this at its pauses", "S", least=0.5, most=_DAY_SECONDS)
    ] = 20
    annotations: Annotated[
        PathLike | None,
        Option("make a row of each cue in an .srt, .vtt or .eaf file, or in a folder of them", "PATH"),
    ] = None
    tier: _Tier = ()
    shift: Annotated[
        float,
        Option(
            "the cues' likely lag in seconds, which they get where the signing shows none",
            "S",
            least=-_DAY_SECONDS,
            most=_DAY_SECONDS,
        ),
    ] = 0
    elan: Annotated[PathLike | None, Option("also write an ELAN file for each recording here", "FOLDER")] = None
    overwrite: Annotated[bool, Option("replace a table or page that segment did not write, or that was edited")] = False
    models: _Models = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.min_seconds > self.max_seconds:
            raise UsageError(f"--min-seconds {self.min_seconds:g} is more than --max-seconds {self.max_seconds:g}")
        if (self.tier or self.shift) and not self.annotations:
            raise UsageError("--tier and --shift go with --annotations")


@dataclass(frozen=True)
class ScenesOptions(RunOptions, KeepOptions, SourceOptions):
    """Swap the background of every clip."""

    source: Annotated[PathLike, Option(f"your videos: {_SOURCE_FORMS}")]
    out: Annotated[PathLike, Option("a new or empty folder, which gets one set for each variant")]
    _: KW_ONLY
    backgrounds: Annotated[
        Paths, Option("the new backgrounds: a folder of images, or a download of LSUN or SUN397", "PATH")
    ]
    matte: Annotated[
        str | None, Option("how the signer is cut out (default: person, or masks with --masks)", choices=MATTES)
    ] = None
    masks: Annotated[
        PathLike | None,
        Option("your own masks: numbered images or a video for each clip id", "DIR"),
    ] = None
    variants: Annotated[
        int | None,
        Option("how many sets to make, each with its own draw of scenes (default: 1)", least=1, most=MOST_VARIANTS),
    ] = None
    seed: Annotated[int | None, Option("the same seed draws the same scenes (default: 0)", "S", least=0)] = None
    list: Annotated[Paths, Option("use the scenes that a list.json or Scene-PHOENIX's index lists name", "FILE")] = ()
    preset: Annotated[
        str | None,
        Option("blur and blend as Scene-PHOENIX does, and store PNG; needs --list", choices=(SCENE_PHOENIX,)),
    ] = None
    layout: Annotated[
        str, Option("frames adds PHOENIX's folders and tables to each set", choices=("shards", "frames"))
    ] = "shards"
    image_format: Annotated[str | None, _IMAGE_FORMAT] = None
    quality: Annotated[int | None, _QUALITY] = None
    keep: Annotated[
        str | Sequence[str],
        Option("frames, and any of landmarks, crops and your own columns (default: frames)", "COLUMNS"),
    ] = ()
    crop_size: Annotated[int, _CROP_SIZE] = SetOptions.crop_size
    models: _Models = None


@dataclass(frozen=True)
class RecropOptions(RunOptions, KeepOptions):
    """Cut boxes of your own from the original videos of a set."""

    path: _Set
    boxes: Annotated[PathLike, Option("a table with id, x0, y0, x1 and y1, in the originals' pixels")]
    out: _Out
    _: KW_ONLY
    size: Annotated[int | None, replace(_SIZE, help=f"{_SIZE.help} (default: SET's)")] = None
    image_format: Annotated[str | None, replace(_IMAGE_FORMAT, help="how pictures are stored (default: SET's)")] = None
    quality: Annotated[int | None, replace(_QUALITY, help="the quality of jpeg or h264 (default: SET's)")] = None
    source_root: _SourceRoots = ()
    models: _Models = None
    keep: Annotated[str | Sequence[str], Option(f"{_KEEP} (default: frames, and what SET has)", "COLUMNS")] = ()
    max_rejects: Annotated[float, _MAX_REJECTS] = 0


@dataclass(frozen=True)
class DemoOptions(Options):
    """Draw a small corpus of signers and prepare it, to try signreel without footage."""

    out: Annotated[PathLike, Option("a new or empty folder")]
    _: KW_ONLY
    clips: Annotated[int, Option("how many clips to draw", least=1, most=100_000)] = 24
    seed: Annotated[int, Option("the same seed draws the same corpus", "S", least=0)] = 0
    task: Annotated[
        str, Option("draw spelled words, or sentences of glosses", choices=("fingerspelling", "continuous"))
    ] = "fingerspelling"
    workers: _Workers = None
    models: _Models = None
    progress: _Progress = False


@dataclass(frozen=True)
class CurateOptions(RunOptions, KeepOptions):
    """Make a new set by filtering, correcting, trimming, splitting or merging others."""

    sets: Annotated[Paths, Option("the set to start from, or several to merge", "SET")]
    out: _Out
    _: KW_ONLY
    where: Annotated[
        str | None, Option("keep only the clips that meet this condition, such as 'num_frames >= 16'", "SQL")
    ] = None
    table: Annotated[
        PathLike | None,
        Option("a table of clip ids with their new labels, signers or splits, or whether to drop or trim them", "FILE"),
    ] = None
    label_from: Annotated[
        str | None, Option("take each label from this tier, with * for any text, or this column of extra", "NAME")
    ] = None
    trim: Annotated[
        bool, Option("cut off the frames at both ends of each clip in which the landmarks show the hands at rest")
    ] = False
    splits: _Splits = None
    split_by: _SplitBy = "signer"
    keep: Annotated[
        str | Sequence[str],
        Option("which of frames, motion, landmarks, crops and your own columns to keep (default: all)", "COLUMNS"),
    ] = ()
    landmark_parts: Annotated[str | Sequence[str], Option(f"{_LANDMARK_PARTS} (default: SET's)", "PARTS")] = ()
    prefix_ids: Annotated[
        bool,
        Option("put each set's folder name before its ids, so that they cannot collide"),
    ] = False


@dataclass(frozen=True)
class ExportOptions(BeamOptions):
    """Write a set as a TFDS dataset or a WebDataset, or its landmarks as .pose files or in Kaggle's layout."""

    path: _Set
    out: Annotated[PathLike, Option("a new or empty folder, or an export to bring up to date")]
    _: KW_ONLY
    format: Annotated[str, Option("the format to write", choices=EXPORT_FORMATS)] = "tfrecord"
    overwrite: Annotated[bool, Option("replace the export of another set")] = False


@dataclass(frozen=True)
class RemoveOptions(BeamOptions):
    """Take a signer or some clips out of a set, and keep them out."""

    path: Annotated[PathLike, Option("a set, the OUT of scenes, or a training run", "SET")]
    _: KW_ONLY
    signer: Annotated[str | Sequence[str], Option("remove this signer's clips", "NAME")] = ()
    ids: Annotated[
        PathLike | None,
        Option("remove the clips in this file, which has one id on each line", "FILE"),
    ] = None


@dataclass(frozen=True)
class VerifyOptions(Options):
    """Check that a set is whole and current, and look for leaks between its splits."""

    path: Annotated[PathLike, Option("a set, an export, or the OUT of scenes", "SET")]


@dataclass(frozen=True)
class AuditOptions(BeamOptions):
    """Find the duplicates, wrong labels and unnamed signers in sets."""

    sets: Annotated[Paths, Option("the set to look through, or several to compare with each other too", "SET")]
    _: KW_ONLY
    faces: Annotated[bool, Option("group the clips by their signers' faces; this needs the [dlib] extra")] = False
    table: Annotated[
        PathLike | None, Option("write the findings into this table of corrections, for curate --table", "FILE")
    ] = None
    json: Annotated[bool, Option("print the findings as JSON")] = False
    models: _Models = None


@dataclass(frozen=True)
class ReviewOptions(Options):
    """Watch a set in the browser, and correct it there."""

    path: _Set
    _: KW_ONLY
    table: Annotated[
        PathLike | None, Option("the table of corrections to keep decisions in (default: SET.corrections.csv)", "FILE")
    ] = None
    run: Annotated[PathLike | None, Option("show the errors that this run made when it was evaluated", "RUN")] = None
    port: Annotated[
        int | None,
        Option(
            f"the port to listen on (default: {REVIEW_PORT}, or any free one if that is taken)", least=0, most=65535
        ),
    ] = None
    browser: Annotated[bool, Option("only print the page's address")] = True


@dataclass(frozen=True)
class ReportOptions(Options):
    """Write the report.html of a set or a run again."""

    path: Annotated[PathLike, Option("a set, or a training run", "SET")]


@dataclass(frozen=True, kw_only=True)
class DeviceOptions(Options):
    """Where the model runs."""

    device: Annotated[str, Option("one of cpu, cuda and cuda:N; auto takes a GPU if PyTorch sees one", "NAME")] = "auto"
    precision: Annotated[
        str, Option("auto is mixed on a GPU, and float32 on a CPU", choices=("auto", "mixed", "float32"))
    ] = "auto"


@dataclass(frozen=True, kw_only=True)
class ZoomOptions(Options):
    """How the fingerspelling model's zooms are cropped."""

    source_root: _SourceRoots = ()
    workers: _Workers = None
    beam_args: Sequence[str] = ()


@dataclass(frozen=True)
class TrainOptions(DeviceOptions):
    """What is trained."""

    sets: Annotated[Paths, Option("one or more sets, whose train splits are trained on", "SET")]
    run: Annotated[PathLike, Option("a new or empty folder for the model, or an unfinished run to go on with")]
    _: KW_ONLY
    preset: Annotated[
        str,
        Option(
            f"{TRAINING_PRESET_HELP} (default: paper, or landmarks for sets that have landmarks and no frames)",
            choices=TRAINING_PRESETS,
        ),
    ] = "paper"
    dev: Annotated[Paths, Option("choose the best epoch on this set (default: the SETs' dev splits)", "SET")] = ()
    backbone: Annotated[
        str | None,
        Option(
            "the network that reads each frame (default: the preset's)",
            choices=("alexnet", "resnet18", "resnet18-half", "tiny"),
        ),
    ] = None
    weights: Annotated[
        PathLike | None,
        Option("the backbone's first weights: a file, a URL, or none for random ones (default: ImageNet's)", "FILE"),
    ] = None
    epochs: Annotated[int | None, Option("how many epochs each training has (default: the preset's)", least=1)] = None
    batch_frames: Annotated[
        int | None, Option("the most frames in one process's batch (default: the preset's)", least=1)
    ] = None
    rate: Annotated[
        float | None, Option("the first learning rate (default: the preset's)", "R", least=1e-9, most=10)
    ] = None
    seed: Annotated[int, Option("on a CPU, the same seed trains the same weights", "S", least=0)] = 0
    overwrite: Annotated[bool, Option("replace a run that has other settings")] = False
    progress: _Progress = False

    # This has no annotation, so it is no option here. A task that can use a language model redeclares it as an option.
    language_model = False


@dataclass(frozen=True)
class EvaluateOptions(ZoomOptions, DeviceOptions):
    """Score a trained model on sets."""

    run: _Run
    sets: Annotated[Paths, Option("one or more sets, or the OUT of scenes", "SET")]
    _: KW_ONLY
    split: Annotated[str, Option("the split to score", "NAME")] = "test"
    allow_missing: Annotated[bool, Option("leave rejected clips out, in place of counting them as wrong")] = False
    metric: Annotated[str | None, Option("how errors are counted (default: the run's)", choices=METRIC_NAMES)] = None
    hand_boxes: Annotated[
        PathLike | None, Option("measure the last zoom against these true boxes: a table, or a BBox folder", "PATH")
    ] = None
    predictions: Annotated[
        PathLike | None, Option("write each clip's answer and confidence to this .csv or .tsv file", "FILE")
    ] = None
    json: _Json = False


@dataclass(frozen=True)
class TranscribeOptions(DeviceOptions):
    """Read the signing in videos with a trained model."""

    run: _Run
    videos: Annotated[
        Paths, Option("one or more videos, folders of frames or sets, or a folder or table of videos", "VIDEO")
    ]
    _: KW_ONLY
    confidence: Annotated[bool, Option("print each text's confidence, from 0 to 1, as a third column")] = False
    show: Annotated[
        PathLike | None,
        Option("write videos of what the model sees into DIR, or into the current folder", "DIR", bare="."),
    ] = None
    source_root: _SourceRoots = ()
    workers: _Workers = None
    models: _Models = None


@dataclass(frozen=True)
class ScoreOptions(Options):
    """Score any recogniser's output against the true labels."""

    reference: Annotated[PathLike, Option("the true labels: an STM file, a corpus's table, or lines of id<TAB>text")]
    hypothesis: Annotated[PathLike, Option("the recogniser's output: a CTM file, or any format of REFERENCE")]
    _: KW_ONLY
    metric: Annotated[
        str,
        Option(
            "how to score; phoenix is PHOENIX-2014's official word error rate, and bleu and chrf are for translations",
            choices=(*METRIC_NAMES, *TRANSLATION_METRIC_NAMES),
        ),
    ]
    tokenize: Annotated[
        str | None,
        Option(
            "sacreBLEU's tokenizer for bleu (default: 13a, but zh for Chinese, and char for Japanese and Thai)",
            choices=("13a", "intl", "zh", "char", "none"),  # these need no download and no dictionary
        ),
    ] = None
    json: _Json = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.tokenize and self.metric != "bleu":
            raise UsageError("--tokenize goes only with --metric bleu")
