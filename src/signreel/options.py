"""Every command's options, each declared once for the command line, the Python function and the manifest.

They are here and not with the stages that use them, so that `--help` imports nothing heavy. A class's docstring
heads its options in the help.
"""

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
TASKS = ("fingerspelling", "continuous")
METRIC_NAMES = ("letters", "letters-released", "wer", "phoenix")
EXPORT_FORMATS = ("tfrecord", "webdataset", "pose")  # each is a module of `exports`
SCENE_PHOENIX = "scene-phoenix"
DEFAULT_HANG_SECONDS = 60
MOST_VARIANTS = 100
JPEG_QUALITY = 95
LANDMARKS_PRESET = "landmarks"
_DAY = 86_400  # seconds

_Source = Annotated[PathLike, Option("a video, a folder, a table, an annotation file, a known corpus or a native set")]
_Out = Annotated[PathLike, Option("a new or empty folder, or a set to bring up to date")]
_Set = Annotated[PathLike, Option(metavar="SET")]
_Workers = Annotated[int | None, Option("clips worked on at once (default: one per core)", least=1, most=1024)]
_Progress = Annotated[bool, Option("show no progress bar", flag="--quiet")]
_Models = Annotated[PathLike | None, Option("read the models from this folder, and download nothing", "DIR")]
_SourceRoots = Annotated[Paths, Option("where the originals are, if they have moved", "DIR")]
_Json = Annotated[bool, Option("print the figures as JSON")]
_Splits = Annotated[
    str | None, Option("draw train/dev/test splits, or name signers as in dev=amy,test=bo+cy", "80/10/10")
]
_SplitBy = Annotated[str, Option("what --splits keeps apart", choices=("signer", "recording", "clip"))]
_IMAGE_FORMAT = Option("how pictures are stored; h264 is far smaller (default: jpeg)", choices=("jpeg", "png", "h264"))
_QUALITY = Option(f"of jpeg or h264, on JPEG's scale (default: {JPEG_QUALITY})", least=1, most=100)
_MAX_REJECTS = Option("exit with 1 if a split loses more than this", "SHARE")
_CROP_SIZE = Option("the side of the hands' and face's crops (default: 112)", least=16, most=512)
_SIZE = Option("the view's long side in pixels", least=16, most=2048)


@dataclass(frozen=True, kw_only=True)
class SourceOptions(Options):
    """What is read"""

    corpus: Annotated[str | None, Option("read SOURCE as this layout (default: recognise it)", "NAME")] = None
    source_root: Annotated[
        PathLike | None, Option("where the media of a table or an annotation file is, if not beside it", "DIR")
    ] = None
    annotations: Annotated[
        PathLike | None,
        Option("make a clip of each annotation in an .eaf, .srt or .vtt file, or a folder of them", "PATH"),
    ] = None
    tier: Annotated[
        str | Sequence[str], Option("an ELAN tier or a subtitles' language, with * for any text; or NAME=VIDEO", "NAME")
    ] = ()
    columns: Annotated[
        str | dict[str, str] | None, Option("a table's own headings for path, label and so on", "path=video,label=text")
    ] = None
    pattern: Annotated[
        str | None, Option("take label, signer, split or extras from the end of each path", "{label}_{signer}")
    ] = None
    shift: Annotated[float | None, Option("move each span this many seconds later", "S", least=-_DAY, most=_DAY)] = None
    pad: Annotated[float, Option("widen each span by this many seconds at both ends", "S", least=0, most=_DAY)] = 0
    window: Annotated[
        float | None, Option("cut recordings into unlabelled clips of this many seconds", "S", least=0.01, most=_DAY)
    ] = None
    stride: Annotated[
        float | None, Option("seconds between their starts (default: --window)", "S", least=0.01, most=_DAY)
    ] = None
    split: Annotated[str | Sequence[str], Option("take only this split", "NAME")] = ()
    limit: Annotated[int | None, Option("take only N clips, the first of each split", least=1)] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.stride and not self.window:
            raise UsageError("--stride goes with --window")
        if self.window and self.annotations:
            raise UsageError("--window cuts recordings that have no annotations; leave out one of the two")


