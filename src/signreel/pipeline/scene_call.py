"""What a call of `scenes` asks for: its own options, or a list's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from signreel import storage
from signreel.backgrounds.choosing import (
    Choices,
    IndexList,
    by_class,
    drawn,
    fingerprint_of,
    indexed,
    lists_in,
    read_index_list,
    replayed,
)
from signreel.backgrounds.scene import Collection
from signreel.backgrounds.scene_list import SceneList
from signreel.datasets.record import ClipRecord
from signreel.datasets.sheets import read_text
from signreel.errors import UsageError
from signreel.options import MOST_VARIANTS, SCENE_PHOENIX, ScenesOptions
from signreel.settings import Settings, Swap


@dataclass(frozen=True)
class SceneCall:
    options: ScenesOptions
    index_lists: Sequence[IndexList] = ()
    replay: SceneList | None = None
    replay_location: str | None = None

    @classmethod
    def of(cls, options: ScenesOptions) -> "SceneCall":
        files = [
            f
            for at, entry in storage.located(options.list, "--list")
            for f in (lists_in(at) if entry.is_folder else [at])
        ]
        if files and (options.variants, options.seed) != (None, None):
            raise UsageError("--list says which scenes go where; leave out --variants and --seed")
        if len(files) == 1 and (text := read_text(files[0])).lstrip().startswith("{"):
            return cls(options, replay=SceneList.parse(text, files[0]), replay_location=files[0])
        lists = list(map(read_index_list, files))
        if len({each.variant for each in lists}) < len(lists) or len(lists) > MOST_VARIANTS:
            raise UsageError(f"--list takes up to {MOST_VARIANTS} lists, each with a name of its own")
        if options.preset and not (lists and all(each.split for each in lists)):
            raise UsageError(f"--preset {SCENE_PHOENIX} needs --list, with the folder of the published index lists")
        return cls(options, index_lists=lists)

    def settings(self, collections: list[Collection]) -> Settings:
        has_masks, needs_png = self.options.masks is not None, self.options.layout == "frames"
        if self.replay:
            settings = self.replay.settings
        else:
            is_drawn = not self.index_lists
            swap = Swap(
                matte=self.options.matte or ("masks" if has_masks else "person"),
                seed=(self.options.seed or 0) if is_drawn else None,
                backgrounds=fingerprint_of(by_class(collections)) if is_drawn else "listed",
                published_fit=any(each.split for each in self.index_lists),
                published_blend=self.options.preset is not None,
            )
            settings = Settings.for_scenes(swap, "png" if self.options.preset else "jpeg")
        assert settings.swap
        if self.options.matte not in (None, settings.swap.matte) or (
            self.options.preset and not settings.swap.published_blend
        ):
            raise UsageError("--list has other settings than --matte or --preset; leave those out")
        if has_masks != (settings.swap.matte == "masks"):
            raise UsageError(f"the {settings.swap.matte} matte {'takes no' if has_masks else 'needs'} --masks DIR")
        if needs_png and self.options.image_format == "jpeg":
            raise UsageError("--layout frames writes PNG files, as PHOENIX has; leave out --image-format")
        return replace(
            settings, image_format=self.options.image_format or ("png" if needs_png else settings.image_format)
        )

    def choices(
        self, clips: list[ClipRecord], whole_corpus: list[ClipRecord], collections: list[Collection]
    ) -> dict[str, Choices]:
        """For each variant that has any of `clips`, their scenes."""
        ids, splits = {clip.id for clip in clips}, {clip.split for clip in clips}
        if self.replay:
            chosen = {
                name: replayed((clip for clip in listed if clip.id in ids), collections)
                for name, listed in self.replay.variants.items()
            }
        elif self.index_lists:
            is_whole = len(clips) == len(whole_corpus)
            chosen = {
                each.variant: indexed(whole_corpus if each.split else _of(splits, whole_corpus), each, collections)
                for each in self.index_lists
                if is_whole or each.split in (None, *splits)
            }
        else:
            classes, numbers = by_class(collections), range(1, (self.options.variants or 1) + 1)
            chosen = {f"variant-{n}": drawn(clips, classes, self.options.seed or 0, n) for n in numbers}
        chosen = {name: {key: scene for key, scene in each.items() if key in ids} for name, each in chosen.items()}
        if not any(chosen.values()):
            raise UsageError("--list has none of the clips that were taken from SOURCE")
        return {name: each for name, each in chosen.items() if each}


def _of(splits: set[str], clips: list[ClipRecord]) -> list[ClipRecord]:
    return [clip for clip in clips if clip.split in splits]
