"""Each decomposition, at fixed and free sizes, down and back up. ONNX Runtime on the original is the judge."""

from dataclasses import dataclass

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from harness.cases import Fixed, Input, bools, fed, floats, ints, weights
from harness.program import assert_same, convert, refusal, run

NAN, INF, END = float("nan"), float("inf"), 2**63 - 1
ODD = fed([NAN, INF, -INF, 0.0, 1.0, -1.0, 1.0, 2.0])
OTHER = fed([1.0, INF, INF, -0.0, NAN, -1.0, 2.0, 1.0])
BIG = fed([2**60 + 1, -(2**60) - 1, 3, 2**60], np.int64)
IMAGE = floats(2, Fixed(3), 7, 10)


@dataclass
class Case:
    op: str
    operands: tuple
    attributes: dict
    since: int
    opset: int
    outputs: int
    fixed: bool


def op(name, *operands, since=9, opset=23, outputs=1, fixed=False, **attributes):
    """`since` is the oldest opset that can express it, and `fixed` says that this takes fixed sizes."""
    return Case(name, operands, attributes, since, opset, outputs, fixed)


def longs(*shape, **options):
    return ints(*shape, dtype=np.int64, **options)


def resize(scales=None, sizes=None, x=IMAGE, roi=None, at="half_pixel", **attributes):
    scales = np.float32([1, 1, *scales]) if isinstance(scales, list) else scales
    fixed = attributes.pop("fixed", False)
    if isinstance(sizes, list):
        attributes["axes"] = [2, 3]
    return op("Resize", x, roi, scales, sizes, coordinate_transformation_mode=at, fixed=fixed, **attributes)


def pool(name, kernel, stride=1, pad=0, **attributes):
    return op(name, IMAGE, kernel_shape=[kernel] * 2, strides=[stride] * 2, pads=[pad] * 4, **attributes)


def heads(count, length, size=4):
    return floats(2, Fixed(count), length, Fixed(size))


def grid_sample(**attributes):
    return op("GridSample", IMAGE, floats(2, 4, 5, Fixed(2)), opset=20, **attributes)


