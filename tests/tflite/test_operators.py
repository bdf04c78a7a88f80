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


@pytest.mark.parametrize(
    ("name", "dtype"), [(name, np.dtype(dtype).name) for name, case in CASES.items() for dtype in case.coded_as]
)
def test_is_within_one_step_when_quantised(name, dtype, tmp_path):
    CASES[name].quantized(np.dtype(dtype)).check(tmp_path)


def test_every_listed_operator_has_a_case():
    assert_all_covered("tflite", {case.op for case in CASES.values() if not case.refused_with} | IN_WHOLE_GRAPHS)
