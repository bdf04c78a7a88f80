"""Each case is (inputs, before, after, opset). With no `after`, or None, the graph must stay as it is."""

import pytest

from harness.short_text import check_simplified

X = "float[2,3,4] x"
ROW = "float[10] x"
FREE = "float[n,h,4] x"
IMAGE = "float[n,2,h,w] x"
BARE = "y = Exp(x)"


def idle(node, inputs=FREE, opset=18):
    return inputs, f"t = {node}  y = Exp(t)", BARE, opset


def size(name, axis, of="x"):
    """As PyTorch exports it: the scalar `name`, and the vector `name`1."""
    return f"{name}s = Shape({of})  {name} = Gather({name}s, {axis})  {name}1 = Unsqueeze({name}, [0])  "


def branches(then, otherwise, results="float[] r"):
    other = results.replace("r", "e")
    return f"<then_branch = a () => ({results}) {{ {then} }}, else_branch = b () => ({other}) {{ {otherwise} }}>"


def body(state, results, nodes):
    return f"<body = b (int64 i, bool go, {state}) => (bool go, {results}) {{ {nodes} }}>"


NO_OPS = {
    "dropout": idle("Dropout(x, 0.5)"),
    "dropout_at_opset_7": idle("Dropout<ratio = 0.5>(x)", opset=7),
    "dropout_not_training": idle("Dropout(x, 0.5, False)"),
    "dropout_with_its_mask_read": (X, "y, y2 = Dropout(x, 0.5)"),
    "plus_zero": idle("Add([0.0, 0.0, 0.0, 0.0], x)"),
    "minus_zero": idle("Sub(x, 0.0)"),
    "zero_minus": (X, "y = Sub(0.0, x)"),
    "times_one": idle("Mul(x, [[1.0]])"),
    "one_over": (X, "y = Div(1.0, x)"),
    "power_of_one": idle("Pow(x, 1.0)"),
    "ones_that_broadcast": ("float[3] x", "y = Mul(x, [[1.0, 1.0, 1.0], [1.0, 1.0, 1.0]])"),
    "ones_that_add_an_axis": ("float[3] x", "y = Mul(x, [[1.0]])"),
    "zeros_that_may_broadcast": ("float[k] x", "y = Add(x, [0.0, 0.0, 0.0])"),
    "zeros_like": (FREE, "s = Shape(x)  z = ConstantOfShape(s)  t = Add(x, z)  y = Exp(t)", BARE),
    "pad": idle("Pad(x, [0, 0, 0, 0, 0, 0])"),
    "pad_at_opset_9": idle("Pad<pads = [0, 0, 0, 0, 0, 0]>(x)", opset=9),
    "pad_that_shifts": (ROW, "y = Pad(x, [1, -1])"),
    "expand": idle("Expand(x, [1, 4])"),
    "expand_that_adds_an_axis": (X, "y = Expand(x, [1, 1, 1, 1])", "y = Unsqueeze(x, [0])"),
    "expand_that_may_repeat": ("float[k] x", "y = Expand(x, [3])"),
    "tile": idle("Tile(x, [1, 1, 1])"),
    "concat_of_one": idle("Concat<axis = 1>(x)"),
    "concat_with_an_empty_part": (X, "e = Slice(x, [0], [0], [1])  t = Concat<axis = -2>(e, x)  y = Exp(t)", BARE),
    "full_slice": idle("Slice(x, [0, -100], [END, 4], [1, 2])"),
    "slice_that_may_cut": (FREE, "y = Slice(x, [0], [5], [1])"),
    "reversal": (ROW, "y = Slice(x, [-1], [-100], [0], [-1])"),
    "split_in_one": idle("Split<axis = 2>(x, [4])"),
    "gather_in_order": idle("Gather<axis = 2>(x, [0, 1, 2, 3])"),
    "gather_out_of_order": (X, "y = Gather(x, [1, 0])"),
    "resize_by_one": idle("Resize(x, , [1.0, 1.0, 1.0, 1.0])", IMAGE),
    "resize_that_only_moves_samples": ("float[1,1,4,4] x", 'y = Resize<mode = "linear">(x, , [1.0, 1.0, 1.1, 1.1])'),
    "pool_of_one": idle("MaxPool<kernel_shape = [1, 1]>(x)", IMAGE),
    "strided_pool_of_one": (IMAGE, "y = MaxPool<kernel_shape = [1, 1], strides = [2, 2]>(x)"),
    "sum_of_one": idle("ReduceSum(x, [1])", "float[n,1] x"),
    "norm_of_one": ("float[n,1] x", "y = ReduceL2(x, [1])"),
    "relu_twice": (X, "t = Relu(x)  y = Relu(t)", "y = Relu(x)"),
    "negated_twice": (X, "a = Neg(x)  t = Neg(a)  y = Exp(t)", BARE),
    "unread_indices": (IMAGE, "y, i = MaxPool<kernel_shape = [2, 2]>(x)", "y = MaxPool<kernel_shape = [2, 2]>(x)"),
}