CASES = [
    *(op(name, floats(3, 4, low=-6, high=6)) for name in ["HardSwish", "Mish", "Gelu", "Celu", "ThresholdedRelu"]),
    op("Gelu", floats(40, low=-6, high=6), approximate="tanh"),
    op("Celu", floats(9), alpha=2.5),
    op("Swish", floats(9), alpha=1.7, opset=24),
    *(op(name, ODD, OTHER) for name in ["Equal", "GreaterOrEqual", "LessOrEqual"]),
    *(op(name, BIG, np.int64(2**60)) for name in ["GreaterOrEqual", "Max", "Min"]),
    op("Equal", ints(20, dtype=np.int8), np.int8(3)),
    op("Max", ints(3, 1), ints(4), ints(3, 4)),
    op("Clip", BIG, np.int64(0), np.int64(2**60)),
    op("Clip", ints(9, dtype=np.int8), np.int8(-2), None),
    op("Clip", floats(9), fed(-0.5), fed(1.0)),
    op("Clip", floats(9), np.float32(1), np.float32(-1)),
    op("Clip", floats(9), None, np.float32(1)),
    op("Clip", fed([1e300, 0.1, -1.0], np.float64), np.float64(0.1), None),
    op("Relu", ints(9)),
    op("Relu", ints(9, dtype=np.int8)),
    op("Mul", fed([100, -100, 3], np.int8), fed([3, 3, -7], np.int8)),
    op("Pow", longs(9), np.int64(5)),
    op("Pow", ints(9), ints(9, low=0, high=4)),
    op("Pow", floats(9), longs(9, low=-3, high=3)),
    *(op("Mod", fed([7, -7, 7, -7, 6, -6]), fed([2, 2, -2, -2, -3, 3]), fmod=fmod) for fmod in (0, 1)),
    op("Mod", floats(9), np.float32(0.7), fmod=1, since=10),
    op("Round", fed([0.5, 1.5, 2.5, -0.5, -1.5, 0.49999997, -0.49999997, 8388609.0, 2.6, NAN, INF, -INF])),
    *(op("IsInf", ODD, detect_positive=up, detect_negative=down) for up in (0, 1) for down in (0, 1)),
    op("BitwiseNot", ints(9)),
    op("BitwiseNot", ints(9, low=0, dtype=np.uint8)),
    op("BitwiseAnd", ints(9), ints(9), since=18),
    op("CastLike", floats(9), ints(1)),
    # Shapes
    *(op("Range", *map(fed, bounds)) for bounds in [(2, 11, 3), (5, -4, -3), (5, 2, 1), (2, 3, -2), (0.5, 2.0, 0.4)]),
    op("Shape", IMAGE, start=1, end=-1),
    op("Reshape", floats(0, 3, 4), fed([3, 4, 0]), allowzero=1),
    op("Reshape", floats(0, 3), fed([0, 0]), allowzero=1),
    op("Reshape", floats(2, 6), fed([3, -1, 2]), allowzero=1),
    op("Squeeze", floats(Fixed(1), 3, Fixed(1)), [-1, 0]),
    op("Unsqueeze", floats(2, 3), [-1, 1]),
    op("Flatten", IMAGE, axis=-1),
    op("Concat", floats(2, 3), floats(2, 1), axis=-1),
    op("Split", floats(2, 7), axis=-1, num_outputs=3, outputs=3),
    op("Split", floats(2, 7), fed([2, 0, 5]), axis=-1, outputs=3),
    op("Slice", IMAGE, [1, -1], [END, -END], [2, -1], [3, -2]),
    op("Slice", IMAGE, [1, -40], [-1, 50], [2, 3], [1, 4]),
    op("Slice", IMAGE, fed([-3, 20, 5]), fed([9, -20, 2]), [1, 2, 3], fed([1, -2, 1])),
    op("Slice", IMAGE, fed([1]), fed([-2]), fed([-1]), since=10),
    *(op("Pad", IMAGE, fed([0, 0, 2, 0, 0, 0, 1, 3]), mode=mode) for mode in ["constant", "edge", "reflect", "wrap"]),
    op("Pad", floats(4, 5), fed([-1, 2, 1, -2]), fed(7.0)),
    op("Pad", floats(4, 5), [1, 2], None, [-1], mode="wrap"),
    op("Pad", floats(4, 5), [1, 2], np.float32(3), fed([-2])),
    op("Pad", BIG, [1, 2], np.int64(2**60 + 3)),
    op("Pad", bools(2, 3), [1, 0, 0, 1], np.bool_(True)),
    op("DepthToSpace", floats(1, 12, 2, 3), blocksize=2, mode="CRD"),
    op("Trilu", floats(2, 4, 5), fed(1)),
    op("Trilu", fed([[NAN, INF], [1.0, NAN]]), np.int64(-1), upper=0),
    op("Trilu", bools(4, 5), upper=0),
    # Along axes
    op("ReduceMean", IMAGE, [-1, 1], keepdims=0),
    op("ReduceSum", IMAGE, fed([1]), since=13),
    op("ReduceMax", IMAGE, fed([1]), since=18),
    *(op(name, floats(2, 3), noop_with_empty_axes=1) for name in ["ReduceSum", "ReduceSumSquare", "ReduceL1"]),
    *(op(name, bools(9, 2), [1]) for name in ["ReduceMax", "ReduceMin"]),
    op("ArgMax", ints(4, 9, low=0, high=2, dtype=np.float32), axis=-1, select_last_index=1, keepdims=0),
    op("TopK", floats(5, 4), [2], axis=-2, largest=0, outputs=2),
    op("TopK", floats(5, 4), fed([2]), outputs=2, since=10),
    *(op("CumSum", floats(2, 5, 3), np.int64(-2), exclusive=one, reverse=two) for one in (0, 1) for two in (0, 1)),
    op("CumSum", fed([1.0, 2.0, INF, 3.0, NAN]), np.int64(0)),
    op("CumSum", BIG, np.int64(0)),
    *(op(name, IMAGE, axis=1) for name in ["Softmax", "LogSoftmax", "Hardmax"]),
    op("Softmax", IMAGE),
    # Indexing
    op("Gather", floats(4, 5), longs(2, 3, low=-5, high=4), axis=-1),
    op("Gather", floats(4, 5), np.int32(-1)),
    op("OneHot", fed([0, -1, 3, -4, -5, 4]), np.int64(4), np.float32([0, 1]), axis=-2),
    op("GatherElements", floats(3, 4, 5), ints(2, 6, 5, low=-4, high=3), axis=1),
    op("GatherND", floats(3, 4, 5), longs(2, 3, Fixed(2), low=-3, high=2)),
    op("GatherND", floats(2, 3, 4, 5), longs(2, 3, 2, Fixed(1), low=-4, high=3), batch_dims=2),
    op("ScatterElements", floats(2, 5), fed([[0, -1], [3, 1]]), floats(2, 2), axis=-1),
    op("ScatterND", floats(3, 4, 2), fed([[0, -1], [2, 1]]), floats(2, 2)),
    *(
        op("ScatterElements", floats(3, 4), ints(2, 9, low=-4, high=3), floats(2, 9), axis=1, reduction=how, since=11)
        for how in ["add", "mul", "max", "min"]
    ),
    op("ScatterND", floats(3, 2), fed([[0], [2], [0], [0]]), floats(4, 2), reduction="add", since=11),
    op("ScatterND", floats(Fixed(3), 2), [[0], [2]], floats(2, 2), reduction="max"),
    op("ScatterND", floats(3, 2), longs(0, Fixed(1)), floats(0, 2), reduction="add", since=11),
    op("ReverseSequence", floats(4, 3, 2), fed([4, 1, 2])),
    op("ReverseSequence", floats(3, 4), fed([4, 1, 2]), time_axis=1, batch_axis=0),
    op("TensorScatter", floats(2, 3, 5, 2), floats(2, 3, 2, 2), fed([4, 1]), mode="circular", opset=24),
    op("Einsum", floats(2, 3, 4, 5), floats(2, 3, 6, 5), equation="bhqd,bhkd->bhqk"),
    op("Einsum", floats(2, 3, 4), floats(4, 5), floats(5, 2), equation="...j,jk,ka"),
    op("Einsum", floats(3, 2, 3), floats(3), equation="iji, i -> ji"),
    op("Einsum", floats(4, 4), equation="ii"),
    op("Einsum", floats(2, Fixed(1)), floats(Fixed(3), 4), equation="ij,jk->ki"),
    # Layers
    op("Gemm", floats(2, 3), floats(4, 3), transB=1, alpha=0.5),
    op("LayerNormalization", floats(2, 3, 4), weights(3, 4), weights(3, 4), axis=1, outputs=3),
    op("LayerNormalization", floats(2, 8, low=250, high=350, dtype=np.float16), weights(8, dtype=np.float16)),
    op("RMSNormalization", floats(2, 3, 4), weights(4), epsilon=0.1),
    op("GroupNormalization", floats(2, 6, 3, 2), weights(6), weights(6), num_groups=2),
    op("BatchNormalization", IMAGE, *[weights(3, low=1)] * 4, training_mode=1, outputs=3),
    op("Dropout", floats(2, 3), np.float32(0.5), outputs=2),
    op("Dropout", floats(2, 3), np.float32(0), np.bool_(True)),
    op("Attention", heads(4, 3), heads(2, 5), heads(2, 5, 6), is_causal=1),
    op("Attention", heads(2, 3), heads(2, 5), heads(2, 5), floats(3, 5), scale=0.3),
    op("Attention", *[floats(2, 3, Fixed(8)) for _ in "qkv"], q_num_heads=2, kv_num_heads=2),
    op("Attention", heads(2, 2), heads(2, 2), heads(2, 2), None, heads(2, 3), heads(2, 3), is_causal=1, outputs=3),
    op("RotaryEmbedding", heads(2, 3), weights(9, 2), weights(9, 2), longs(2, 3, low=0, high=8)),
    op("QuantizeLinear", floats(2, 3), np.float32(0.1), output_dtype=TensorProto.INT8, since=10),
    op("DequantizeLinear", ints(2, 3, dtype=np.int8), weights(3, low=1), since=13),
    # Windows and sampling
    pool("MaxPool", 3, 2, ceil_mode=1),
    pool("MaxPool", 2, 3, 1, ceil_mode=1),
    pool("MaxPool", 2, 2, 1, dilations=[2, 3], ceil_mode=1),
    *(pool("AveragePool", 3, 2, 1, ceil_mode=1, count_include_pad=counted) for counted in (0, 1)),
    *(pool("AveragePool", 2, 2, 1, dilations=[2, 2], ceil_mode=1, count_include_pad=counted) for counted in (0, 1)),
    pool("LpPool", 2, 2, dilations=[1, 2], p=3),
    pool("LpPool", 3, 2, ceil_mode=1),
    *(resize([2, 3], at=at) for at in ["half_pixel", "asymmetric", "align_corners"]),
    *(resize([1.5, 0.6], at="asymmetric", nearest_mode=how) for how in ["floor", "ceil", "round_prefer_ceil"]),
    *(
        resize([1.5, 0.6], mode="linear", at=at)
        for at in ["half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel", "half_pixel_symmetric"]
    ),
    resize(sizes=[14, 15], mode="linear", at="asymmetric"),
    resize(sizes=[1, 13], mode="linear", at="pytorch_half_pixel"),
    resize(sizes=fed([2, 3, 9, 4]), mode="linear"),
    resize(sizes=[9, 6], mode="cubic"),
    resize(sizes=[9, 6], mode="cubic", exclude_outside=1, cubic_coeff_a=-0.5),
    resize(sizes=[5, 5], mode="linear", keep_aspect_ratio_policy="not_larger"),
    *(resize([0.6, 0.3], mode=mode, antialias=1, exclude_outside=1) for mode in ["linear", "cubic"]),
    resize(sizes=[3, 4], mode="linear", antialias=1, fixed=True),
    resize(sizes=[4, 5], roi=np.float32([0.2, -0.1, 0.9, 1.2]), mode="linear", at="tf_crop_and_resize"),
    *(
        grid_sample(padding_mode=padding, align_corners=corners, mode=mode)
        for padding in ["zeros", "border", "reflection"]
        for corners, mode in [(0, "linear"), (1, "linear"), (0, "nearest")]
    ),
    grid_sample(mode="cubic", since=16),
    op("GridSample", floats(1, 2, 3, 4, 5), floats(1, 2, 2, 3, Fixed(3)), opset=20),
    *(op("AffineGrid", floats(1, Fixed(2), Fixed(3)), fed([1, 3, 4, 5]), align_corners=corners) for corners in (0, 1)),
]


