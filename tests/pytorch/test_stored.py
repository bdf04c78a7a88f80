"""Archives that the installed PyTorch can't write, with what the release that wrote them computed."""

from pathlib import Path

import numpy as np
import pytest

from harness.program import assert_same, convert, run
from harness.torch_cases import matched_operators, operators_in_code

STORED = Path(__file__).with_name("stored")


@pytest.mark.parametrize("name", ["exported_2.1.pt2", "exported_2.3.pt2", "exported_2.4.pt2", "mobile.ptl"])
def test_it_computes_what_pytorch_did(name, tmp_path):
    x, expected = np.load(STORED / f"{name}.npz").values()
    assert_same(run(convert(STORED / name, tmp_path / "m.onnx"), [x]), [expected])
    matched_operators.update(operators_in_code(STORED / name))
