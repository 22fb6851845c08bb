"""Make a TensorFlow Lite model quicker, by cutting off the outputs that are not needed and by running layers in int8.

A model is a FlatBuffer, which is edited through the objects of LiteRT's schema. Its graph has a list of tensors, and a
list of operators that refer to their inputs and outputs by index in the list of tensors.
"""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

_EMPTY_BUFFER = 0  # the index of the buffer that a tensor has if it holds no constant
_MOST_BIAS = 2e9  # biases are clipped to this, so that they fit in int32


def _schema() -> Any:
    """Return LiteRT's schema, which is slow to import and is needed only when an edited model is not yet cached."""
    from ai_edge_litert import schema_py_generated

    return schema_py_generated


def _set_scales(tensor: Any, integer_type: int, scales: Any, zero_point: int = 0, axis: int = 0) -> None:
    """Declare that a tensor holds integers, each standing for `scale * (integer - zero_point)`.

    `scales` is one number, or has one for each index along `axis`.
    """
    tensor.type = integer_type
    tensor.quantization = _schema().QuantizationParametersT()
    tensor.quantization.scale = np.float32(np.ravel(scales))
    tensor.quantization.zeroPoint = np.full(np.size(scales), zero_point, np.int64)
    tensor.quantization.quantizedDimension = axis


