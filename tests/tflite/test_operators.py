"""Runs the CASES of every module in cases/ against LiteRT's reference kernels."""

import runpy
from pathlib import Path

import numpy as np
import pytest

from harness.cases import assert_all_covered

CASES = {
    f"{file.stem}-{case.op}-{number}": case
    for file in sorted((Path(__file__).parent / "cases").glob("*.py"))
    for number, case in enumerate(runpy.run_path(str(file))["CASES"])
}
QUANTISED = [(name, np.dtype(dtype).name) for name, case in CASES.items() for dtype in case.coded_as]
# The other operators that are written for 16 bits. One case of each is tried.
OPERATORS_OF_16_BITS = """ABS AVERAGE_POOL_2D CONCATENATION DEPTHWISE_CONV_2D GATHER LOGISTIC MAXIMUM MAX_POOL_2D
    MINIMUM MIRROR_PAD MUL PAD REDUCE_MAX REDUCE_MIN RELU RELU6 RESIZE_NEAREST_NEIGHBOR SLICE SOFTMAX SPLIT SUB TANH
    TRANSPOSE TRANSPOSE_CONV"""
IN_16_BITS = [
    (next(name for name, _ in QUANTISED if CASES[name].op == op), "int16") for op in OPERATORS_OF_16_BITS.split()
]
BACK_IN_FLOATS = {
    *["BROADCAST_TO", "DIV", "L2_NORMALIZATION", "LOG", "LOG_SOFTMAX", "PADV2", "REDUCE_PROD", "SQRT", "TOPK_V2"],
    *["EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL", "NOT_EQUAL", "SELECT", "SELECT_V2"],
}
# In test_structure.py, and Flex in test_converted.py.
IN_WHOLE_GRAPHS = {
    *["ASSIGN_VARIABLE", "CALL_ONCE", "READ_VARIABLE", "VAR_HANDLE", "IF", "WHILE", "Flex", "RFFT2D"],
    *["HASHTABLE", "HASHTABLE_FIND", "HASHTABLE_IMPORT", "HASHTABLE_SIZE"],
    *["DENSIFY", "MaxPoolingWithArgmax2D", "MaxUnpooling2D", "STABLEHLO_CASE", "STABLEHLO_COMPOSITE"],
}


@pytest.mark.parametrize("name", CASES)
def test_matches_litert(name, tmp_path):
    CASES[name].check(tmp_path)


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if not case.is_static and not case.refused_with])
def test_matches_with_dynamic_dimensions(name, tmp_path):
    CASES[name].check(tmp_path, dynamic=True)


@pytest.mark.parametrize(("name", "dtype"), QUANTISED)
def test_is_within_one_step_when_quantised(name, dtype, tmp_path):
    CASES[name].quantized(np.dtype(dtype)).check(tmp_path)


@pytest.mark.parametrize(("name", "dtype"), QUANTISED + IN_16_BITS)
def test_comes_back_in_integers(name, dtype, tmp_path):
    case = CASES[name]
    has_floats = case.op in BACK_IN_FLOATS or case.options.get("beta", 1) != 1
    assert case.quantized(np.dtype(dtype)).check_round_trip(tmp_path) != has_floats


def test_every_listed_operator_has_a_case():
    assert_all_covered("tflite", {case.op for case in CASES.values() if not case.refused_with} | IN_WHOLE_GRAPHS)
