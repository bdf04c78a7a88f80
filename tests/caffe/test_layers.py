"""Runs the CASES of every module in cases/."""

import runpy
from pathlib import Path

import pytest

from harness.cases import assert_all_covered

CASES = {
    f"{file.stem}-{(case.types() or ['old'])[-1]}-{number}": case
    for file in sorted((Path(__file__).parent / "cases").glob("*.py"))
    for number, case in enumerate(runpy.run_path(str(file))["CASES"])
}


@pytest.mark.parametrize("name", CASES)
def test_matches_reference(name, tmp_path):
    CASES[name].check(tmp_path)


def test_every_listed_layer_has_a_case():
    assert_all_covered("caffe", {kind for case in CASES.values() if not case.refused_with for kind in case.types()})