RESHAPES = {
    "idle": idle("Reshape(x, [0, -1, 4])"),
    "idle_flatten": idle("Flatten(x)", "float[n,h] x"),
    "zero_copies_from_the_middle": (
        X,
        "t = Reshape(x, [6, 4])  y = Reshape(t, [0, 2, 2])",
        "y = Reshape(x, [6, 2, 2])",
    ),
    "chain": (FREE, "t = Flatten(x)  y = Reshape(t, [-1, 2])", "y = Reshape(x, [-1, 2])"),
    "unsqueezes": (FREE, "t = Unsqueeze(x, [0])  y = Unsqueeze(t, [-1])", "y = Unsqueeze(x, [0, 4])"),
    "unsqueezes_at_opset_9": (
        FREE,
        "t = Unsqueeze<axes = [1]>(x)  y = Unsqueeze<axes = [1]>(t)",
        "y = Unsqueeze<axes = [1, 2]>(x)",
        9,
    ),
    "there_and_back": (FREE, "a = Unsqueeze(x, [1])  t = Squeeze(a, [-3])  y = Exp(t)", BARE),
    "two_free_sizes_that_move": ("float[1,n,h] x", "t = Squeeze(x, [0])  y = Unsqueeze(t, [2])"),
    "into_keepdims": (
        FREE,
        "t = ReduceMax<keepdims = 0>(x, [-1])  y = Unsqueeze(t, [2])",
        "y = ReduceMax<keepdims = 1>(x, [2])",
    ),
    "out_of_keepdims": (
        FREE,
        "t = ReduceSum<axes = [1]>(x)  y = Reshape(t, [-1, 4])",
        "y = ReduceSum<axes = [1], keepdims = 0>(x)",
        11,
    ),
    "another_axis_than_the_reduced": (FREE, "t = ReduceMax<keepdims = 0>(x, [2])  y = Unsqueeze(t, [0])"),
    "round_a_matmul": (
        X + ", float[4,5] m",
        "a = Reshape(x, [-1, 4])  b = MatMul(a, m)  y = Reshape(b, [2, 3, 5])",
        "y = MatMul(x, m)",
    ),
    "regrouped_by_a_matmul": (
        X + ", float[4,5] m",
        "a = Reshape(x, [-1, 4])  b = MatMul(a, m)  y = Reshape(b, [3, 2, 5])",
    ),
    "last_transpose_and_reshape": (X, "t = Transpose<perm = [0, 2, 1]>(x)  y = Reshape(t, [2, 12])"),
}

