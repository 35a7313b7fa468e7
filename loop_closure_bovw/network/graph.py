"""The first blocks of a DINOv2 vision transformer, written as an ONNX graph.

The hub holds weights only, and exporting a graph from them would need PyTorch.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from .patches import BITS, PATCH

# Of the model's blocks. 7 of 12 tell day from night as well as 9 do, and 10 do worse.
DEPTH = 7 / 12
POSITIONS = "embeddings.position_embeddings"
# Of red, green and blue in the images that DINOv2 was trained on.
MEAN = np.array([0.485, 0.456, 0.406], np.float32) * 255
DEVIATION = np.array([0.229, 0.224, 0.225], np.float32) * 255
OPSET, IR_VERSION = 17, 8  # the first with LayerNormalization
# Processors without VNNI add pairs of products in 16 bits. Weights of 7 bits cannot overflow them.
WEIGHT_STEPS = 63


def transformer_graph(
    weights: Mapping[str, np.ndarray], heads: int, epsilon: float, int8: bool
) -> bytes:
    """A graph that describes the N patches of a grey image. All its arrays are float32.

    It takes `pixels` (N, 196), from 0 to 255, and the embeddings of their `positions` (N, width).
    It gives `tokens` (N, BITS): what the next block would read, through `projection`.
    `weights` are named as in transformers' Dinov2Model. With `int8`, the blocks multiply by their
    weights in 8 bits.
    """
    blocks = round(DEPTH * sum(name.endswith(".norm1.bias") for name in weights))
    graph = _Builder(weights, epsilon, int8)
    tokens = graph.embedded("pixels", "positions")
    for number in range(blocks):
        block = f"encoder.layer.{number}."
        tokens = graph.node("Add", tokens, graph.attention(tokens, block, heads))
        tokens = graph.node("Add", tokens, graph.perceptron(tokens, block))
    gain = weights[f"encoder.layer.{blocks}.norm1.weight"]
    tokens = graph.node("Slice", tokens, *np.array([[1], [2**31]], np.int64))  # past the class
    tokens = graph.node("LayerNormalization", tokens, gain, np.zeros_like(gain), epsilon=epsilon)
    tokens = graph.node("MatMul", tokens, projection(len(gain)))
    graph.nodes.append(helper.make_node("Identity", [tokens], ["tokens"]))
    *given, described = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, ["patches", width])
        for name, width in (("pixels", PATCH**2), ("positions", len(gain)), ("tokens", BITS))
    )
    whole = helper.make_graph(graph.nodes, "dinov2", given, [described], graph.constants)
    opsets = [helper.make_opsetid("", OPSET)]
    return helper.make_model(whole, opset_imports=opsets, ir_version=IR_VERSION).SerializeToString()


def projection(width: int) -> np.ndarray:
    """(width, BITS) float32: random orthonormal directions. Stored maps depend on them.

    RandomState's stream is frozen, unlike that of numpy's newer generators.
    """
    directions, triangle = np.linalg.qr(np.random.RandomState(0).normal(size=(width, BITS)))
    return (directions * np.sign(np.diag(triangle))).astype(np.float32)  # signs vary by LAPACK


class _Builder:
    """Collects nodes. Each method returns the name of its result."""

    def __init__(self, weights: Mapping[str, np.ndarray], epsilon: float, int8: bool) -> None:
        self._weights, self._epsilon, self._int8 = weights, epsilon, int8
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def embedded(self, pixels: str, positions: str) -> str:
        """The class token, then a token for each patch. Grey stands for all three colours."""
        weights, layer = self._weights, "embeddings.patch_embeddings.projection"
        filters = weights[layer + ".weight"].reshape(-1, 3, PATCH**2) / DEVIATION[:, None]
        bias = weights[layer + ".bias"] - filters.sum(axis=2) @ MEAN
        tokens = self.node("Add", self.node("MatMul", pixels, filters.sum(axis=1).T), bias)
        first = weights["embeddings.cls_token"][0] + weights[POSITIONS][0, :1]
        return self.node("Concat", first, self.node("Add", tokens, positions), axis=0)

    def attention(self, tokens: str, block: str, heads: int) -> str:
        normal = self._operand(self._normalised(tokens, block + "norm1"))
        size = len(self._weights[block + "norm1.bias"]) // heads

        def by_head(part: str, order: list[int], gain: float = 1.0) -> str:
            flat = self._linear(normal, f"{block}attention.attention.{part}", gain)
            split = self.node("Reshape", flat, np.array([-1, heads, size], np.int64))
            return self.node("Transpose", split, perm=order)

        query, key = by_head("query", [1, 0, 2], size**-0.5), by_head("key", [1, 2, 0])
        shares = self.node("Softmax", self.node("MatMul", query, key))
        mixed = self.node("MatMul", shares, by_head("value", [1, 0, 2]))
        mixed = self.node("Transpose", mixed, perm=[1, 0, 2])
        mixed = self.node("Reshape", mixed, np.array([-1, heads * size], np.int64))
        gain = self._weights[block + "layer_scale1.lambda1"]
        return self._linear(self._operand(mixed), block + "attention.output.dense", gain)

    def perceptron(self, tokens: str, block: str) -> str:
        normal = self._operand(self._normalised(tokens, block + "norm2"))
        hidden = self._linear(normal, block + "mlp.fc1")
        # GELU, in the order of operations that ONNX Runtime fuses.
        erf = self.node("Erf", self.node("Div", hidden, np.float32(np.sqrt(2))))
        gated = self.node("Mul", hidden, self.node("Add", erf, np.float32(1)))
        gated = self.node("Mul", gated, np.float32(0.5))
        gain = self._weights[block + "layer_scale2.lambda1"]
        return self._linear(self._operand(gated), block + "mlp.fc2", gain)

    def node(self, operation: str, *inputs: Any, **attributes: Any) -> str:
        """Inputs are names, or arrays, which become constants."""
        names = [given if isinstance(given, str) else self._constant(given) for given in inputs]
        result = f"{operation}{len(self.nodes)}"
        self.nodes.append(helper.make_node(operation, names, [result], **attributes))
        return result

    def _constant(self, value: np.ndarray) -> str:
        name = f"constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def _normalised(self, tokens: str, layer: str) -> str:
        gain, bias = self._weights[layer + ".weight"], self._weights[layer + ".bias"]
        return self.node("LayerNormalization", tokens, gain, bias, epsilon=self._epsilon)

    def _operand(self, values: str) -> list[str]:
        """What `_linear` takes: the values, or their bytes with a step and a zero point."""
        if not self._int8:
            return [values]
        names = [f"{values}_{part}" for part in ("bytes", "step", "zero")]
        self.nodes.append(helper.make_node("DynamicQuantizeLinear", [values], names))
        return names

    def _linear(self, operand: list[str], layer: str, gain: np.ndarray | float = 1.0) -> str:
        matrix = self._weights[layer + ".weight"].T * np.float32(gain)
        bias = self._weights[layer + ".bias"] * np.float32(gain)
        if not self._int8:
            return self.node("Add", self.node("MatMul", operand[0], matrix), bias)
        values, step, zero = operand
        steps = np.maximum(np.abs(matrix).max(axis=0) / WEIGHT_STEPS, np.float32(1e-20))
        whole = np.round(matrix / steps).astype(np.int8)
        product = self.node("MatMulInteger", values, whole, zero, np.zeros(len(steps), np.int8))
        product = self.node("Cast", product, to=TensorProto.FLOAT)
        return self.node("Add", self.node("Mul", product, self.node("Mul", step, steps)), bias)
