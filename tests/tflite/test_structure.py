"""Subgraphs, state, tables, signatures and the ways to store weights."""

import io
import zipfile

import flatbuffers
import numpy as np
import onnx
import pytest
from ai_edge_litert.interpreter import OpResolverType
from flatbuffers import flexbuffers

from harness.cases import weights
from harness.program import (
    assert_same,
    convert,
    netgraft,
    netgraft_json,
    operators_of,
    optimised_operators,
    refusal,
    run,
    runtime_session,
    shape_of,
)
from harness.tflite_files import Net, Scales, interpreter_for, invoke, run_litert, schema

F, INT = np.float32, np.int32
RESOURCE = schema.TensorType.RESOURCE


def converted(net, folder, *flags):
    return convert(net.save(folder / "model.tflite"), folder / "model.onnx", *flags)


def assert_matches(net, folder, *input_sets):
    model = converted(net, folder)
    for inputs in input_sets:
        assert_same(run(model, inputs), run_litert(net.content(), inputs))
    return model


def scaling(net, factor):
    """The number of a subgraph."""
    body = net.subgraph()
    return body.returns(body.op("MUL", body.input([3]), body.constant(factor), shape=[3], fusedActivationFunction=0))


def test_if(tmp_path):
    net = Net()
    operands = net.main.input([1], bool), net.main.input([3])
    branches = {"thenSubgraphIndex": scaling(net, 2.0), "elseSubgraphIndex": scaling(net, -3.0)}
    net.main.returns(net.main.op("IF", *operands, shape=[3], **branches))
    assert_matches(net, tmp_path, *([np.array([flag]), weights(3)] for flag in (False, True)))


def test_case_takes_its_last_branch_when_out_of_range(tmp_path):
    net = Net()
    operands = net.main.input([], INT), net.main.input([3])
    branches = [scaling(net, factor) for factor in (2.0, 3.0, 4.0)]
    net.main.returns(net.main.op("STABLEHLO_CASE", *operands, shape=[3], branchSubgraphIndices=branches))
    assert_matches(net, tmp_path, *([np.array(index, INT), weights(3)] for index in (-1, 0, 1, 2, 7)))


def test_while_with_a_tensor_that_grows(tmp_path):
    net = Net()
    main, cond, body = net.main, net.subgraph(), net.subgraph()
    state = {graph: [graph.input([], INT), graph.input([None])] for graph in (main, cond, body)}
    cond.returns(cond.op("GREATER", state[cond][0], cond.constant(0), dtype=bool))
    left = body.op("SUB", state[body][0], body.constant(1), dtype=INT, fusedActivationFunction=0)
    body.returns(left, body.op("CONCATENATION", state[body][1], body.constant([1.5]), shape=[None], axis=0))
    results = [main.tensor([], INT), main.tensor([None])]
    main.add("WHILE", state[main], results, condSubgraphIndex=cond.index, bodySubgraphIndex=body.index)
    main.returns(*results)
    assert_matches(net, tmp_path, *([np.array(count, INT), weights(2)] for count in (0, 1, 4)))


def test_composite_is_inlined(tmp_path):
    net = Net()
    options = {
        "name": "odml.double",
        "decompositionSubgraphIndex": scaling(net, 2.0),
        "compositeAttributes": list(flexbuffers.Dumps({})),
    }
    net.main.returns(net.main.add("STABLEHLO_COMPOSITE", [net.main.input([3])], [net.main.tensor([3])], **options))
    assert operators_of(assert_matches(net, tmp_path, [weights(3)])) == ["Mul"]


def test_spectrum(tmp_path):
    net = Net()
    main = net.main
    spectrum = main.op("RFFT2D", main.input([2, 3, 5]), main.constant([4, 8]), shape=[2, 4, 5], dtype=np.complex64)
    main.returns(*(main.op(op, spectrum, shape=[2, 4, 5]) for op in ("REAL", "IMAG", "COMPLEX_ABS")))
    assert_matches(net, tmp_path, [weights(2, 3, 5)])


def test_mediapipe_s_pooling_and_unpooling(tmp_path):
    """Trap 8. They are tested together, as XNNPACK stores the places in a way of its own."""
    net, tiling = Net(), INT([2, 2, 2, 2, 2, 0, 0, 0, 0, 0]).tobytes()
    main = net.main
    peaks, places = (main.tensor([1, 2, 3, 3]) for _ in range(2))
    main.add("MaxPoolingWithArgmax2D", [main.input([1, 4, 6, 3])], [peaks, places], tiling)
    main.returns(main.op("MaxUnpooling2D", peaks, places, shape=[1, 4, 6, 3], custom=tiling))
    x = weights(1, 4, 6, 3)
    assert_same(run(converted(net, tmp_path), [x]), run_litert(net.content(), [x], OpResolverType.AUTO))