SHAPE_ARITHMETIC = {
    "sizes_that_stay_become_zeros": (
        FREE,
        size("a", 0) + size("b", 1) + "s = Concat<axis = 0>(a1, b1, [2, 2])  y = Reshape(x, s)",
        "y = Reshape(x, [0, 0, 2, 2])",
    ),
    "one_product_becomes_minus_one": (
        FREE,
        size("a", 0) + size("b", 1) + "p = Mul(a1, b1)  s = Concat<axis = 0>(p, [4])  y = Reshape<allowzero = 1>(x, s)",
        "y = Reshape(x, [-1, 4])",
    ),
    "a_minus_one_stays_beside_a_zero": (
        FREE,
        size("a", 0) + "s = Concat<axis = 0>(a1, [-1, 2])  y = Reshape(x, s)",
        "y = Reshape(x, [0, -1, 2])",
    ),
    "no_new_minus_one_beside_a_size_that_may_be_zero": (
        FREE,
        size("a", 0) + size("b", 1) + "p = Mul(b1, [4])  s = Concat<axis = 0>(a1, p)  y = Reshape(x, s)",
        "y = Flatten<axis = 1>(x)",
    ),
    "two_sizes_that_move_come_from_the_input": (
        FREE,
        "t = Exp(x)  "
        + size("a", 0, "t")
        + size("b", 1, "t")
        + "s = Concat<axis = 0>([2, 2], a1, b1)  y = Reshape(t, s)",
        "t = Exp(x)  p = Shape<start = 0, end = 2>(x)  s = Concat<axis = 0>([2, 2], p)  y = Reshape(t, s)",
    ),
    "one_shape_serves_every_activation": (
        FREE,
        "a = Exp(x)  b = Sin(a)  s = Shape(a)  t = Shape(b)  y = ConstantOfShape(s)  y2 = Expand(2.0, t)  y3 = Cos(b)",
        "a = Exp(x)  b = Sin(a)  s = Shape(x)  y = ConstantOfShape(s)  y2 = Expand(2.0, s)  y3 = Cos(b)",
    ),
    "a_tensor_made_only_for_its_shape": (FREE, "t = Exp(x)  y = Shape(t)", "y = Shape(x)"),
    "int32_round_trip": (
        FREE,
        "s = Shape(x)  a = Cast<to = 6>(s)  b = Slice(a, [1], [2])  c = Squeeze(b, [0])  d = Mul(c, 3:int32)"
        "  e = Unsqueeze(d, [0])  f = Concat<axis = 0>(e, [5]:int32)  g = Cast<to = 7>(f)  y = ConstantOfShape(g)",
        "a = Shape<start = 1, end = 2>(x)  b = Mul(a, [3])  g = Concat<axis = 0>(b, [5])  y = ConstantOfShape(g)",
    ),
    "gather_before_opset_15": (
        FREE,
        size("a", 1) + size("b", 0) + "y = Concat<axis = 0>(a1, b1)",
        "s = Shape(x)  y = Gather<axis = 0>(s, [1, 0])",
        13,
    ),
    "a_size_that_depends_on_data": (
        FREE,
        "t = NonZero(x)  " + size("a", 1, "t") + "y = ConstantOfShape(a1)",
        "t = NonZero(x)  a = Shape<start = 1, end = 2>(t)  y = ConstantOfShape(a)",
    ),
    "a_fed_integer_may_wrap": ("int64[2] x", "a = Gather(x, 0)  b = Cast<to = 6>(a)  y = Cast<to = 7>(b)"),
    "expand_as_pytorch_writes_it": (
        "float[n,1] x",
        size("a", 0)
        + "s = Concat<axis = 0>(a1, [5])  e = Equal(s, [-1, -1])  t = Where(e, [1, 1], s)  y = Expand(x, t)",
        "y = Expand(x, [1, 5])",
    ),
    "slice_to_the_size": (FREE, size("a", 1) + "y = Slice(x, [1], a1, [1])", "y = Slice(x, [1], [END], [1])"),
    "slice_to_one_before_the_size": (
        FREE,
        size("a", 1) + "e = Sub(a1, [1])  y = Slice(x, [0], e, [1])",
        "y = Slice(x, [0], [-1], [1])",
    ),
    "slice_whose_start_may_be_negative": (
        FREE,
        "a = Shape<start = 1, end = 2>(x)  s = Sub(a, [5])  y = Slice(x, s, [END], [1])",
    ),
    "resize_to_twice_the_size": (
        IMAGE,
        's = Shape(x)  t = Mul(s, [1, 1, 2, 2])  y = Resize<mode = "linear">(x, , , t)',
        'y = Resize<mode = "linear">(x, , [1.0, 1.0, 2.0, 2.0])',
    ),
    "resize_to_a_rounded_size": (
        IMAGE,
        's = Shape(x)  t = Mul(s, [2, 2, 3, 3])  u = Div(t, 2)  y = Resize<mode = "linear">(x, , , u)',
    ),
    "resize_by_a_fraction_keeps_its_scale": (
        "float[1,1,1,7] x",
        'y = Resize<mode = "linear">(x, , [1.0, 1.0, 1.0, 1.5])',
    ),
}