@dataclass(frozen=True, kw_only=True)
class SetOptions(Options):
    """How the clips are prepared"""

    labels: Annotated[
        str | None, Option("label clips by their folder or name, or not at all", choices=("folder", "stem", "none"))
    ] = None
    splits: _Splits = None
    split_by: _SplitBy = "signer"
    view: Annotated[str | None, Option("the region kept (default: signer; face with a preset)", choices=VIEWS)] = None
    size: Annotated[int, _SIZE] = 224
    fps: Annotated[float | None, Option("bring every clip to this frame rate")] = None
    preset: Annotated[
        str | None, Option("follow Shi et al. (2019), or their released program", choices=("paper", "released"))
    ] = None
    face_detector: Annotated[
        str | None,
        Option(
            "hog and cnn need the [dlib] extra (default: blazeface; hog with paper, cnn with released)",
            choices=("blazeface", "hog", "cnn"),
        ),
    ] = None
    hand_scale: Annotated[float | None, Option("the hand view's side, in hands (default: 2)", least=1, most=8)] = None
    size_noise: Annotated[float, Option("scale each face box at random", "SIGMA", least=0, most=4)] = 0
    position_noise: Annotated[float, Option("move it at random, in face widths", "SIGMA", least=0, most=4)] = 0
    crop_size: Annotated[int, _CROP_SIZE] = 112
    image_format: Annotated[str, _IMAGE_FORMAT] = "jpeg"
    quality: Annotated[int, _QUALITY] = JPEG_QUALITY


@dataclass(frozen=True, kw_only=True)
class KeepOptions(Options):
    """What the set holds"""

    keep: Annotated[
        str | Sequence[str],
        Option("any of frames,motion,landmarks,crops and your own columns (default: frames,motion)", "PARTS"),
    ] = ()
    stages: Sequence["Stage"] = ()


@dataclass(frozen=True, kw_only=True)
class ReadOptions(SetOptions, KeepOptions, SourceOptions):
    """Hand boxes and models"""

    hand_boxes: Annotated[PathLike | None, Option("for --view hand: a table of boxes, or a BBox folder", "PATH")] = None
    models: _Models = None


@dataclass(frozen=True, kw_only=True)
class PublicationOptions(Options):
    """What croissant.json and the card say of the set; a rerun keeps them"""

    license: Annotated[str | None, Option("its name or URL", "TEXT")] = None
    url: Annotated[str | None, Option("where the set is published", "URL")] = None
    creator: Annotated[str | None, Option("who made it", "NAME")] = None
    date_published: Annotated[str | None, Option("when", "YYYY-MM-DD")] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.url and not self.url.startswith(("https://", "http://")):
            raise UsageError(f"--url must start with https:// or http://, not {self.url!r}")
        try:
            if self.date_published and date.fromisoformat(self.date_published).isoformat() != self.date_published:
                raise ValueError
        except (ValueError, TypeError):
            raise UsageError(
                f"--date-published must be a date such as 2026-01-31, not {self.date_published!r}"
            ) from None


@dataclass(frozen=True, kw_only=True)
class BeamOptions(Options):
    """Where it runs"""

    workers: _Workers = None
    progress: _Progress = False
    beam_args: Sequence[str] = ()


@dataclass(frozen=True, kw_only=True)
class RunOptions(PublicationOptions, BeamOptions):
    """How it runs"""

    dry_run: Annotated[bool, Option("print the plan, missing media, size and time; write nothing")] = False
    # A loader parses a shard's whole footer to read one clip.
    shard_clips: Annotated[int, Option("most clips in a shard", least=1)] = 64
    max_rejects: Annotated[float, _MAX_REJECTS] = 0.5
    hang_seconds: Annotated[
        int | None,
        Option(f"give up on a clip stuck this long in native code (default: {DEFAULT_HANG_SECONDS})", least=2),
    ] = None
    prune: Annotated[bool, Option("let a rerun drop clips or columns that it is no longer asked for")] = False
    overwrite: Annotated[bool, Option("replace a set that was made with other settings")] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.max_rejects <= 1:
            raise UsageError(f"--max-rejects must be a share from 0 to 1, not {self.max_rejects}")


@dataclass(frozen=True)
class PrepareOptions(RunOptions, ReadOptions):
    """Turn videos into a set of training shards"""

    source: _Source
    out: _Out
    _: KW_ONLY
    format: Annotated[
        str, Option("any but parquet adds an export to the Parquet set", choices=("parquet", *EXPORT_FORMATS))
    ] = "parquet"


@dataclass(frozen=True)
class ScenesOptions(RunOptions, KeepOptions, SourceOptions):
    """Swap the background of every clip"""

    source: _Source
    out: Annotated[PathLike, Option("a new or empty folder; OUT/<variant> becomes a set")]
    _: KW_ONLY
    backgrounds: Annotated[Paths, Option("a folder with a subfolder of images for each class, LSUN or SUN397", "PATH")]
    matte: Annotated[
        str | None, Option("how the signer is cut out (default: person; masks with --masks)", choices=MATTES)
    ] = None
    masks: Annotated[PathLike | None, Option("numbered masks, or a video of them, for each clip id", "DIR")] = None
    variants: Annotated[
        int | None, Option("how many sets, each with its own draw (default: 1)", least=1, most=MOST_VARIANTS)
    ] = None
    seed: Annotated[int | None, Option("the same seed draws the same scenes (default: 0)", "S", least=0)] = None
    list: Annotated[Paths, Option("replay and check a list.json, or replay index lists", "FILE")] = ()
    preset: Annotated[
        str | None, Option("the published blur and blend, as PNG; needs --list", choices=(SCENE_PHOENIX,))
    ] = None
    layout: Annotated[
        str, Option("frames adds PHOENIX's folders and tables to each set", choices=("shards", "frames"))
    ] = "shards"
    image_format: Annotated[str | None, _IMAGE_FORMAT] = None
    quality: Annotated[int | None, _QUALITY] = None
    crop_size: Annotated[int, _CROP_SIZE] = SetOptions.crop_size
    models: _Models = None


