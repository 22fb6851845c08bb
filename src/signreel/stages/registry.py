"""The registry lists signreel's own stages. `prepare`, `scenes`, `recrop` and `--keep` all use it."""

from collections.abc import Collection, Sequence

from signreel.sets.columns import Column
from signreel.settings import Settings
from signreel.stages.base import BuiltInStage
from signreel.stages.crops import CutCrops
from signreel.stages.faces import FindFaces
from signreel.stages.frames import CutFrames
from signreel.stages.landmarks import FindLandmarks
from signreel.stages.motion import MeasureMotion
from signreel.stages.view import ChooseView

# Each stage comes after those that it reads from. Decode, which opens the clip, is not listed: each command puts
# Decode, or its subclass Inherit, in front of these. Nor are ImportLandmarks and KeepAnnotations, which a command
# offers only if its clips come with landmarks or annotations.
STAGES: list[type[BuiltInStage]] = [
    MeasureMotion,
    FindFaces,
    ChooseView,
    FindLandmarks,
    CutFrames,
    CutCrops,
]


def built_in_stages(settings: Settings) -> dict[type[BuiltInStage], BuiltInStage]:
    """Return each stage of the registry, under its class, with the options that `settings` give it."""
    return {stage_class: stage_class.of(settings) for stage_class in STAGES}


def columns_of_stage(stage: BuiltInStage) -> list[str]:
    """Return the names of the columns that a stage writes."""
    return [written.name for written in stage.writes if isinstance(written, Column)]


def kept_with() -> dict[str, Sequence[str]]:
    """Return, for each column that is of no use alone, the others that `--keep` keeps along with it."""
    return {name: others for stage_class in STAGES for name, others in stage_class.kept_with.items()}


def unused_settings(settings: Settings, columns: Collection[str]) -> set[str]:
    """Return the names of the settings that have no effect on a set with just these columns.

    A set has at least one column from every stage that ran, so a stage with none among `columns` did not run.
    """
    used: set[str] = set()
    unused: set[str] = set()
    for stage in built_in_stages(settings).values():
        if any(name in columns for name in columns_of_stage(stage)):
            used.update(stage.settings_used)
        else:
            unused.update(stage.settings_used)
    return unused - used
