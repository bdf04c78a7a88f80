"""Transposes, as (inputs, before, after). With no `after`, nothing may change."""

import pytest

from harness.short_text import check_simplified

FIRST, LAST = "Transpose<perm=[0,3,1,2]>", "Transpose<perm=[0,2,3,1]>"
POOL = "MaxPool<kernel_shape=[2,2]>"
IMAGE = "float[n,2,5,6] x"


def between_pools(channels_last, channels_first):
    """Code that makes c from b, as it reads in either layout."""
    return (
        IMAGE,
        f"a = {POOL}(x) b = {LAST}(a) {channels_last} d = {FIRST}(c) y = {POOL}(d)",
        f"b = {POOL}(x) {channels_first} y = {POOL}(c)",
    )


CASES = {
    "inverse pair": (IMAGE, f"a = {LAST}(x) b = {FIRST}(a) y = Neg(b)", "y = Neg(x)"),
    "chain": (IMAGE, f"a = {LAST}(x) y = {LAST}(a)", f"y = {FIRST}(x)"),
    "unit axes only": ("float[n,4,1,1] x", f"y = {LAST}(x)", "y = Reshape(x, [0,1,1,4])"),
    "into Gemm": (
        "float[2,n] x, float[2,4] z",
        "a = Transpose(x) y = Gemm(a, z)",
        "y = Gemm<transA=1>(x, z)",
    ),
    "into dense weights": (
        "float[n,2,1,2] x",
        f"a = {LAST}(x) b = Flatten(a) y = MatMul(b, [[1.0],[2.0],[3.0],[4.0]])",
        "b = Flatten(x) y = MatMul(b, [[1.0],[3.0],[2.0],[4.0]])",
    ),
    "element-wise": between_pools("e = Tanh(b) c = Mul(e, [2.0,3.0])", "e = Tanh(b) c = Mul(e, [[[[2.0]],[[3.0]]]])"),
    "concatenation": between_pools("e = Neg(b) c = Concat<axis=-1>(b, e)", "e = Neg(b) c = Concat<axis=1>(b, e)"),
    "padding": between_pools("c = Pad(b, [0,1,2,3,0,0,0,0], 1.0)", "c = Pad(b, [0,3,1,2,0,0,0,0], 1.0)"),
    "softmax": between_pools("c = Softmax(b)", "c = Softmax<axis=1>(b)"),
    "reduction": between_pools("c = ReduceMax(b, [3])", "c = ReduceMax<keepdims=1>(b, [1])"),
    "nothing to gain": (IMAGE, f"a = Tanh(x) y = {LAST}(a)"),
    "operator that needs its layout": (IMAGE, f"a = {LAST}(x) b = Trilu(a) y = {FIRST}(b)"),
}


@pytest.mark.parametrize("name", CASES)
def test_layout(name, tmp_path):
    check_simplified(tmp_path, *CASES[name])


def test_a_shared_constant_changes_only_for_the_node_that_moves(tmp_path):
    inputs = f"{IMAGE}, float[2,3,4,5] z"
    other = "y1 = Slice(z, [1], [2], axes)"
    axes = "axes = Constant<value=int64[1]{3}>()"
    before = f"{axes} a = {POOL}(x) b = {LAST}(a) c = Slice(b, [1], [2], axes) d = {FIRST}(c) y0 = {POOL}(d) {other}"
    after = f"{axes} b = {POOL}(x) c = Slice(b, [1], [2], [1]) y0 = {POOL}(c) {other}"
    check_simplified(tmp_path, inputs, before, after)