class ModelEditor:
    """An editor for a model whose weights are stored as float16."""

    def __init__(self, content: bytes, outputs: Sequence[int]) -> None:
        """Open a model, and keep only what is needed to compute `outputs`, which are positions in its output list."""
        self._kinds = _schema().BuiltinOperator
        self._model = _schema().ModelT.InitFromPackedBuf(content, 0)
        self._model.signatureDefs = None  # the signatures would refer to outputs that are removed
        self._graph = self._model.subgraphs[0]
        self._graph.outputs = [self._graph.outputs[position] for position in outputs]
        self._prune()

    @property
    def layers(self) -> list[list[int]]:
        """For each layer that could run in int8, the indices of the tensors whose ranges `quantize` would need."""
        layers = []
        for operator in self._graph.operators:
            if activations := self._activations_into(operator):
                layers.append([*activations, operator.outputs[0]])
        return layers

    def quantize(self, ranges: Mapping[int, Sequence[float]]) -> None:
        """Run in int8 each layer whose tensors all have a lowest and a highest value in `ranges`.

        Each such tensor gets an int8 copy, called its twin. A conversion is inserted wherever a value passes between
        float32 and int8.
        """
        operators: list[Any] = []
        twins: dict[int, int] = {}
        only_in_int8: set[int] = set()  # the tensors that have been computed only as their twins

        def convert_to_int8(tensors: Sequence[int]) -> None:
            for tensor in sorted(set(tensors) - twins.keys()):
                twins[tensor] = self._add_int8_twin(tensor, *ranges[tensor])
                operators.append(self._conversion(self._kinds.QUANTIZE, tensor, twins[tensor]))

        def convert_to_float(tensors: Sequence[int]) -> None:
            for tensor in sorted(only_in_int8.intersection(tensors)):
                operators.append(self._conversion(self._kinds.DEQUANTIZE, twins[tensor], tensor))
                only_in_int8.remove(tensor)

        for operator in self._graph.operators:
            activations = self._activations_into(operator)
            output = operator.outputs[0]
            if activations and all(tensor in ranges for tensor in (*activations, output)):
                convert_to_int8(activations)
                twins[output] = self._add_int8_twin(output, *ranges[output])
                only_in_int8.add(output)
                constants = list(operator.inputs[len(activations) :])
                operator.inputs = [twins[tensor] for tensor in activations] + constants
                operator.outputs = [twins[output]]
                if constants:
                    self._round_weights(operator)
            else:
                convert_to_float(operator.inputs)
            operators.append(operator)
        convert_to_float(self._graph.outputs)
        self._graph.operators = operators

    def content(self) -> bytes:
        """Return the edited model, as the bytes of a .tflite file."""
        import flatbuffers

        builder = flatbuffers.Builder()
        builder.Finish(self._model.Pack(builder), b"TFL3")
        return bytes(builder.Output())

    def _prune(self) -> None:
        """Drop the operators that no output needs, and replace each conversion of float16 weights by its result."""
        needed_tensors = set(self._graph.outputs)
        kept_operators = []
        for operator in reversed(self._graph.operators):
            if needed_tensors.isdisjoint(operator.outputs):
                continue
            if self._kind_of(operator) == self._kinds.DEQUANTIZE:
                float16_tensor = self._graph.tensors[operator.inputs[0]]
                float32_tensor = self._graph.tensors[operator.outputs[0]]
                float32_tensor.buffer = float16_tensor.buffer
                float16_tensor.buffer = _EMPTY_BUFFER
                self._store(float32_tensor, self._load(float32_tensor, np.float16).astype(np.float32))
            else:
                needed_tensors.update(operator.inputs)
                kept_operators.append(operator)
        self._graph.operators = kept_operators[::-1]

    def _kind_of(self, operator: Any) -> int:
        code = self._model.operatorCodes[operator.opcodeIndex]
        return max(code.builtinCode, code.deprecatedBuiltinCode)  # older models set only the deprecated field

    def _load(self, tensor: Any, dtype: type) -> np.ndarray:
        """Return the values of a constant tensor, as a flat array."""
        return self._model.buffers[tensor.buffer].data.view(dtype)

    def _store(self, tensor: Any, values: np.ndarray) -> None:
        self._model.buffers[tensor.buffer].data = values.ravel().view(np.uint8)

    def _activations_into(self, operator: Any) -> list[int]:
        """Return the inputs of a convolution or an addition, without its weights. For other operators, return none."""
        counts = {self._kinds.CONV_2D: 1, self._kinds.DEPTHWISE_CONV_2D: 1, self._kinds.ADD: 2}
        return list(operator.inputs[: counts.get(self._kind_of(operator), 0)])

    def _add_int8_twin(self, tensor: int, lowest: float, highest: float) -> int:
        """Add an int8 copy of a tensor, whose 256 levels run from `lowest` to `highest`, and return its index."""
        twin = copy.copy(self._graph.tensors[tensor])
        scale = (highest - lowest) / 255
        zero_point = round(-128 - 255 * lowest / (highest - lowest))
        _set_scales(twin, _schema().TensorType.INT8, scale, zero_point)
        self._graph.tensors.append(twin)
        return len(self._graph.tensors) - 1

    def _conversion(self, kind: int, source: int, target: int) -> Any:
        """Return a new operator of this `kind`, from the tensor `source` to the tensor `target`."""
        code = _schema().OperatorCodeT()
        code.builtinCode = kind
        code.deprecatedBuiltinCode = kind
        self._model.operatorCodes.append(code)
        operator = _schema().OperatorT()
        operator.opcodeIndex = len(self._model.operatorCodes) - 1
        operator.inputs = [source]
        operator.outputs = [target]
        return operator

    def _round_weights(self, convolution: Any) -> None:
        """Round a convolution's weights to int8, with a scale for each output channel, and its biases to int32."""
        image, weights, biases = (self._graph.tensors[index] for index in convolution.inputs)
        channel_axis = 0 if self._kind_of(convolution) == self._kinds.CONV_2D else 3
        other_axes = tuple(axis for axis in range(4) if axis != channel_axis)
        weight_values = self._load(weights, np.float32).reshape(weights.shape)
        weight_scales = np.abs(weight_values).max(axis=other_axes, keepdims=True).clip(1e-6) / 127
        self._store(weights, np.rint(weight_values / weight_scales).astype(np.int8))
        _set_scales(weights, _schema().TensorType.INT8, weight_scales, axis=channel_axis)

        bias_scales = weight_scales.ravel() * image.quantization.scale[0]
        bias_values = np.rint(self._load(biases, np.float32) / bias_scales)
        self._store(biases, bias_values.clip(-_MOST_BIAS, _MOST_BIAS).astype(np.int32))
        _set_scales(biases, _schema().TensorType.INT32, bias_scales)
