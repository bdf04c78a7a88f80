"""A small model in every format, with all else that the manual's commands read."""

import re
import shutil
import struct
import subprocess
import zlib
from pathlib import Path

import numpy as np

from harness.caffemodel import caffemodel
from harness.onnx_text import saved, with_weights
from harness.program import ROOT, environment, netgraft

SOURCES = [
    *("model.onnx", "saved_model", "frozen.pb", "checkpoints", "model.keras", "model.h5", "model.pt2", "traced.pt"),
    *(
        "inference.pdmodel",
        "export/inference.json",
        "net.prototxt",
        "model.tflite",
        "web_model",
        "SmolLM2-135M-Instruct",
    ),
]
NETWORK = """g (float[N,3,H,W] x) => (float[N,4] y) {
    a = Conv<strides = [4,4]>(x, w) b = Relu(a) features = Dropout(b)
    pooled = GlobalAveragePool(features) logits = Flatten(pooled) [final_softmax] y = Softmax(logits) }"""
NET = """
layer { name: "data" type: "Input" top: "data" input_param { shape { dim: [1, 3, 8, 8] } } }
layer { name: "conv" type: "Convolution" bottom: "data" top: "conv" convolution_param { num_output: 4 kernel_size: 3 } }
"""


def save_png(path, pixels):
    def chunk(content):
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    header = b"IHDR" + struct.pack(">IIBBBBB", pixels.shape[1], pixels.shape[0], 8, 2, 0, 0, 0)
    rows = b"IDAT" + zlib.compress(b"".join(b"\0" + row.tobytes() for row in pixels))
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(rows) + chunk(b"IEND"))


def save_onnx(folder):
    model = with_weights(NETWORK, w=(4, 3, 3, 3))
    for name in ("model.onnx", "before.onnx", "after.onnx"):
        saved(model, folder, name)
    dense = "g (float[N,S,64] x) => (float[N,S,64] y) { h = MatMul(x, w) r = Relu(h) y = MatMul(r, v) }"
    saved(with_weights(dense, w=(64, 64), v=(64, 64)), folder, "transformer.onnx")
    netgraft("convert", folder / "model.onnx", "-o", folder / "backbone.onnx", "--outputs", "features")
    saved("g (float[N,4,A,B] x) => (float[N,4,1,1] y) { y = GlobalMaxPool(x) }", folder, "head.onnx")
    netgraft(
        "run",
        folder / "model.onnx",
        "--input-shapes",
        "x:[1,3,8,8]",
        "--save-inputs",
        folder / "inputs.json",
        "--save-outputs",
        folder / "outputs.json",
    )


def save_paddle(folder):
    netgraft(
        "convert", folder / "model.onnx", "--to", "paddle", "-o", folder / "written", "--input-shapes", "x:[N,3,32,32]"
    )
    for place, program in {
        ".": ".pdmodel",
        "export": ".json",
        "det": ".pdmodel",
        "ch_PP-OCRv4_rec_infer": ".pdmodel",
    }.items():
        (folder / place).mkdir(exist_ok=True)
        for suffix in (program, ".pdiparams"):
            shutil.copy(folder / f"written/inference_model/model{suffix}", folder / place / f"inference{suffix}")


def save_models(folder):
    savers = [
        subprocess.Popen(
            [environment(name) / "bin/python", "-P", Path(__file__).parent / f"save_{name}.py"], cwd=folder
        )
        for name in ("tensorflow", "torch")
    ]
    save_onnx(folder)
    save_paddle(folder)
    for name in ("deploy", "net", "fcn"):
        (folder / f"{name}.prototxt").write_text(NET)
        (folder / f"{name}.caffemodel").write_bytes(caffemodel({"conv": [np.ones((4, 3, 3, 3), "f"), np.ones(4, "f")]}))
    (folder / "images").mkdir()
    save_png(folder / "images/0.png", np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8))
    (folder / "keep.txt").write_text("w\n")
    (folder / "logsumexp.txt").write_text(
        re.search(r"```onnx\n(.*?)```", (ROOT / "docs/operator-libraries.md").read_text(), re.S)[1]
    )
    (folder / "examples").symlink_to(ROOT / "examples")
    (folder / "venv").symlink_to(environment("tensorflow"))
    assert [saver.wait() for saver in savers] == [0, 0]
    return folder