def running_sum():
    net = Net()
    main, start = net.main, net.subgraph()
    handles = [graph.op("VAR_HANDLE", dtype=RESOURCE, container="", sharedName="total") for graph in (main, start)]
    start.add("ASSIGN_VARIABLE", [handles[1], start.constant([1.0, 2, 3])], [])
    main.add("CALL_ONCE", [], [], initSubgraphIndex=start.index)
    before = main.op("READ_VARIABLE", handles[0], shape=[3])
    main.add(
        "ASSIGN_VARIABLE", [handles[0], main.op("ADD", before, main.input([3]), shape=[3], potScaleInt16=True)], []
    )
    main.returns(main.op("NEG", main.op("READ_VARIABLE", handles[0], shape=[3]), shape=[3]))
    return net


def test_variables_become_inputs_and_outputs(tmp_path):
    """Trap 6."""
    model, interpreter = converted(running_sum(), tmp_path), interpreter_for(running_sum().content())
    state = F([1, 2, 3])
    for x in weights(3, 3):
        y, state = run(model, [x, state])
        assert_same([y], invoke(interpreter, [x]))
    frozen = converted(running_sum(), tmp_path, "--freeze-state")
    assert_same(run(frozen, [x]), run_litert(running_sum().content(), [x]))


def test_tables(tmp_path):
    net = Net()
    main, start = net.main, net.subgraph()
    types = {"keyDtype": schema.TensorType.STRING, "valueDtype": schema.TensorType.INT64}
    table, filled = (graph.op("HASHTABLE", shape=[1], dtype=RESOURCE, tableId=1, **types) for graph in (main, start))
    start.add("HASHTABLE_IMPORT", [filled, start.constant(["a", "bc"]), start.constant(np.int64([4, 5]))], [])
    main.add("CALL_ONCE", [], [], initSubgraphIndex=start.index)
    operands = table, main.input([3], object), main.constant(np.int64([-1]))
    found = main.op("HASHTABLE_FIND", *operands, shape=[3], dtype=np.int64)
    main.returns(found, main.op("HASHTABLE_SIZE", table, shape=[1], dtype=np.int64))
    words = np.array(["bc", "x", "a"])
    assert_same(run(converted(net, tmp_path), [words.astype(object)]), run_litert(net.content(), [words]))


def test_sparse_weights_in_blocks(tmp_path):
    """Trap 3: the buffer is shorter than the shape."""

    def dense(size):
        return schema.DimensionMetadataT(schema.DimensionType.DENSE, size)

    kinds = schema.SparseIndexVector
    blocks = schema.DimensionMetadataT(
        schema.DimensionType.SPARSE_CSR,
        0,
        kinds.Uint8Vector,
        schema.Uint8VectorT([0, 2, 3]),
        kinds.Int32Vector,
        schema.Int32VectorT([0, 2, 1]),
    )
    sparsity = schema.SparsityParametersT([0, 1, 2, 3], [0, 1], [dense(2), blocks, dense(2), dense(2)])
    net = Net()
    matrix = net.main.op("DENSIFY", net.main.constant(weights(12), shape=[4, 6], sparsity=sparsity), shape=[4, 6])
    net.main.returns(net.main.op("ADD", net.main.input([4, 6]), matrix, shape=[4, 6], potScaleInt16=True))
    assert_matches(net, tmp_path, [weights(4, 6)])


def dense_layer(matrix, **fields):
    net = Net()
    operands = net.main.input([None, 64], name="x"), net.main.constant(matrix, **fields), -1
    net.main.returns(net.main.op("FULLY_CONNECTED", *operands, shape=[None, 8], name="y", keepNumDims=False))
    return net


def test_a_sum_with_one_scale_missing_is_refused(tmp_path):
    net, scales = Net(), Scales(0.1)
    operands = net.main.input([2], np.int16, scales=scales), net.main.constant(np.int16([0, 0]), scales=Scales(0))
    net.main.returns(net.main.op("SUB", *operands, shape=[2], dtype=np.int16, scales=scales, potScaleInt16=False))
    assert "only one of its operands has a scale" in refusal(net.save(tmp_path / "m.tflite"), tmp_path / "m.onnx")


@pytest.mark.parametrize("field", ["builtinCode", "deprecatedBuiltinCode"])
def test_either_field_may_hold_the_operator(field, tmp_path):
    """Traps 1 and 2."""
    net, x = dense_layer(weights(8, 64)), weights(2, 64)
    expected = run_litert(net.content(), [x])
    setattr(net.model.operatorCodes[0], field, 0)
    assert_same(run(converted(net, tmp_path), [x]), expected)


