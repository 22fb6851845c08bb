"""A trained continuous run at work."""

from collections.abc import Collection

import torch

from signreel.sets.loading import Clips
from signreel.sets.run_record import RunRecord, round_weights
from signreel.training.continuous.grad_cam import grad_cams
from signreel.training.continuous.model import Glosser
from signreel.training.continuous.recipes import Recipe
from signreel.training.examples import Examples, examples_in
from signreel.training.inference import read_all
from signreel.training.machine import Machine
from signreel.training.recognizer import Reading, Vocabulary
from signreel.training.task import Heard, Listener
from signreel.training.tensors import load_weights
from signreel.vision.boxes import Box, grown


class GlossListener(Listener):
    def __init__(self, run: str, record: RunRecord, machine: Machine) -> None:
        super().__init__(run, record, machine)
        self._model = Glosser(Recipe.from_json(record.recipe), Vocabulary(record.tokens, is_letters=False))
        load_weights(self._model, round_weights(run, 0))

    def hear(self, clips: Clips, pictured: Collection[int] = ()) -> list[Heard]:
        model, recipe = self._model.to(self.machine.device), self._model.recipe

        def decode(reading: Reading, view_box: Box) -> Heard:
            return Heard(model.text(reading), boxes=[grown(view_box, recipe.crop / recipe.side)])

        heard = read_all(model, Examples(examples_in([clips]), model.intake), self.machine, decode)
        for position in pictured:
            frames = torch.from_numpy(model.intake.arrays(clips[position])["frames"])
            heard[position].heat.update(grad_cams(model, frames.to(self.machine.device)))
        return heard
