"""Run a TensorFlow Lite model with LiteRT."""

from functools import cached_property
from typing import Any

import numpy as np


class LiteModel:
    """A model that takes one image. It runs on one thread, since each core has a worker process of its own.

    The model is loaded when it is first run, because many clips never need some of the models.
    """

    def __init__(self, model: bytes) -> None:
        self._model = model

    def __call__(self, image: np.ndarray) -> list[np.ndarray]:
        """Return each output for one (H, W, 3) image, without the batch's axis.

        A float32 image is given to the model as it is, and a uint8 image is scaled to run from 0 to 1.
        """
        scale = np.float32(1 / 255 if image.dtype == np.uint8 else 1)
        # The NumPy view of the input is not kept in a variable, since LiteRT refuses to run while such a view exists.
        np.multiply(image, scale, out=self._interpreter.tensor(self._input_index)()[0])
        self._interpreter.invoke()
        return [self._interpreter.get_tensor(index)[0] for index in self._output_indices]

    @cached_property
    def _interpreter(self) -> Any:
        from ai_edge_litert.interpreter import Interpreter

        interpreter = Interpreter(model_content=self._model, num_threads=1)
        interpreter.allocate_tensors()
        return interpreter

    @cached_property
    def _input_index(self) -> int:
        return self._interpreter.get_input_details()[0]["index"]

    @cached_property
    def _output_indices(self) -> list[int]:
        return [output["index"] for output in self._interpreter.get_output_details()]