CASTS = {
    "idle": idle("Cast<to = 1>(x)"),
    "idle_cast_like": idle("CastLike(x, 1.0)"),
    "cast_like": (X + ", double[1] d", "y = CastLike(x, d)", "y = Cast<to = 11>(x)"),
    "through_a_wider_type": (X, "a = Cast<to = 11>(x)  t = Cast<to = 1>(a)  y = Exp(t)", BARE),
    "through_int32_to_bool": (X, "t = Cast<to = 6>(x)  y = Cast<to = 9>(t)"),
    "through_bfloat16": (X, "t = Cast<to = 16>(x)  y = Cast<to = 1>(t)"),
    "integers_through_float": ("int32[3] x", "t = Cast<to = 1>(x)  y = Cast<to = 7>(t)"),
    "positions_through_int32": (X, "a = ArgMax(x)  b = Cast<to = 6>(a)  y = Cast<to = 7>(b)", "y = ArgMax(x)"),
    "widened_indices": (X + ", int32[5] i", "t = Cast<to = 7>(i)  y = Gather(x, t)", "y = Gather(x, i)"),
    "narrowed_indices": (X + ", int64[5] i", "t = Cast<to = 6>(i)  y = Gather(x, t)"),
}

SLICES = {
    "stepped_then_cut": (
        ROW,
        "t = Slice(x, [1], [9], [0], [2])  y = Slice(t, [1], [3])",
        "y = Slice(x, [3], [6], [0], [2])",
    ),
    "reversed_then_cut": (
        ROW,
        "t = Slice(x, [-1], [-100], [0], [-1])  y = Slice(t, [7], [END])",
        "y = Slice(x, [2], [-9223372036854775808], [0], [-1])",
    ),
    "both_ends_of_a_free_axis": (
        FREE,
        "t = Slice(x, [1], [END], [1])  y = Slice(t, [0], [-1], [1])",
        "y = Slice(x, [1], [-1], [1])",
    ),
    "from_the_end_of_a_free_axis": (FREE, "t = Slice(x, [-5], [END], [1])  y = Slice(t, [1], [2], [1])"),
    "across_axes": (
        FREE,
        "t = Slice(x, [1], [3], [-1])  y = Slice(t, [1], [END], [0])",
        "y = Slice(x, [1, 1], [END, 3], [0, 2])",
    ),
    "across_axes_at_opset_9": (
        X,
        "t = Slice<starts = [1], ends = [3], axes = [2]>(x)  y = Slice<starts = [1], ends = [2]>(t)",
        "y = Slice<starts = [1, 1], ends = [2, 3], axes = [0, 2]>(x)",
        9,
    ),
    "siblings": (
        FREE,
        "y2 = Slice(x, [1], [END], [2])  y = Slice(x, [0], [1], [-1])",
        "y, y2 = Split<axis = 2>(x, [1, 3])",
    ),
    "siblings_with_a_gap": (ROW, "y = Slice(x, [0], [4])  y2 = Slice(x, [5], [10])"),
    "siblings_that_overlap": (ROW, "y = Slice(x, [0], [6])  y2 = Slice(x, [5], [10])"),
    "one_index": (FREE, "t = Slice(x, [-1], [END], [1])  y = Squeeze(t, [1])", "y = Gather<axis = 1>(x, -1)"),
    "one_index_kept": (FREE, "t = Gather<axis = 1>(x, 2)  y = Unsqueeze(t, [1])", "y = Gather<axis = 1>(x, [2])"),
    "nested_concat": (
        X,
        "e = Exp(x)  t = Concat<axis = -1>(x, e)  y = Concat<axis = 2>(e, t)",
        "e = Exp(x)  y = Concat<axis = 2>(e, x, e)",
    ),
    "concats_on_two_axes": (X, "t = Concat<axis = 0>(x, x)  y = Concat<axis = 1>(t, t)"),
    "split_and_joined": (FREE, "a, b = Split<axis = 2>(x, [1, 3])  t = Concat<axis = -1>(a, b)  y = Exp(t)", BARE),
    "split_and_swapped": (FREE, "a, b = Split<axis = 2>(x, [1, 3])  y = Concat<axis = 2>(b, a)"),
    "joined_and_split": (
        FREE,
        "e = Exp(x)  t = Concat<axis = 2>(x, e)  a, y = Split<axis = 2>(t, [4, 4])  y2 = Sin(a)",
        "y = Exp(x)  y2 = Sin(x)",
    ),
    "part_of_a_concat": (FREE, "e = Exp(x)  t = Concat<axis = 2>(x, e)  y = Slice(t, [4], [8], [2])", BARE),
    "across_the_parts_of_a_concat": (FREE, "e = Exp(x)  t = Concat<axis = 2>(x, e)  y = Slice(t, [3], [7], [2])"),
    "pads": (ROW, "t = Pad(x, [1, 0], 2.0)  y = Pad(t, [1, 3], 2.0)", "y = Pad(x, [2, 3], 2.0)"),
    "pads_of_two_values": (ROW, "t = Pad(x, [1, 0], 2.0)  y = Pad(t, [1, 3])"),
    "crop_then_pad": (ROW, "t = Pad(x, [-1, 0])  y = Pad(t, [1, 0])"),
}

