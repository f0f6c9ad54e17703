"""Compares kernsmith's shape inference with the outputs of ONNX's own operator test cases.

Usage: python onnx_operators.py KERNSMITH. A shape may be unknown, but never wrong, and few may be unknown.
"""

import json
import subprocess
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.backend.test.case.node import collect_testcases
from onnx.backend.test.case.test_case import TestCase

LEAST_KNOWN_SHARE = 0.8


def probed(case: TestCase) -> onnx.ModelProto:
    """The case with its inputs as constants, no declared shapes, and an Identity on each output to show its shape."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    graph = model.graph
    for declared, value in zip(graph.input, case.data_sets[0][0]):
        if isinstance(value, (np.ndarray, np.generic)) and value.size <= 256 and value.dtype.kind in "biuf":
            graph.initializer.append(numpy_helper.from_array(np.asarray(value), declared.name))
    del graph.value_info[:]
    for position, output in enumerate(graph.output):
        output.ClearField("type")
        graph.node.append(helper.make_node("Identity", [output.name], [f"probe{position}"], f"probe{position}"))
    return model


def main() -> int:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = collect_testcases(None)
    right, wrong, unknown = 0, [], Counter[str]()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "case.onnx")
        for case in cases:
            path.write_bytes(probed(case).SerializeToString())
            command = [sys.argv[1], "profile", str(path), "--json"]
            rows = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["rows"]
            shown = {row["node"]: row["params"] for row in rows}
            for position, value in enumerate(case.data_sets[0][1]):
                if not isinstance(value, (np.ndarray, np.generic, onnx.TensorProto)):
                    continue
                shape = value.dims if isinstance(value, onnx.TensorProto) else value.shape
                params, expected = shown[f"probe{position}"], f"[{','.join(map(str, shape))}]"
                if params == "-":
                    unknown[case.model.graph.node[0].op_type] += 1
                elif params.startswith(expected):
                    right += 1
                else:
                    wrong.append(f"{case.name}, output {position}: {params}, but ONNX has {expected}")
    print(
        f"onnx {onnx.__version__}: {right} shapes right, {len(wrong)} wrong, {unknown.total()} unknown: {dict(unknown)}"
    )
    print(*wrong, sep="\n")
    return int(bool(wrong) or right < LEAST_KNOWN_SHARE * (right + unknown.total()))


if __name__ == "__main__":
    sys.exit(main())
