"""Builds Caffe nets, and computes what they should give: in Caffe 1.0, in OpenCV, or by a fork's definition."""

import atexit
import functools
import os
import re
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import cv2
import numpy as np

from harness.caffemodel import caffemodel
from harness.cases import check_conversion
from harness.program import assert_same, environment, refusal

# The messages whose names don't follow from their layer's type.
BLOCKS = {
    "ArgMax": "argmax",
    "BN": "bn",
    "ConvolutionDepthwise": "convolution",
    "Deconvolution": "convolution",
    "DepthwiseConvolution": "convolution",
    "Im2col": "convolution",
    "LSTM": "recurrent",
    "Normalize": "norm",
    "PReLU": "prelu",
    "PSROIPooling": "psroi_pooling",
    "RNN": "recurrent",
    "ROIPooling": "roi_pooling",
    "ReLU": "relu",
    "ReLU6": "relu6",
}


@functools.cache
def caffe_python():
    """The executable, and the environment variables that it needs."""
    prefix = environment("caffe-reference")
    # conda-forge's Caffe asks for OpenCV 4.2, which its own dependencies no longer install.
    links = tempfile.TemporaryDirectory()
    for part in ("core", "imgcodecs", "imgproc"):
        Path(links.name, f"libopencv_{part}.so.4.2").symlink_to(prefix / f"lib/libopencv_{part}.so")
    settings = {"LD_LIBRARY_PATH": f"{links.name}:{prefix}/lib", "GLOG_minloglevel": "2", "OMP_NUM_THREADS": "1"}
    atexit.register(links.cleanup)
    return prefix / "bin/python", settings


@functools.cache
def _caffe_process():
    python, settings = caffe_python()
    # -I keeps this folder's modules out of Caffe's imports.
    command = [python, "-I", "-B", Path(__file__).with_name("caffe_reference.py")]
    process = subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=os.environ | settings
    )
    atexit.register(process.communicate)
    return process


def run_caffe(folder, inputs):
    """The outputs of the folder's net, in Caffe's order. If it has no weights yet, Caffe saves random ones."""
    np.savez(folder / "inputs.npz", **inputs)
    process = _caffe_process()
    print(folder, file=process.stdin, flush=True)
    assert int(process.stdout.readline()) == 0, (folder / "caffe.log").read_text()
    with np.load(folder / "outputs.npz") as outputs:
        return list(outputs.values())


def run_opencv(folder, inputs):
    """The tops of the net's last layer."""
    weights = folder / "net.caffemodel"
    net = cv2.dnn.readNetFromCaffe(str(folder / "net.prototxt"), str(weights) if weights.exists() else "")
    for name, value in inputs.items():
        net.setInput(value, name)
    return list(net.forwardAndRetrieve([net.getLayerNames()[-1]])[0])


def layer_text(kind, parameters="", bottoms="x", tops="y", name=None, more=""):
    """`bottoms` and `tops` are names between spaces. The layer is named after its first top."""
    block = BLOCKS.get(kind, re.sub("(?<=[a-z])(?=[A-Z])", "_", kind).lower())
    parts = [f'name: "{name or tops.split()[0]}" type: "{kind}"']
    parts += [f'{role}: "{blob}"' for role, blobs in (("bottom", bottoms), ("top", tops)) for blob in blobs.split()]
    parts += [f"{block}_param {{ {parameters} }}"] if parameters else []
    return f"layer {{ {' '.join(parts)} {more} }}\n"


def inputs_text(**shapes):
    dims = {name: " ".join(f"dim: {size}" for size in shape) for name, shape in shapes.items()}
    return "".join(f'input: "{name}" input_shape {{ {text} }}\n' for name, text in dims.items())


def saved_net(folder, text, weights=None):
    """`weights` are a caffemodel's bytes, or lists of arrays by layer. Returns the prototxt."""
    (folder / "net.prototxt").write_bytes(text.encode() if isinstance(text, str) else text)
    if weights:
        (folder / "net.caffemodel").write_bytes(weights if isinstance(weights, bytes) else caffemodel(weights))
    return folder / "net.prototxt"


