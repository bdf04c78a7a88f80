"""JPEG and PNG files as input data, against Pillow, which this suite's environment has."""

import struct
import zlib

import numpy as np
import pytest
from PIL import Image

import netgraft as package
from harness.onnx_text import saved
from harness.program import EXECUTABLE, modest_refusal, netgraft
from harness.saved_inputs import fed, passing_on

PIXELS = np.random.default_rng(0).integers(0, 256, (13, 17, 4), np.uint8)
CONV = "g (float[1,3,6,6] x) => (float[1,1,6,6] y) <float[1,3,1,1] w = {1,2,3}> { y = Conv(x, w) }"


def picture(path, mode="RGB", pixels=PIXELS, **options):
    path.parent.mkdir(exist_ok=True, parents=True)
    Image.fromarray(pixels).convert(mode).save(path, **options)
    return path


def refusal(model, *flags, status=1):
    return netgraft("run", model, *flags, status=status).stderr


@pytest.mark.parametrize(
    ("name", "mode", "options"),
    [
        *(("a.png", mode, {}) for mode in ("1", "L", "LA", "P", "RGB", "RGBA")),
        ("a.jpg", "RGB", {}),
        ("a.JPEG", "RGB", {"progressive": True, "subsampling": 0}),
        ("a.jpg", "L", {}),
        ("a.jpg", "CMYK", {}),
        ("a.jpg", "RGB", {"format": "PNG"}),
    ],
)
def test_every_kind_of_file_gives_pillows_pixels(name, mode, options, tmp_path):
    file = picture(tmp_path / name, mode, **options)
    ((x,),) = (one.values() for one in fed(passing_on(tmp_path, "uint8[n,h,w,4] x"), "--load-inputs", file))
    np.testing.assert_allclose(x[0], np.asarray(Image.open(file).convert("RGBA"), int), atol=1 if mode == "CMYK" else 0)


def test_16_bits_are_kept(tmp_path):
    samples = np.uint16([[0, 1, 300], [4095, 40000, 65535]])
    Image.fromarray(samples).save(tmp_path / "a.png")
    (one,) = fed(passing_on(tmp_path, "uint16[n,1,h,w] x"), "--load-inputs", tmp_path / "a.png", "--image-scale", 257)
    np.testing.assert_array_equal(one["x"][0, 0], samples)


@pytest.mark.parametrize("size", [(5, 7), (30, 41), (13, 2), (1, 1)])
def test_resizing_and_normalising(size, tmp_path):
    flags = ["--image-scale", "1/255", "--image-mean", "0.1,0.2,-0.3", "--image-std", 0.5, 2, 4, "--image-channels=bgr"]
    model = passing_on(tmp_path, f"float[n,3,{size[0]},{size[1]}] x")
    (one,) = fed(model, "--load-inputs", picture(tmp_path / "a.png"), "--image-layout", "nchw", *flags)
    planes = [Image.fromarray(PIXELS[..., c].astype("f")).resize(size[::-1], Image.BILINEAR) for c in (2, 1, 0)]
    wanted = (np.stack(planes, -1) / 255 - [0.1, 0.2, -0.3]) / [0.5, 2, 4]
    np.testing.assert_allclose(one["x"][0], wanted.transpose(2, 0, 1), atol=1e-6)


RGB = PIXELS[..., :3]
GREY = RGB @ [0.299, 0.587, 0.114]


@pytest.mark.parametrize(
    ("declared", "flags", "wanted"),
    [
        ("float[n,13,17,3]", [], RGB[None]),
        ("float16[3,h,w]", [], RGB.transpose(2, 0, 1)),
        ("double[h,w,3]", [], RGB),
        ("float[n,13,17]", [], GREY[None]),
        ("float[1,h,w,1]", [], GREY[None, ..., None]),
        ("int8[1,3,13,17]", ["--image-mean", 128], RGB.transpose(2, 0, 1)[None] - 128.0),
        ("float[n,a,b,c]", ["--image-layout", "nhwc"], RGB[None]),
        ("float[n,a,b,c]", ["--input-shapes", "x:[2,13,17,3]"], np.stack([RGB, RGB])),
    ],
)
def test_the_input_decides_the_layout_and_type(declared, flags, wanted, tmp_path):
    model = passing_on(tmp_path, f"{declared} x")
    (one,) = fed(model, "--load-inputs", picture(tmp_path / "a.png"), "--image-scale", 1, *flags)
    assert one["x"].shape == wanted.shape
    np.testing.assert_allclose(one["x"], wanted, rtol=1e-6)