@pytest.mark.parametrize("offset", [4096, 5 << 30])
def test_weights_at_an_offset(offset, tmp_path):
    matrix, x = weights(8, 64), weights(3, 64)
    net = dense_layer(matrix)
    net.model.buffers[1] = schema.BufferT(None, offset, matrix.nbytes)
    with net.save(tmp_path / "model.tflite").open("r+b") as file:
        file.seek(offset)
        file.write(matrix.tobytes())
    model = convert(tmp_path / "model.tflite", tmp_path / "model.onnx")
    assert_same(run(model, [x]), run_litert(tmp_path / "model.tflite", [x]))
    assert shape_of(model.graph.input[0])[1] == 64 and isinstance(shape_of(model.graph.input[0])[0], str)


def test_dynamic_range_weights_stay_integers(tmp_path):
    matrix, x = weights(8, 64), weights(3, 64)
    scales = Scales.symmetric(matrix, 0)
    net = dense_layer(scales.codes(matrix, np.int8), scales=scales)
    (y,), (expected,) = run(converted(net, tmp_path), [x]), run_litert(net.content(), [x])
    # LiteRT rounds the input to 8 bits too.
    np.testing.assert_allclose(y, expected, atol=0.02 * np.abs(expected).max())
    assert optimised_operators(tmp_path / "model.onnx") == ["MatMulNBits"]


def test_blocks_of_4_bits(tmp_path):
    nibbles = np.random.default_rng(0).integers(0, 256, 8 * 32, dtype=np.uint8)
    net = dense_layer(nibbles, shape=[8, 64], dtype=schema.TensorType.INT4)
    scales = net.main.constant(weights(8, 2, low=0.1, dtype=np.float16))
    net.main.stored.tensors[1].quantization = schema.QuantizationParametersT(
        detailsType=schema.QuantizationDetails.BlockwiseQuantization,
        details=schema.BlockwiseQuantizationT(scales, -1, 32),
    )
    x = weights(3, 64) * F([[1], [100], [0]])
    model = converted(net, tmp_path)
    (expected,) = run_litert(net.content(), [x], OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES)
    for row, wanted in zip(run(model, [x])[0], expected, strict=True):
        np.testing.assert_allclose(row, wanted, atol=2e-3 * np.abs(wanted).max())
    assert onnx.TensorProto.INT4 in [tensor.data_type for tensor in model.graph.initializer]
    assert "MatMulNBits" in optimised_operators(tmp_path / "model.onnx")


def test_float16_weights_stay_small_unless_widened(tmp_path):
    net = Net()
    matrix = net.main.op("DEQUANTIZE", net.main.constant(weights(64, 64, dtype=np.float16)), shape=[64, 64])
    net.main.returns(net.main.op("FULLY_CONNECTED", net.main.input([2, 64]), matrix, -1, shape=[2, 64], keepNumDims=0))
    assert assert_matches(net, tmp_path, [weights(2, 64)]).ByteSize() < 9000
    assert operators_of(converted(net, tmp_path, "--fp32")) == ["MatMul"]


def test_a_bias_may_claim_the_axis_of_its_weights(tmp_path):
    """Trap 4."""
    net = Net()
    main, scales = net.main, F([0.01, 0.02])
    operands = [
        main.input([1, 2, 2, 2], np.int8, scales=Scales(0.5)),
        main.constant(np.int8([[[[3, -4]]]]), scales=Scales(scales, 0, 3)),
        main.constant([100, -50], scales=Scales(scales / 2, 0, 0)),
    ]
    window = {"strideH": 1, "strideW": 1, "depthMultiplier": 1}
    main.returns(
        main.op("DEPTHWISE_CONV_2D", *operands, shape=[1, 2, 2, 2], dtype=np.int8, scales=Scales(0.1), **window)
    )
    x = np.arange(8, dtype=np.int8).reshape(1, 2, 2, 2) * 10
    expected = run_litert(net.content(), [x])
    main.stored.tensors[2].quantization.quantizedDimension = 3
    np.testing.assert_allclose(run(converted(net, tmp_path), [x])[0], expected[0], atol=1)


def names_in(model):
    return [[info.name for info in part] for part in (model.graph.input, model.graph.output)]


