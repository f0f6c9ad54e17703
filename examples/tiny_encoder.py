"""Writes tiny-encoder.onnx: two transformer layers over 24 tokens, as an on-device model would run them.

kernsmith never reads weights, so they are declared as external data that is not written. Needs `pip install onnx`.
"""

from pathlib import Path

import onnx
from onnx import TensorProto, helper

TOKENS, HIDDEN, HEADS, FEED_FORWARD, LAYERS = 24, 256, 4, 1024, 2


class Graph:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[TensorProto] = []

    def weight(self, name: str, *shape: int) -> str:
        tensor = TensorProto(name=name, data_type=TensorProto.FLOAT, dims=shape, data_location=TensorProto.EXTERNAL)
        tensor.external_data.add(key="location", value="tiny-encoder.data")
        self.initializers.append(tensor)
        return name

    def constant(self, name: str, data_type: int, values: list[float]) -> str:
        self.initializers.append(helper.make_tensor(name, data_type, [len(values)], values))
        return name

    def node(self, module: str, op: str, *inputs: str, **attributes: object) -> str:
        name = f"{module}/{op}"
        self.nodes.append(helper.make_node(op, inputs, [f"{name}_output"], name, **attributes))
        return f"{name}_output"

    def linear(self, module: str, x: str, inputs: int, outputs: int) -> str:
        weight, bias = self.weight(f"{module}.weight", outputs, inputs), self.weight(f"{module}.bias", outputs)
        return self.node(module, "Gemm", x, weight, bias, transB=1)

    def add_and_norm(self, module: str, x: str, y: str) -> str:
        scale, bias = self.weight(f"{module}.weight", HIDDEN), self.weight(f"{module}.bias", HIDDEN)
        return self.node(module, "LayerNormalization", self.node(module, "Add", x, y), scale, bias)

    def attention(self, module: str, x: str) -> str:
        packed = self.linear(f"{module}/qkv", x, HIDDEN, 3 * HIDDEN)
        parts = [f"{module}/{part}" for part in "qkv"]
        self.nodes.append(helper.make_node("Split", [packed], parts, f"{module}/Split", axis=1, num_outputs=3))
        q, k, v = (
            self.node(part, "Transpose", self.node(part, "Reshape", part, "heads_shape"), perm=order)
            for part, order in zip(parts, ([1, 0, 2], [1, 2, 0], [1, 0, 2]), strict=True)
        )
        scores = self.node(f"{module}/scores", "Mul", self.node(f"{module}/scores", "MatMul", q, k), "scale")
        context = self.node(f"{module}/context", "MatMul", self.node(f"{module}/scores", "Softmax", scores), v)
        context = self.node(f"{module}/context", "Transpose", context, perm=[1, 0, 2])
        return self.linear(f"{module}/out", self.node(f"{module}/context", "Flatten", context), HIDDEN, HIDDEN)

    def layer(self, module: str, x: str) -> str:
        x = self.add_and_norm(f"{module}/norm1", x, self.attention(f"{module}/attention", x))
        wide = self.node(f"{module}/mlp", "Gelu", self.linear(f"{module}/mlp/up", x, HIDDEN, FEED_FORWARD))
        return self.add_and_norm(f"{module}/norm2", x, self.linear(f"{module}/mlp/down", wide, FEED_FORWARD, HIDDEN))


def main() -> None:
    graph = Graph()
    graph.constant("heads_shape", TensorProto.INT64, [TOKENS, HEADS, HIDDEN // HEADS])
    graph.constant("scale", TensorProto.FLOAT, [(HIDDEN // HEADS) ** -0.5])
    x = "tokens"
    for layer in range(LAYERS):
        x = graph.layer(f"/layers.{layer}", x)
    ports = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, [TOKENS, HIDDEN])] for name in ("tokens", x)]
    body = helper.make_graph(graph.nodes, "tiny-encoder", *ports, graph.initializers)
    model = helper.make_model(
        body, producer_name="kernsmith", ir_version=9, opset_imports=[helper.make_opsetid("", 20)]
    )
    onnx.shape_inference.infer_shapes(model, strict_mode=True)
    Path(__file__).with_name("tiny-encoder.onnx").write_bytes(model.SerializeToString())


if __name__ == "__main__":
    main()
