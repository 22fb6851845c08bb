"""Runs a TensorFlow Lite model with one input on one thread, and makes one quicker."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np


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


class ModelEditor:
    """Rewrites a model whose weights are float16."""

    def __init__(self, content: bytes, outputs: Sequence[int]) -> None:
        """It keeps only what `outputs` need."""
        from ai_edge_litert import schema_py_generated as schema

        self._schema, self._kinds, self._model = (
            schema,
            schema.BuiltinOperator,
            schema.ModelT.InitFromPackedBuf(content, 0),
        )
        self._model.signatureDefs, self._graph, kept = None, self._model.subgraphs[0], []
        graph, tensors = self._graph, self._graph.tensors
        graph.outputs = [graph.outputs[index] for index in outputs]
        needed = set(graph.outputs)
        for operator in reversed(graph.operators):
            if needed.intersection(operator.outputs) and self._kind(operator) == self._kinds.DEQUANTIZE:
                stored, widened = tensors[operator.inputs[0]], tensors[operator.outputs[0]]
                widened.buffer, stored.buffer = stored.buffer, 0
                self._store(widened, self._model.buffers[widened.buffer].data.view(np.float16).astype(np.float32))
            elif needed.intersection(operator.outputs):
                needed.update(operator.inputs)
                kept.append(operator)
        graph.operators = kept[::-1]

    def _kind(self, operator: Any) -> int:
        code = self._model.operatorCodes[operator.opcodeIndex]
        return max(code.builtinCode, code.deprecatedBuiltinCode)

    def _store(self, tensor: Any, values: np.ndarray) -> None:
        self._model.buffers[tensor.buffer].data = values.ravel().view(np.uint8)

    def _layer_inputs(self, operator: Any) -> list[int]:
        """Of a convolution or a sum, those that are not weights; else none."""
        counts = {self._kinds.CONV_2D: 1, self._kinds.DEPTHWISE_CONV_2D: 1, self._kinds.ADD: 2}
        return list(operator.inputs[: counts.get(self._kind(operator), 0)])

    @property
    def layers(self) -> list[list[int]]:
        """For each that could run in int8, the tensors whose ranges that needs."""
        return [[*inputs, each.outputs[0]] for each in self._graph.operators if (inputs := self._layer_inputs(each))]

    def _set_scales(self, tensor: Any, kind: int, scales: Any, zero: int = 0, axis: int = 0) -> None:
        tensor.type, tensor.quantization = kind, self._schema.QuantizationParametersT()
        tensor.quantization.scale, tensor.quantization.quantizedDimension = np.float32(np.ravel(scales)), axis
        tensor.quantization.zeroPoint = np.full(np.size(scales), zero, np.int64)

    def _round_weights(self, operator: Any) -> None:
        image, weights, bias = (self._graph.tensors[index] for index in operator.inputs)
        values, biases = (self._model.buffers[each.buffer].data.view(np.float32) for each in (weights, bias))
        values, axis = values.reshape(weights.shape), 0 if self._kind(operator) == self._kinds.CONV_2D else 3
        scales = np.abs(values).max(tuple({0, 1, 2, 3} - {axis}), keepdims=True).clip(1e-6) / 127
        self._store(weights, np.rint(values / scales).astype(np.int8))
        self._set_scales(weights, self._schema.TensorType.INT8, scales, axis=axis)
        scales = scales.ravel() * image.quantization.scale[0]
        self._store(bias, np.rint(biases / scales).clip(-2e9, 2e9).astype(np.int32))
        self._set_scales(bias, self._schema.TensorType.INT32, scales)

    def quantize(self, ranges: Mapping[int, Sequence[float]]) -> None:
        """Run in int8 each layer whose tensors all have a lowest and a highest value in `ranges`."""
        tensors, operators, twins, int8_only = self._graph.tensors, list[Any](), dict[int, int](), set[int]()

        def twin(index: int) -> int:
            (low, high), twins[index] = ranges[index], len(tensors)
            tensors.append(copy.copy(tensors[index]))
            self._set_scales(
                tensors[-1], self._schema.TensorType.INT8, (high - low) / 255, round(-128 - 255 * low / (high - low))
            )
            return twins[index]

        def convert(kind: int, source: int, target: int) -> None:
            code, operator = self._schema.OperatorCodeT(), self._schema.OperatorT()
            code.builtinCode = code.deprecatedBuiltinCode = kind
            operator.opcodeIndex, operator.inputs, operator.outputs = len(self._model.operatorCodes), [source], [target]
            self._model.operatorCodes.append(code)
            operators.append(operator)

        for operator in self._graph.operators:
            inputs, output = self._layer_inputs(operator), operator.outputs[0]
            if inputs and all(index in ranges for index in (*inputs, output)):
                for index in sorted(set(inputs) - twins.keys()):
                    convert(self._kinds.QUANTIZE, index, twin(index))
                operator.inputs = [*(twins[index] for index in inputs), *operator.inputs[len(inputs) :]]
                operator.outputs = [twin(output)]
                int8_only.add(output)
                if len(operator.inputs) > len(inputs):
                    self._round_weights(operator)
            else:
                for index in sorted(int8_only.intersection(operator.inputs)):
                    convert(self._kinds.DEQUANTIZE, twins[index], index)
                    int8_only.remove(index)
            operators.append(operator)
        for index in sorted(int8_only.intersection(self._graph.outputs)):
            convert(self._kinds.DEQUANTIZE, twins[index], index)
        self._graph.operators = operators

    def content(self) -> bytes:
        import flatbuffers

        builder = flatbuffers.Builder()
        builder.Finish(self._model.Pack(builder), b"TFL3")
        return bytes(builder.Output())