def test_signatures_name_the_interface_in_the_subgraph_s_order(tmp_path):
    """Trap 11."""
    net = Net()
    for graph, key in ((net.main, "encode"), (net.subgraph(), "decode")):
        a, b = graph.input([2], name="arg_1:0"), graph.input([2], name="arg_0:0")
        y, z = graph.op("NEG", a, shape=[2], name="call:1"), graph.op("ABS", b, shape=[2], name="call:0")
        net.sign(key, {"first": b, "second": a}, {f"{key}_abs": z, f"{key}_neg": y}, graph.returns(y, z))
    message = refusal(net.save(tmp_path / "model.tflite"), tmp_path / "model.onnx")
    assert "'encode'" in message and "'decode'" in message and "--signature" in message
    model = converted(net, tmp_path, "--signature", "decode")
    assert names_in(model) == [["second", "first"], ["decode_neg", "decode_abs"]]
    assert_same(run(model, {"second": F([1, -2]), "first": F([3, -4])}), [F([-1, 2]), F([3, 4])])
    model = converted(net, tmp_path, "--signature", "decode", "--graph-names")
    assert names_in(model) == [["arg_1:0", "arg_0:0"], ["call:1", "call:0"]]


def test_labels_and_metadata_are_kept(tmp_path):
    builder = flatbuffers.Builder()
    name = builder.CreateString("Birds")
    builder.StartObject(6)
    builder.PrependUOffsetTRelativeSlot(0, name, 0)
    builder.Finish(builder.EndObject(), b"M001")
    net = dense_layer(weights(8, 64))
    net.model.metadata.append(schema.MetadataT("TFLITE_METADATA", net.buffer(bytes(builder.Output()))))
    content = io.BytesIO(net.content())
    with zipfile.ZipFile(content, "a") as archive:
        archive.writestr("labels.txt", "robin\nwren\n")
    (tmp_path / "model.tflite").write_bytes(content.getvalue())
    model = convert(tmp_path / "model.tflite", tmp_path / "model.onnx")
    assert {entry.key: entry.value for entry in model.metadata_props} == {
        "name": "Birds",
        "labels.txt": "robin\nwren\n",
    }


def test_other_commands_and_flags_apply(tmp_path):
    source = dense_layer(weights(8, 64)).save(tmp_path / "model.tflite")
    assert netgraft_json("inspect", source)["source_format"] == "tflite"
    model = convert(source, tmp_path / "model.onnx", "--input-shapes", "x:[5,64]", "--fp16")
    assert shape_of(model.graph.output[0]) == [5, 8]
    netgraft("convert", source, "--to", "paddle", "-o", tmp_path / "paddle")


def cut_off(net):
    return net.content()[:300]


def changing(change):
    def damaged(net):
        change(net.model, net.main.stored)
        return net.content()

    return damaged


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (cut_off, "cut off"),
        (changing(lambda _, main: main.operators[0].inputs.__setitem__(0, 9)), "the tensor 9, but there are 3"),
        (changing(lambda _, main: setattr(main.operators[0], "opcodeIndex", 4)), "the operator code 4"),
        (changing(lambda _, main: setattr(main.tensors[1], "buffer", 7)), "the buffer 7"),
        (changing(lambda _, main: setattr(main.tensors[1], "shape", [9, 64])), "its buffer has 2048 bytes"),
        (changing(lambda model, _: model.buffers.__setitem__(1, schema.BufferT(None, 1 << 40, 2048))), "truncated"),
        (changing(lambda model, _: setattr(model.operatorCodes[0], "builtinCode", 999)), "BUILTIN_999"),
        (changing(lambda model, _: model.subgraphs.clear()), "the subgraph 0"),
    ],
)
def test_damage_is_named(damage, cause, tmp_path):
    (tmp_path / "model.tflite").write_bytes(damage(dense_layer(weights(8, 64))))
    message = refusal(tmp_path / "model.tflite", tmp_path / "model.onnx")
    assert "model.tflite" in message and cause in message


def test_a_subgraph_that_calls_itself_is_refused(tmp_path):
    net = Net()
    net.main.returns(net.main.op("STABLEHLO_COMPOSITE", net.main.input([3]), decompositionSubgraphIndex=0))
    assert "deep" in refusal(net.save(tmp_path / "model.tflite"), tmp_path / "model.onnx")


def test_a_quantised_softmax_of_one_element(tmp_path):
    """ONNX Runtime's fused kernel gives 0 for it."""
    net = Net()
    x = net.main.input([2, 1], np.int8, scales=Scales(0.1))
    net.main.returns(net.main.op("SOFTMAX", x, shape=[2, 1], dtype=np.int8, scales=Scales(1 / 256, -128), beta=1.0))
    converted(net, tmp_path)
    assert_same(run(runtime_session(tmp_path / "model.onnx"), [np.int8([[3], [-7]])]), [np.int8([[127], [127]])])
