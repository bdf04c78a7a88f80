"""After a run of the whole suite, every listed operator must have been in a program that matched PyTorch."""

from pathlib import Path

import pytest

from harness.program import netgraft

_matched = set()


@pytest.fixture(autouse=True)
def _seeded_and_recorded(record_property):
    import torch

    from harness.torch_cases import matched_operators

    torch.set_num_threads(1)
    torch.manual_seed(0)
    matched_operators.clear()
    yield
    record_property("operators", " ".join(sorted(matched_operators)))


def pytest_runtest_logreport(report):
    _matched.update(dict(report.user_properties).get("operators", "").split())


def pytest_sessionfinish(session):
    config = session.config
    is_whole = [Path(argument).resolve() for argument in config.args] == [Path(__file__).parent]
    if hasattr(config, "workerinput") or not is_whole or config.option.keyword or config.option.lf:
        return
    # A form that works in place has the same translator.
    covered = _matched | {name[:-1] for name in _matched if name.endswith("_")}
    missing = sorted(set(netgraft("ops", "--from", "torch").stdout.split()) - covered)
    if missing:
        print(f"\nThese operators have no case that matches: {' '.join(missing)}")
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
