"""Decide which scene, or background picture, each clip gets in each variant, which is one output set of `scenes`.

The scenes are drawn at random, or read from index lists, or replayed from the list.json of an earlier run. An index
list, such as those published with Scene-PHOENIX, has a line that names the scene of each clip.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from signreel import storage
from signreel.backgrounds.choosing import (
    Choices,
    IndexList,
    by_class,
    fingerprint_of,
    indexed,
    lists_in,
    read_index_list,
    replayed,
)
from signreel.backgrounds.drawing import drawn
from signreel.backgrounds.scene import Collection
from signreel.backgrounds.scene_list import SceneList, check_can_replay, with_current_matte
from signreel.datasets.record import ClipRecord
from signreel.datasets.sheets import read_text
from signreel.errors import UsageError
from signreel.options import MOST_VARIANTS, SCENE_PHOENIX, ScenesOptions
from signreel.settings import MATTE_VERSIONS, Settings, Swap


@dataclass(frozen=True)
class SceneSource:
    """Holds the options of one call of `scenes`, and what its `--list` turned out to be."""

    options: ScenesOptions
    index_lists: Sequence[IndexList] = ()
    replay: SceneList | None = None  # an earlier run's list.json
    replay_location: str | None = None

    @classmethod
    def of(cls, options: ScenesOptions) -> "SceneSource":
        """Read the files that `--list` names. Raise UsageError if they do not go with the other options."""
        files = []
        for location, entry in storage.located(options.list, "--list"):
            files += lists_in(location) if entry.is_folder else [location]
        if files and (options.variants is not None or options.seed is not None):
            raise UsageError("--list says which scenes go where; leave out --variants and --seed")
        if len(files) == 1:
            text = read_text(files[0])
            if text.lstrip().startswith("{"):
                return cls(options, replay=SceneList.parse(text, files[0]), replay_location=files[0])

        lists = [read_index_list(file) for file in files]
        names = {index_list.variant for index_list in lists}
        if len(names) < len(lists) or len(lists) > MOST_VARIANTS:
            raise UsageError(f"--list takes up to {MOST_VARIANTS} lists, each with a name of its own")
        are_published = bool(lists) and all(index_list.split for index_list in lists)
        if options.preset and not are_published:
            raise UsageError(f"--preset {SCENE_PHOENIX} needs --list, with the folder of the published index lists")
        return cls(options, index_lists=lists)

    @property
    def is_drawn(self) -> bool:
        """Whether the scenes are drawn at random, since no list names them."""
        return not self.replay and not self.index_lists

    def settings(self, collections: list[Collection]) -> Settings:
        """Return the settings of the sets to make. Raise UsageError if the options contradict them."""
        options = self.options
        if self.replay:
            if not options.matte:
                check_can_replay(self.replay)
            settings = with_current_matte(self.replay.settings)
        else:
            settings = Settings.for_scenes(self._swap(collections), "png" if options.preset else "jpeg")
        assert settings.swap
        self._check_agrees_with(settings.swap)

        image_format = options.image_format
        if options.layout == "frames":
            if image_format not in (None, "png"):
                raise UsageError("--layout frames writes PNG files, as PHOENIX has; leave out --image-format")
            image_format = "png"
        return replace(settings.coded_as(image_format, options.quality), crop_size=options.crop_size)

    def choices(
        self, clips: list[ClipRecord], whole_corpus: list[ClipRecord], collections: list[Collection]
    ) -> dict[str, Choices]:
        """Return the scene of each of `clips`, by variant. Random variants may repeat a clip's scene."""
        ids = {clip.id for clip in clips}
        by_variant = {}
        if self.replay:
            for name, listed_clips in self.replay.variants.items():
                by_variant[name] = replayed((clip for clip in listed_clips if clip.id in ids), collections)
        elif self.index_lists:
            by_variant = self._by_index_lists(clips, whole_corpus, collections)
        else:
            classes = by_class(collections)
            for number in range(1, (self.options.variants or 1) + 1):
                by_variant[f"variant-{number}"] = drawn(clips, classes, self.options.seed or 0, number)

        taken = {}
        for name, scenes in by_variant.items():
            if of_taken_clips := {clip_id: scene for clip_id, scene in scenes.items() if clip_id in ids}:
                taken[name] = of_taken_clips
        if not taken:
            raise UsageError("--list has none of the clips that were taken from SOURCE")
        return taken

    def _swap(self, collections: list[Collection]) -> Swap:
        options = self.options
        matte = options.matte or ("person" if options.masks is None else "masks")
        return Swap(
            matte=matte,
            matte_version=MATTE_VERSIONS[matte],
            seed=(options.seed or 0) if self.is_drawn else None,
            backgrounds=fingerprint_of(by_class(collections)) if self.is_drawn else "listed",
            published_fit=any(index_list.split for index_list in self.index_lists),
            published_blend=options.preset is not None,
        )

    def _check_agrees_with(self, swap: Swap) -> None:
        options = self.options
        has_other_matte = options.matte not in (None, swap.matte)
        if has_other_matte or (options.preset and not swap.published_blend):
            raise UsageError("--list has other settings than --matte or --preset; leave those out")
        if swap.matte == "masks" and options.masks is None:
            raise UsageError("the masks matte needs --masks DIR")
        if swap.matte != "masks" and options.masks is not None:
            raise UsageError(f"the {swap.matte} matte takes no --masks DIR")

    def _by_index_lists(
        self, clips: list[ClipRecord], whole_corpus: list[ClipRecord], collections: list[Collection]
    ) -> dict[str, Choices]:
        """Return the scenes that each index list gives. Its lines may also cover clips that are not in `clips`."""
        splits = {clip.split for clip in clips}
        is_all_taken = len(clips) == len(whole_corpus)
        by_variant = {}
        for index_list in self.index_lists:
            if index_list.split is None:
                covered_clips = [clip for clip in whole_corpus if clip.split in splits]
                by_variant[index_list.variant] = indexed(covered_clips, index_list, collections)
            elif is_all_taken or index_list.split in splits:
                by_variant[index_list.variant] = indexed(whole_corpus, index_list, collections)
        return by_variant
