"""Which file goes to which input, and what calibration reads."""

import numpy as np
import pytest

from harness.onnx_text import saved
from harness.program import netgraft, refusal
from harness.saved_inputs import fed, passing_on

PRODUCT = "g (float[n,2] x) => (float[n,2] y) <float[2,2] w = {1,2,3,4}> { y = MatMul(x, w) }"


def arrays(folder, names):
    """Each holds its place among the names."""
    files = [folder / "data" / name for name in names.split()]
    for value, file in enumerate(files):
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("wb") as stream:
            np.save(stream, np.float32([value]))
    return files


def model_of(folder, inputs):
    return passing_on(folder, *(f'float[1] "{name}"' for name in inputs.split()))


def values_in(sets):
    return [[int(x[0]) for x in one.values()] for one in sets]


@pytest.mark.parametrize(
    ("inputs", "names", "wanted"),
    [
        ("a b", "a_2.npy a_10.npy b_2.npy b_10.npy", [[0, 2], [1, 3]]),
        ("b a", "0-A.NPY 0-B.npy 1-a.npy 1-b.Npy", [[1, 0], [3, 2]]),
        ("b a", "a/0.npy a/1.npy b/0.npy b/1.npy", [[2, 0], [3, 1]]),
        ("b a", "cat/a.npy cat/b.npy dog/a.npy dog/b.npy", [[1, 0], [3, 2]]),
        ("mask attention_mask", "attention_mask0.npy mask0.npy", [[1, 0]]),
        ("net/x:0 y:0", "net_x_0.npy net_x_1.npy y_0.npy y_1.npy", [[0, 2], [1, 3]]),
        ("input.2 input.1", "input_1_1.npy input_1_2.npy input_2_1.npy input_2_2.npy", [[2, 0], [3, 1]]),
        ("x X", "X_0.npy x_1.npy x_0.npy X_1.npy", [[2, 0], [1, 3]]),
        ("a b", "b.npy labels.npy a.npy", [[2, 0]]),
        ("x", "A.NPY b.npy", [[0], [1]]),
    ],
)
def test_files_in_a_folder_are_matched_by_name(inputs, names, wanted, tmp_path):
    arrays(tmp_path, names)
    assert values_in(fed(model_of(tmp_path, inputs), "--load-inputs", tmp_path / "data")) == wanted


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ("0.npy 1.npy", "which of the inputs 'a', 'b'"),
        ("a_0.npy a_1.npy", "which of the inputs"),
        ("a_0.npy a_1.npy b_0.npy b_2.npy", "no file for the input 'b' goes with"),
        ("a_0.npy A-0.npy b_0.npy", "both for the input 'a'"),
        ("a_b.npy b.npy", "may be for the input 'a' or for 'b'"),
        ("a.bmp", "no .npy, .npz, JSON, JPEG or PNG file, only 'a.bmp'"),
    ],
)
def test_an_ambiguous_folder_is_refused(names, message, tmp_path):
    arrays(tmp_path, names)
    assert message in netgraft("run", model_of(tmp_path, "a b"), "--load-inputs", tmp_path / "data", status=1).stderr


def test_named_files_go_by_their_names_or_else_their_order(tmp_path):
    model = model_of(tmp_path, "a b")
    assert values_in(fed(model, "--load-inputs", *arrays(tmp_path, "b0.npy b1.npy a0.npy a1.npy"))) == [[2, 0], [3, 1]]
    assert values_in(fed(model, "--load-inputs", *arrays(tmp_path, "z.npy y.npy"))) == [[0, 1]]
    done = netgraft("run", model, "--load-inputs", *arrays(tmp_path, "b_0.npy z.npy"), status=1)
    assert "stands in the place of 'a'" in done.stderr


def test_the_names_in_an_archive_match_in_any_case(tmp_path):
    np.savez(tmp_path / "set.npz", A=np.float32([1]), B=np.float32([2]))
    assert values_in(fed(model_of(tmp_path, "b a"), "--load-inputs", tmp_path / "set.npz")) == [[2, 1]]


@pytest.mark.parametrize(
    ("declared", "dtype"),
    [("float16", "f2"), ("float", "f4"), ("double", "f8"), ("int16", "i2"), ("uint64", "u8"), ("string", "U3")],
)
def test_big_endian_arrays(declared, dtype, tmp_path):
    x = np.arange(250, 256 + 6).reshape(3, 4).astype(">" + dtype)
    np.save(tmp_path / "x.npy", x if declared == "string" else np.asfortranarray(x))
    (one,) = fed(passing_on(tmp_path, f"{declared}[3,4] x"), "--load-inputs", tmp_path / "x.npy")
    np.testing.assert_array_equal(one["x"], x)


def test_8_bits_need_data_unless_they_are_for_timing(tmp_path):
    source, result, cache = saved(PRODUCT, tmp_path), tmp_path / "q.onnx", tmp_path / "cache"
    for flags in (["--int8"], ["--int8", "--calibration-cache", cache], ["--layer-precisions", "y:int8"]):
        assert "--calibrate-from random" in refusal(source, result, *flags)
    assert "has content" in refusal(source, result, "--int8", "--calibrate-from", "cache")
    done = netgraft("convert", source, "-o", result, "--int8", "--calibrate-from=random", "--calibration-cache", cache)
    assert "timing only" in done.stderr and not cache.exists()


def test_data_and_a_cache_must_agree_or_a_flag_chooses(tmp_path):
    source, cache = saved(PRODUCT, tmp_path), tmp_path / "cache"

    def flags(value):
        np.save(tmp_path / "x.npy", np.full((1, 2), value, "f"))
        return ["--int8", "--calibration-cache", cache, "--load-inputs", tmp_path / "x.npy"]

    def converted(*words):
        netgraft("convert", source, "-o", tmp_path / "q.onnx", *words)
        return (tmp_path / "q.onnx").read_bytes(), cache.read_text()

    small = converted(*flags(1))
    assert converted(*flags(1)) == small
    assert "was not made from this data" in refusal(source, tmp_path / "other.onnx", *flags(200))
    assert converted(*flags(200), "--calibrate-from", "cache") == small
    large = converted(*flags(200), "--calibrate-from", "data")
    assert large[0] != small[0] and large[1] != small[1]
    assert converted("--int8", "--calibration-cache", cache) == large