@dataclass(frozen=True)
class RecropOptions(RunOptions, KeepOptions):
    """Cut new views of a set's clips from their originals"""

    path: _Set
    boxes: Annotated[PathLike, Option("a table with id, x0, y0, x1 and y1, in the originals' pixels")]
    out: _Out
    _: KW_ONLY
    size: Annotated[int | None, replace(_SIZE, help=f"{_SIZE.help} (default: SET's)")] = None
    image_format: Annotated[str | None, replace(_IMAGE_FORMAT, help="(default: SET's)")] = None
    quality: Annotated[int | None, replace(_QUALITY, help="of jpeg or h264 (default: SET's)")] = None
    source_root: _SourceRoots = ()
    models: _Models = None
    max_rejects: Annotated[float, _MAX_REJECTS] = 0


@dataclass(frozen=True)
class DemoOptions(Options):
    """Draw a small corpus and prepare it"""

    out: Annotated[PathLike, Option("a new or empty folder")]
    _: KW_ONLY
    clips: Annotated[int, Option("how many", least=1, most=100_000)] = 24
    seed: Annotated[int, Option("the same seed draws the same corpus", "S", least=0)] = 0
    task: Annotated[str, Option("spelled words, or gloss sentences", choices=TASKS)] = "fingerspelling"
    workers: _Workers = None
    models: _Models = None
    progress: _Progress = False


@dataclass(frozen=True)
class CurateOptions(RunOptions, KeepOptions):
    """Filter, correct, split or merge sets, without decoding"""

    sets: Annotated[Paths, Option("several are merged", "SET")]
    out: _Out
    _: KW_ONLY
    where: Annotated[str | None, Option("keep the clips that meet this condition", "SQL")] = None
    table: Annotated[PathLike | None, Option("a table of ids with new labels, signers or splits", "FILE")] = None
    splits: _Splits = None
    split_by: _SplitBy = "signer"
    keep: Annotated[str | Sequence[str], Option("the parts and own columns to keep (default: all)", "PARTS")] = ()
    prefix_ids: Annotated[bool, Option("put each set's folder name before its ids")] = False


@dataclass(frozen=True)
class ExportOptions(BeamOptions):
    """Write a set as a TFDS dataset or a WebDataset, or its landmarks as .pose files"""

    path: _Set
    out: Annotated[PathLike, Option("a new or empty folder, or an export to bring up to date")]
    _: KW_ONLY
    format: Annotated[str, Option("", choices=EXPORT_FORMATS)] = "tfrecord"
    overwrite: Annotated[bool, Option("replace the export of another set")] = False


@dataclass(frozen=True)
class RemoveOptions(BeamOptions):
    """Purge a signer or some clips from a set, and keep them out"""

    path: Annotated[PathLike, Option("or the OUT of scenes, or a RUN", "SET")]
    _: KW_ONLY
    signer: Annotated[str | Sequence[str], Option("whose clips go", "NAME")] = ()
    ids: Annotated[PathLike | None, Option("a file with one clip id on each line", "FILE")] = None


@dataclass(frozen=True)
class VerifyOptions(Options):
    """Check that a set is whole and current, and look for leaks between its splits"""

    path: Annotated[PathLike, Option("or an export, or the OUT of scenes", "SET")]


@dataclass(frozen=True)
class ReportOptions(Options):
    """Write the report.html of a set or a run again"""

    path: Annotated[PathLike, Option("or a RUN", "SET")]


@dataclass(frozen=True, kw_only=True)
class DeviceOptions(Options):
    """Where the model runs"""

    device: Annotated[str, Option("auto, cpu, cuda or cuda:N", "NAME")] = "auto"
    precision: Annotated[
        str, Option("auto is mixed on a GPU, and float32 on a CPU", choices=("auto", "mixed", "float32"))
    ] = "auto"


@dataclass(frozen=True, kw_only=True)
class ZoomOptions(Options):
    """How zooms are cropped"""

    source_root: _SourceRoots = ()
    workers: _Workers = None
    beam_args: Sequence[str] = ()


