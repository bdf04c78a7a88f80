"""Runs the CASES of every module in cases/ against the installed Paddle."""

import runpy
from pathlib import Path

import pytest

from harness.paddle_cases import IS_PIR
from harness.program import netgraft

CASES = {
    f"{file.stem}-{case.ops[0].removeprefix('pd_op.')}-{number}": case
    for file in sorted((Path(__file__).parent / "cases").glob("*.py"))
    for number, case in enumerate(runpy.run_path(str(file))["CASES"])
    if case.ops
}


@pytest.mark.parametrize("shapes", ["fixed", "dynamic"])
@pytest.mark.parametrize("name", CASES)
def test_matches_paddle(name, shapes, tmp_path):
    CASES[name].check(tmp_path, dynamic=shapes == "dynamic")


def test_every_listed_operator_of_this_generation_has_a_case():
    listed = {name for name in netgraft("ops", "--from", "paddle").stdout.split() if ("." in name) == IS_PIR}
    assert listed
    assert not sorted(listed - {op for case in CASES.values() if case.refused_with is None for op in case.ops})