@dataclass
class Case:
    text: str
    inputs: dict
    weights: dict | bytes = field(default_factory=dict)
    reference: Callable = run_caffe
    oldest: int = 11
    compare: Callable = assert_same
    refused_with: str | None = None
    dynamic_refused_with: str | None = None

    def types(self):
        return re.findall(r'type: "(\w+)"', re.sub(r'"Python".*layer: "', '"Python_', self.text))

    def in_opencv(self):
        return replace(self, reference=run_opencv)

    def run_as(self, kind):
        """For a fork's layer that is only a faster kernel for one of Caffe's."""
        return self.same_as(replace(self, text=self.text.replace(self.types()[-1], kind), reference=run_caffe))

    def same_as(self, twin):
        """For a fork's layer that other layers add up to. `twin` is a case of those, which is given these inputs."""

        def reference(folder, inputs):
            (folder / "twin").mkdir()
            inputs = {name: value for name, value in inputs.items() if f'bottom: "{name}"' in twin.text}
            shapes = {name: value.shape for name, value in inputs.items()}
            saved_net(folder / "twin", inputs_text(**shapes) + twin.text, twin.weights)
            return twin.reference(folder / "twin", inputs)

        return replace(self, reference=reference)

    def defined_by(self, function):
        """For what neither Caffe 1.0 nor OpenCV runs. `function` takes the inputs and follows the fork's source."""

        def reference(_, inputs):
            results = function(*inputs.values())
            return [np.asarray(y, np.float32) for y in (results if isinstance(results, tuple) else [results])]

        return replace(self, reference=reference)

    def since(self, opset):
        """For a case that no opset up to 11 can express and run."""
        return replace(self, oldest=opset)

    def refused(self, message):
        return replace(self, refused_with=message)

    def refused_if_dynamic(self, message):
        return replace(self, dynamic_refused_with=message)

    def free_sizes(self):
        def sizes(name, x):
            return ",".join(str(size or f"{name}_{axis}") for axis, size in enumerate(x.shape(dynamic=True)))

        free = {name: x for name, x in self.inputs.items() if None in x.shape(dynamic=True)}
        specs = [f"{name}:[{sizes(name, x)}]" for name, x in free.items()]
        # Even the sizes that weights fix are freed, so that translators know as little as they can.
        return ["--input-shapes", *specs, "--keep-constants"] if free else []

    def check(self, folder):
        """Converts it with the sizes that it declares, and with all of them free."""
        values = {name: x.value for name, x in self.inputs.items()}
        shapes = {name: value.shape for name, value in values.items()}
        declarations = "" if re.search('input:|"Input"|"MemoryData"', self.text) else inputs_text(**shapes)
        source = saved_net(folder, declarations + self.text, self.weights)
        if self.refused_with:
            assert self.refused_with in refusal(source, folder / "refused.onnx")
            return
        expected = self.reference(folder, values)
        check_conversion(source, folder, values, expected, since=self.oldest, compare=self.compare)
        flags = self.free_sizes()
        if self.dynamic_refused_with:
            assert self.dynamic_refused_with in refusal(source, folder / "refused.onnx", *flags)
        elif flags:
            check_conversion(source, folder, values, expected, since=self.oldest, flags=flags, compare=self.compare)


def net(*layers, weights=None, **inputs):
    """Any text. The inputs are declared in front of it, unless it declares some itself."""
    return Case("".join(layers), inputs, weights or {})


def layer(kind, parameters, *bottoms, tops=1, blobs=(), more=""):
    """One layer. Without `blobs`, Caffe makes up the weights."""
    inputs = {f"x{i}": x for i, x in enumerate(bottoms)}
    text = layer_text(kind, parameters, " ".join(inputs), " ".join(f"y{i}" for i in range(tops)), more=more)
    return net(text, weights={"y0": blobs} if blobs else None, **inputs)