def test_a_data_set_of_classes_fills_fixed_batches(tmp_path):
    for value, name in enumerate(["cat/2.png", "cat/10.PNG", "dog/1.png"]):
        picture(tmp_path / "images" / name, pixels=np.full((5, 6 + value, 3), value, np.uint8))
    (tmp_path / "images/labels.json").write_text('{"cat": 0}')
    (tmp_path / "images/cat/._2.png").write_text("a Mac's metadata")
    sets = fed(passing_on(tmp_path, "uint8[2,8,8,3] x"), "--load-inputs", tmp_path / "images")
    assert [one["x"].mean((1, 2, 3)).tolist() for one in sets] == [[0, 1], [2, 0]]


def test_images_go_with_arrays_for_other_inputs(tmp_path):
    for i in (1, 2):
        picture(tmp_path / f"data/image_{i}.png", pixels=np.full((5, 5, 3), i, np.uint8))
        np.save(tmp_path / f"data/size_{i}.npy", np.int64([[i, i]]))
    sets = fed(passing_on(tmp_path, "int64[1,2] size", "uint8[1,3,5,5] image"), "--load-inputs", tmp_path / "data")
    assert [(one["size"].max(), one["image"].max()) for one in sets] == [(1, 1), (2, 2)]


def test_calibrating_and_comparing_through_the_python_api(tmp_path, monkeypatch):
    monkeypatch.setenv("NETGRAFT", str(EXECUTABLE))
    picture(tmp_path / "images/a.png", pixels=np.full((9, 9, 3), (255, 0, 51), np.uint8))
    data = {"load_inputs": tmp_path / "images", "image_scale": 1 / 255, "image_mean": [0.5, 0, 0], "image_std": 0.25}
    source, cache = saved(CONV, tmp_path), tmp_path / "cache"
    package.convert(source, tmp_path / "q.onnx", int8=True, calibration_cache=cache, **data)
    assert struct.unpack(">f", bytes.fromhex(cache.read_text().split()[-1]))[0] * 127 == pytest.approx(2, 1e-3)
    comparison = package.compare(source, tmp_path / "q.onnx", **data)
    assert comparison and comparison["outputs"][0]["scale"] == pytest.approx(2 + 3 * 0.8, 0.01)


@pytest.mark.parametrize(
    ("declared", "flags", "message"),
    [
        ("float[1,3,8,8]", [], "--image-scale 1/255"),
        ("int8[1,3,8,8]", [], "which int8 can't hold"),
        ("uint8[1,784]", [], "3 or 4 dimensions"),
        ("uint8[3,8,3]", [], "--image-layout"),
        ("uint8[1,8,8,7]", ["--image-layout", "nhwc"], "has 7 channels"),
        ("float[1,1,8,8]", ["--image-scale", 1, "--image-mean", "1,2,3"], "each of its 1 channels"),
    ],
)
def test_nothing_is_guessed(declared, flags, message, tmp_path):
    assert message in refusal(
        passing_on(tmp_path, f"{declared} x"), "--load-inputs", picture(tmp_path / "a.png"), *flags
    )


def test_flags_that_would_do_nothing_are_refused(tmp_path):
    model = saved(CONV, tmp_path)
    np.save(tmp_path / "x.npy", np.ones((1, 3, 6, 6), "f"))
    assert "--image flags" in refusal(model, "--image-scale", 1)
    assert "--image flags" in refusal(model, "--image-scale", 1, "--load-inputs", tmp_path / "x.npy")
    for flag in ("--image-scale=1/0", "--image-scale=0", "--image-std=1,0,1", "--image-mean=a"):
        refusal(model, flag, status=2)


@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
def test_a_file_that_is_cut_short_is_refused(name, tmp_path):
    model, content = passing_on(tmp_path, "uint8[1,8,8,3] x"), picture(tmp_path / name).read_bytes()
    for length in (0, 3, 20, len(content) // 2, len(content) - 40):
        (tmp_path / name).write_bytes(content[:length])
        assert name in refusal(model, "--load-inputs", tmp_path / name)


@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
def test_a_huge_image_is_refused(name, tmp_path):
    content = bytearray(picture(tmp_path / name).read_bytes())
    if name == "a.png":
        content[16:24] = struct.pack(">II", 60000, 60000)
        content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    else:
        struct.pack_into(">HH", content, content.index(b"\xff\xc0") + 5, 60000, 60000)
    (tmp_path / name).write_bytes(content)
    flags = ["--int8", "--load-inputs", tmp_path / name, "--image-scale", "1"]
    assert "60000 by 60000 pixels" in modest_refusal(saved(CONV, tmp_path), tmp_path / "q.onnx", *flags)
