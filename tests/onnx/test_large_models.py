"""A model past protobuf's limit of 2 GB. Its tables are holes in a sparse file, but for the rows that are looked up."""

import shutil

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from harness.program import assert_same, netgraft, run, shape_of

TABLES, ROWS, WIDTH = 9, 60_000, 1024
LOOKED_UP = np.array([0, ROWS // 2, ROWS - 1])
CONTENT = np.random.default_rng(0).uniform(-1, 1, (TABLES, len(LOOKED_UP), WIDTH)).astype(np.float32)


@pytest.fixture
def source(tmp_path):
    tables = []
    with (tmp_path / "tables").open("wb") as file:
        for i, rows in enumerate(CONTENT):
            table = TensorProto(name=f"table{i}", dims=[ROWS, WIDTH], data_type=TensorProto.FLOAT)
            table.data_location = TensorProto.EXTERNAL
            for key, value in {
                "location": "tables",
                "offset": i * ROWS * WIDTH * 4,
                "length": ROWS * WIDTH * 4,
            }.items():
                table.external_data.add(key=key, value=str(value))
            tables.append(table)
            for index, row in zip(LOOKED_UP, rows, strict=True):
                file.seek((i * ROWS + index) * WIDTH * 4)
                file.write(row.tobytes())
    nodes = [
        helper.make_node("Constant", [], ["table0"], value=tables[0]),
        *(helper.make_node("Gather", [f"table{i}", "index"], [f"rows{i}"]) for i in range(TABLES)),
        helper.make_node("Concat", [f"rows{i}" for i in range(TABLES)], ["joined"], axis=0),
        helper.make_node("Unsqueeze", ["joined"], ["y"], axes=[0]),
    ]
    index = helper.make_tensor_value_info("index", TensorProto.INT64, [3])
    y = helper.make_tensor_value_info("y", TensorProto.FLOAT, [None] * 3)
    graph = helper.make_graph(nodes, "large", [index], [y], tables[1:])
    onnx.save(helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 11)]), tmp_path / "in.onnx")
    yield tmp_path / "in.onnx"
    shutil.rmtree(tmp_path)


@pytest.mark.parametrize(
    ("command", "flags", "opset", "shape"),
    [
        (["convert"], ["--opset", 18], 18, [1, 27, WIDTH]),
        (["surgeon", "extract"], ["--outputs", "joined:auto"], 11, [27, WIDTH]),
    ],
    ids=["infer and change opset", "extract"],
)
def test_weights_spill_to_external_data(source, command, flags, opset, shape):
    target = source.with_name("out.onnx")
    netgraft(*command, source, "-o", target, *flags)
    assert target.with_name("out.onnx.data").stat().st_size > 2**31
    model = onnx.load(target, load_external_data=False)
    assert (model.opset_import[0].version, shape_of(model.graph.output[0])) == (opset, shape)
    assert_same(run(target, [LOOKED_UP]), [CONTENT.reshape(shape)])