ARITHMETIC = {
    "offsets": (X, "t = Add(x, 4.0)  y = Sub(t, [1.5, 1.0, -3.0, -4.0])", "y = Add(x, [2.5, 3.0, 7.0, 8.0])"),
    "offsets_from_the_left": (X, "t = Sub(3.0, x)  y = Sub(1.0, t)", "y = Add(x, -2.0)"),
    "offsets_that_cancel": (X, "t = Add(x, 1.0)  y = Sub(t, [1.5, 2.0, 3.0, 4.0])"),
    "factors": (X, "t = Div(x, 2.0)  y = Mul(3.0, t)", "y = Mul(x, 1.5)"),
    "factors_that_may_overflow_between": (X, "t = Mul(3.0, x)  y = Div(t, 2.0)"),
    "divisors": (X, "t = Div(x, 3.0)  y = Div(t, 2.0)", "y = Div(x, 6.0)"),
    "rounding_by_a_large_offset": (X, "t = Add(x, 12582912.0)  y = Sub(t, 12582912.0)"),
    "factors_on_the_way_to_a_floor": (X, "a = Mul(x, 0.1)  b = Mul(a, 10.0)  c = Abs(b)  y = Floor(c)"),
    "factors_before_a_floor": (X, "a = Mul(x, 0.1)  b = Mul(a, 10.0)  y = Floor(b)"),
    "integer_division": ("int64[3] x", "t = Div(x, 2)  y = Mul(t, 2)"),
    "a_middle_that_is_read": (X, "y = Mul(x, 3.0)  y2 = Mul(y, 2.0)"),
    "constants_that_would_grow": ("float[2,2] x", "t = Mul(x, [2.0, 3.0])  y = Mul(t, [[4.0], [5.0]])"),
    "gemm_plus_a_constant_of_higher_rank": (
        "float[2,1] x",
        "t = Gemm(x, [[1.0, 2.0]])  y = Add(t, [[[1.0, 2.0], [3.0, 4.0]]])",
    ),
    "known_condition": (FREE, "s = Sin(x)  t = Where([False], s, x)  y = Exp(t)", BARE),
    "known_condition_that_broadcasts": (X + ", float[4] b", "y = Where(True, b, x)", "y = Expand(b, [2, 3, 4])"),
    "mixed_condition": (X, "y = Where([True, False, True, True], x, 0.0)"),
    "negated_condition": (X + ", bool[4] c", "n = Not(c)  y = Where(n, x, 0.0)", "y = Where(c, 0.0, x)"),
    "expanded_operand": (FREE + ", float[4] b", "s = Shape(x)  e = Expand(b, s)  y = Add(x, e)", "y = Add(x, b)"),
    "operand_expanded_further": ("float[4] x", "e = Expand(x, [2, 4])  y = Add(x, e)"),
    "scaled_fill": (
        FREE,
        "s = Shape(x)  f = ConstantOfShape<value = float[1] {2}>(s)  y = Mul(f, 3.0)",
        "s = Shape(x)  y = ConstantOfShape<value = float[1] {6}>(s)",
    ),
}

SQUEEZE_IF_ONE = size("a", 1) + "c = Equal(a, 1)  y = If(c) " + branches("r = Squeeze(x, [1])", "e = Identity(x)")
TWO_STATES = "float[] p, float[] q"

