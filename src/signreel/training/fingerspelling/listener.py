"""A trained fingerspelling run at work: each round's model finds the next round's crops."""

import tempfile
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from signreel import storage
from signreel.errors import UsageError
from signreel.sets.folder import WORK_FOLDER
from signreel.sets.loading import Clips
from signreel.sets.run_record import RunRecord, round_weights
from signreel.training.decoding import beam_search
from signreel.training.examples import Examples, examples_in
from signreel.training.fingerspelling.language_model import LANGUAGE_MODEL, LetterModel
from signreel.training.fingerspelling.model import Speller
from signreel.training.fingerspelling.recipes import Recipe
from signreel.training.fingerspelling.zooming import Cropper, cropped, zoom_box
from signreel.training.inference import read_all
from signreel.training.machine import Machine
from signreel.training.recognizer import Reading, Vocabulary
from signreel.training.task import Heard, Listener
from signreel.training.tensors import load_weights
from signreel.vision.boxes import Box


class SpellingListener(Listener):
    def __init__(self, run: str, record: RunRecord, machine: Machine, cropper: Cropper) -> None:
        super().__init__(run, record, machine)
        self._recipe, self._cropper = Recipe.from_json(record.recipe), cropper
        self._vocabulary = Vocabulary(record.tokens, is_letters=True)
        self._models = [Speller(self._recipe, self._vocabulary) for _ in range(len(record.ratios) + 1)]
        for zooms, model in enumerate(self._models):
            load_weights(model, round_weights(run, zooms))
        if record.language_model:
            self._letters = LetterModel(self._vocabulary.classes).eval()
            load_weights(self._letters, storage.join(run, LANGUAGE_MODEL))

    @contextmanager
    def _scratch(self) -> Iterator[str]:
        """Other machines can reach RUN, but not this one's temporary folder."""
        if self._cropper.options.runner.kind == "local":
            with tempfile.TemporaryDirectory(prefix="signreel") as folder:
                yield storage.locate(folder)
            return
        try:
            yield (folder := storage.join(self.run, WORK_FOLDER, f"crops-{uuid.uuid4().hex}"))
        finally:
            storage.remove_tree(folder)

    def check(self, clips: Clips) -> None:
        if clips.manifest.settings.swap and self._recipe.has_prior:
            raise UsageError(f"{clips.folder} has no motion prior; run prepare on it first")
        if self.record.ratios:
            with self._scratch() as scratch:
                self._cropper.check(clips, set(clips.ids), scratch)

    def _decode(self, reading: Reading) -> str:
        if not (chosen := self.record.language_model):
            return self._models[-1].text(reading)
        guide = self._letters.guide(chosen["weight"], chosen["bonus"])
        return self._vocabulary.text(beam_search(reading.log_probs, self._recipe.beam, guide))

    def hear(self, clips: Clips, pictured: Collection[int] = ()) -> list[Heard]:
        rounds: list[list[tuple[str, Box]]] = []
        with self._scratch() as scratch:
            for zooms, model in enumerate(self._models):
                examples = Examples(examples_in([clips]), model.intake)
                read = read_all(model.to(self.machine.device), examples, self.machine, lambda *pair: pair)
                rounds.append([(model.text(reading), box) for reading, box in read])
                if zooms < len(self.record.ratios):
                    boxes = [zoom_box(reading, box, self.record.ratios[zooms], self._recipe) for reading, box in read]
                    out = storage.join(scratch, str(zooms))
                    self._cropper.crop(clips, clips.ids, {out: boxes}, self._recipe.side)
                    clips = cropped(out, clips)
        heard = []
        for position, (reading, _) in enumerate(read):
            texts, boxes = map(list, zip(*(each[position] for each in rounds), strict=True))
            heat = {"attention": reading.attention} if position in pictured and reading.attention is not None else {}
            heard.append(Heard(self._decode(reading), texts, boxes, heat))
        return heard
