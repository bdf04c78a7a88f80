"""TFLite to ONNX: netgraft beside tf2onnx and cp."""

import sys
import tempfile
from pathlib import Path

import tflite_models
from routes import HEADER, beside_peer, image
from timing import MODELS, print_table


def compare(precision: str, result: Path) -> list[object]:
    source, flags = MODELS / f"mobilenet_v2.{precision}.tflite", ["--opset", "18"]
    command: list[str | Path] = [sys.executable, "-m", "tf2onnx.convert", "--tflite", source, "--output", result]
    title = f"TFLite, MobileNetV2 in {precision}"
    return beside_peer(title, source, flags, "tf2onnx", [*command, *flags], result, image(1, 224, 224, 3))


if __name__ == "__main__":
    tflite_models.save()
    with tempfile.TemporaryDirectory() as folder:
        print_table(HEADER, [compare(precision, Path(folder, "peer.onnx")) for precision in ("float32", "int8")])