CONTROL_FLOW = {
    "constant_if": (X, "y = If(False) " + branches("r = Sin(x)", "e = Exp(x)"), BARE),
    "if_decided_by_a_shape": ("float[n,1] x", SQUEEZE_IF_ONE, "y = Squeeze(x, [1])"),
    "inside_branches": (
        FREE + ", bool c",
        "y = If(c) " + branches("t = Mul(x, 1.0)  r = Sin(t)", "s = Shape(x)  u = Reshape(x, s)  e = Exp(u)"),
        "y = If(c) " + branches("r = Sin(x)", "e = Exp(x)"),
    ),
    "unread_result_of_an_if": (
        X + ", bool c",
        "u, y = If(c) " + branches("r2 = Cos(x)  r = Sin(x)", "e2 = Neg(x)  e = Exp(x)", "float[] r2, float[] r"),
        "y = If(c) " + branches("r = Sin(x)", "e = Exp(x)"),
    ),
    "loop_that_never_runs": (
        X,
        "t = Loop(0, True, x) " + body("float[] p", "float[] r", "r = Sin(p)") + " y = Exp(t)",
        BARE,
    ),
    "loop_that_never_starts": (
        X,
        "t = Loop(3, False, x) " + body("float[] p", "float[] r", "r = Sin(p)") + " y = Exp(t)",
        BARE,
    ),
    "unchanging_state": (
        X,
        "y, u = Loop(3, True, x, x) " + body(TWO_STATES, "float[] r, float[] s", "r = Add(p, q)  s = Identity(q)"),
        "y = Loop(3, True, x) " + body("float[] p", "float[] r", "r = Add(p, x)"),
    ),
    "state_that_feeds_only_itself": (
        X,
        "u, y, v = Loop(3, True, x, x) "
        + body(TWO_STATES, "float[] r, float[] s, float[] t", "r = Add(p, q)  s = Sin(q)  t = Cos(p)"),
        "y = Loop(3, True, x) " + body("float[] q", "float[] s", "s = Sin(q)"),
    ),
    "unread_state_that_feeds_another": (
        X,
        "y, u = Loop(3, True, x, x) " + body(TWO_STATES, "float[] r, float[] s", "r = Add(p, q)  s = Sin(q)"),
    ),
    "a_size_that_grows_in_a_loop": (
        X,
        "u, y = Loop(3, True, x) "
        + body("float[] p", "float[] r, int64[] s", "r = Concat<axis = 0>(p, x)  s = Shape(p)"),
    ),
}

SEQUENCES = {
    "built_and_read": (
        X,
        "e = Exp(x)  a = SequenceEmpty()  b = SequenceInsert(a, x)  c = SequenceInsert(b, e, 0)"
        "  d = SequenceErase(c)  y = SequenceAt(d, -1)",
        BARE,
    ),
    "read_at_a_fed_position": (X + ", int64 i", "e = Exp(x)  s = SequenceConstruct(x, e)  y = SequenceAt(s, i)"),
    "joined": (X, "s = SequenceConstruct(x, x)  y = ConcatFromSequence<axis = -1>(s)", "y = Concat<axis = 2>(x, x)"),
    "stacked": (
        X,
        "s = SequenceConstruct(x, x)  y = ConcatFromSequence<axis = -1, new_axis = 1>(s)",
        "u = Unsqueeze(x, [3])  y = Concat<axis = 3>(u, u)",
    ),
    "split_into_chunks": (
        ROW,
        "s = SplitToSequence(x, 4)  y = SequenceAt(s, 0)  n = SequenceLength(s)  l = Sub(n, 1)  y2 = SequenceAt(s, l)",
        "y, u, y2 = Split<axis = 0>(x, [4, 4, 2])",
    ),
    "unstacked": (
        FREE + ", int64 i",
        "s = SplitToSequence<axis = 1, keepdims = 0>(x)  y = SequenceAt(s, i)",
        "y = Gather<axis = 1>(x, i)",
    ),
}

FAMILIES = {
    "no_ops": NO_OPS,
    "reshapes": RESHAPES,
    "shape_arithmetic": SHAPE_ARITHMETIC,
    "casts": CASTS,
    "slices": SLICES,
    "arithmetic": ARITHMETIC,
    "control_flow": CONTROL_FLOW,
    "sequences": SEQUENCES,
}
CASES = {f"{family}-{name}": case for family, cases in FAMILIES.items() for name, case in cases.items()}


@pytest.mark.parametrize("name", CASES)
def test_rewrite(name, tmp_path):
    check_simplified(tmp_path, *CASES[name])