@dataclass(frozen=True)
class TrainOptions(DeviceOptions):
    """What is trained"""

    sets: Annotated[Paths, Option("their train splits are trained on", "SET")]
    run: Annotated[PathLike, Option("a new or empty folder, or a run to go on with")]
    _: KW_ONLY
    preset: Annotated[
        str,
        Option(
            "landmarks suits small corpora and a CPU; tiny is a small model of pixels",
            choices=("paper", "released", "tiny", LANDMARKS_PRESET),
        ),
    ] = "paper"
    dev: Annotated[Paths, Option("choose the best epoch on this set (default: the SETs' dev splits)", "SET")] = ()
    backbone: Annotated[
        str | None, Option("(default: the preset's)", choices=("alexnet", "resnet18", "resnet18-half", "tiny"))
    ] = None
    weights: Annotated[
        PathLike | None, Option("the backbone's, as a file or URL; or none (default: ImageNet's, downloaded)", "FILE")
    ] = None
    epochs: Annotated[int | None, Option("in each training (default: the preset's)", least=1)] = None
    batch_frames: Annotated[
        int | None, Option("most frames in a batch, in each process (default: the preset's)", least=1)
    ] = None
    rate: Annotated[
        float | None, Option("the first learning rate (default: the preset's)", "R", least=1e-9, most=10)
    ] = None
    seed: Annotated[int, Option("the same seed trains the same weights", "S", least=0)] = 0
    overwrite: Annotated[bool, Option("replace a run that has other settings")] = False
    progress: _Progress = False


MOST_ZOOMS = 12


@dataclass(frozen=True, kw_only=True)
class FingerspellingOptions(ZoomOptions, TrainOptions):
    """Letters, with iterative attention (Shi et al., 2019)"""

    # Not a Sequence, which would make a flag that repeats.
    ratios: Annotated[
        str | list[float] | tuple[float, ...] | None,
        Option("of the zooms; or search, or none (default: the preset's)", "0.7,0.7"),
    ] = None
    max_zooms: Annotated[
        int | None, Option("where a search stops at the latest (default: 8)", least=1, most=MOST_ZOOMS)
    ] = None
    hand_zoom: Annotated[bool, Option("let tiny's first zoom follow the attention, though the sets have crops")] = True
    attention: Annotated[bool, Option("average the feature map; no prior, no zooms")] = True
    prior: Annotated[bool, Option("attend without the motion prior")] = True
    language_model: Annotated[bool, Option("decode with CTC alone")] = True


@dataclass(frozen=True, kw_only=True)
class ContinuousOptions(TrainOptions):
    """Glosses, with VAC and the additions of Jang et al. (2022)"""

    model: Annotated[str, Option("baseline has only the CTC loss", choices=("vac", "baseline"))] = "vac"
    backgrounds: Annotated[Paths, Option("mix each clip with one of these scenes", "PATH")] = ()
    per_class: Annotated[int | None, Option("most scenes of each class (default: 1000)", "K", least=1)] = None
    dae: Annotated[bool, Option("add the disentangling auto-encoder")] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.backgrounds and (self.dae or self.per_class is not None):
            raise UsageError(f"{'--dae' if self.dae else '--per-class'} needs --backgrounds")


@dataclass(frozen=True)
class EvaluateOptions(ZoomOptions, DeviceOptions):
    """Score a run on sets"""

    run: Annotated[PathLike, Option()]
    sets: Annotated[Paths, Option("a set, or the OUT of scenes", "SET")]
    _: KW_ONLY
    split: Annotated[str, Option("", "NAME")] = "test"
    allow_missing: Annotated[bool, Option("leave rejected clips out, in place of counting them")] = False
    metric: Annotated[str | None, Option("(default: the run's)", choices=METRIC_NAMES)] = None
    hand_boxes: Annotated[PathLike | None, Option("measure the last zoom against a table or BBox folder", "PATH")] = (
        None
    )
    json: _Json = False


@dataclass(frozen=True)
class TranscribeOptions(DeviceOptions):
    """Read the signing in videos"""

    run: Annotated[PathLike, Option()]
    videos: Annotated[Paths, Option("a video or a folder of frames; or a folder or table of them", "VIDEO")]
    _: KW_ONLY
    show: Annotated[
        PathLike | None, Option("write videos of what the model sees (default DIR: here)", "DIR", bare=".")
    ] = None
    workers: _Workers = None
    models: _Models = None


@dataclass(frozen=True)
class ScoreOptions(Options):
    """Score any recogniser's output"""

    reference: Annotated[PathLike, Option("STM, a corpus's table, or lines of id<TAB>text")]
    hypothesis: Annotated[PathLike, Option("CTM, or any of those")]
    _: KW_ONLY
    metric: Annotated[str, Option("phoenix is the official WER", choices=METRIC_NAMES)]
    json: _Json = False