def build(case, free):
    """Returns the model, its inputs and its results."""
    graph = helper.make_graph([], "case", [], [])
    names, feeds = [], {}
    for index, operand in enumerate(case.operands):
        names.append("" if operand is None else f"x{index}")
        if isinstance(operand, Input):
            feeds[names[-1]] = operand.value
            dtype = helper.np_dtype_to_tensor_dtype(operand.value.dtype)
            graph.input.append(helper.make_tensor_value_info(names[-1], dtype, operand.shape(free)))
        elif operand is not None:
            graph.initializer.append(numpy_helper.from_array(np.asarray(operand), names[-1]))
    while not names[-1]:
        names.pop()
    outputs = [f"y{index}" for index in range(case.outputs)]
    graph.node.append(helper.make_node(case.op, names, outputs, "subject", **case.attributes))
    graph.output.extend(map(helper.make_empty_tensor_value_info, outputs))
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", case.opset)])
    expected = run(model, feeds)
    for info, value in zip(model.graph.output, expected, strict=True):
        dtype = helper.np_dtype_to_tensor_dtype(value.dtype)
        info.type.CopyFrom(helper.make_tensor_type_proto(dtype, [None] * value.ndim))
    return model, feeds, expected


@pytest.mark.parametrize("case", CASES, ids=[case.op for case in CASES])
def test_moving_keeps_the_values(case, tmp_path):
    def check(source, opset):
        result = convert(tmp_path / source, tmp_path / f"{opset}.onnx", "--opset", opset, "--no-optimize")
        assert result.opset_import[0].version == opset
        assert_same(run(result, feeds), expected)

    for free, opsets in [(False, {case.since, 18}), (not case.fixed, {case.since, max(case.since, 11)})]:
        model, feeds, expected = build(case, free)
        onnx.save(model, tmp_path / "source.onnx")
        for opset in sorted(opsets):
            check("source.onnx", opset)
    check(f"{case.since}.onnx", 21)
    if case.since > 9:
        message = refusal(tmp_path / "source.onnx", tmp_path / "old.onnx", "--opset", case.since - 1)
        assert f"node 'subject' ({case.op})" in message
