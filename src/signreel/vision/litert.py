"""Runs a TensorFlow Lite model with one input on one thread, and makes one quicker."""

from collections.abc import Sequence
from typing import Any

import numpy as np

_LEAST_CHANNELS = 80  # with fewer, rounding a layer's input takes longer than whole numbers save


class LiteModel:
    def __init__(self, model: bytes) -> None:
        from ai_edge_litert.interpreter import Interpreter

        self._interpreter = Interpreter(model_content=model, num_threads=1)
        self._interpreter.allocate_tensors()
        self._input = self._interpreter.get_input_details()[0]["index"]
        self._outputs = [output["index"] for output in self._interpreter.get_output_details()]

    def __call__(self, image: np.ndarray) -> list[np.ndarray]:
        """Each output for one (H, W, 3) image: float32 as it is, or uint8 as a share of 255."""
        scale = np.float32(1 / 255 if image.dtype == np.uint8 else 1)
        np.multiply(image, scale, out=self._interpreter.tensor(self._input)()[0])
        self._interpreter.invoke()
        return [self._interpreter.get_tensor(index)[0] for index in self._outputs]


def slimmed(content: bytes, outputs: Sequence[int]) -> bytes:
    """A model with float16 weights, less all that `outputs` do not need, and with its wide 1×1 convolutions in int8.

    LiteRT rounds their inputs as it runs, so this needs no calibration.
    """
    import flatbuffers
    from ai_edge_litert import schema_py_generated as schema

    model = schema.ModelT.InitFromPackedBuf(content, 0)
    graph, kept, is_weights = model.subgraphs[0], list[Any](), set[int]()
    graph.outputs = [graph.outputs[index] for index in outputs]
    needed = set(graph.outputs)
    for operator in reversed(graph.operators):
        code = model.operatorCodes[operator.opcodeIndex]
        kind = max(code.builtinCode, code.deprecatedBuiltinCode)
        if not needed.intersection(operator.outputs):
            continue
        needed.update(operator.inputs)
        if kind != schema.BuiltinOperator.DEQUANTIZE:
            kept.append(operator)
            is_weights.update([operator.inputs[1]] if kind == schema.BuiltinOperator.CONV_2D else ())
            continue
        stored, tensor = graph.tensors[operator.inputs[0]], graph.tensors[operator.outputs[0]]
        values = model.buffers[stored.buffer].data.view(np.float16).astype(np.float32)
        if operator.outputs[0] in is_weights and tensor.shape[1] == 1 and tensor.shape[3] >= _LEAST_CHANNELS:
            rows, tensor.quantization = values.reshape(tensor.shape[0], -1), schema.QuantizationParametersT()
            scales = np.abs(rows).max(axis=1).clip(1e-8) / 127
            tensor.quantization.scale, tensor.quantization.zeroPoint = scales, np.zeros(len(scales), np.int64)
            tensor.type, values = schema.TensorType.INT8, np.rint(rows / scales[:, None]).astype(np.int8).ravel()
        model.buffers[stored.buffer].data, tensor.buffer, stored.buffer = values.view(np.uint8), stored.buffer, 0
    graph.operators, model.signatureDefs, builder = kept[::-1], None, flatbuffers.Builder(len(content))
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())
