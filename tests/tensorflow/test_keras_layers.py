"""Runs the CASES of every module in keras_cases/ against Keras 2 and 3."""

import runpy
from pathlib import Path

import pytest

from harness.cases import assert_all_covered

CASES = {
    f"{file.stem}-{case.ops[0]}-{number}-keras{release}": (case, release)
    for file in sorted((Path(__file__).parent / "keras_cases").glob("*.py"))
    for number, case in enumerate(runpy.run_path(str(file))["CASES"])
    for release in case.releases
}
# In test_keras_lambdas.py and test_qkeras.py.
ELSEWHERE = {"Lambda", "QActivation", "QConv1D", "QConv2D", "QDense", "QDepthwiseConv2D", "QSeparableConv2D"}


@pytest.mark.parametrize("name", CASES)
def test_matches_keras(name, tmp_path):
    case, release = CASES[name]
    case.check(tmp_path, release)


def test_every_listed_layer_has_a_case():
    assert_all_covered("keras", {op for case, _ in CASES.values() for op in case.ops} | ELSEWHERE)
