"""Fuzzes each parser, starting from the models that the tests make. What it finds goes to build/fuzz/TARGET/faults."""

import argparse
import base64
import io
import json
import os
import random
import re
import subprocess
import sys
import zipfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
WORK = ROOT / "build/fuzz"
# The files of a model that each target mutates.
TARGETS = {
    "bundle": r"variables\.index$",
    "pickle": r"/(data|constants)\.pkl$",
    "torchscript": r"/code/.*\.py$",
    "pt2": r"/.*\.json$",
    "prototxt": r"\.prototxt$",
    "paddle-parameters": r"\.pdiparams$",
    "paddle-program": r"^model\.(pdmodel|json)$",
    "protobuf": r"\.(onnx|pb|caffemodel)$",
    "keras": r"^config\.json$",
    "safetensors": r"\.safetensors$",
    "huggingface": r"^folder/config\.json$",
    "tflite": r"\.tflite$",
    "tfjs": r"^tfjs/model\.json$",
    "lambda": r"^bytecode$",
}
COMPANIONS = {".onnx": "", ".pb": "", ".prototxt": ".caffemodel", ".pdmodel": ".pdiparams", ".json": ".pdiparams"}
LARGEST_SEED, MOST_SEEDS = 40_000, 150

Files = dict[str, bytes]


def model_at(path: Path) -> Files:
    """Empty unless it is a small model's main file."""
    if path.suffix in (".pt", ".pt2", ".keras") and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            kept = [entry for entry in archive.infolist() if not entry.filename.endswith(".debug_pkl")]
            is_small = sum(entry.file_size for entry in kept) < LARGEST_SEED
            return {entry.filename: archive.read(entry) for entry in kept if is_small}
    if path.name == "model.safetensors" and path.with_name("config.json").exists():
        return {f"folder/{file.name}": file.read_bytes() for file in (path, path.with_name("config.json"))}
    if path.suffix == ".tflite":
        return {"model.tflite": path.read_bytes()}
    if path.name == "model.json" and b"weightsManifest" in path.read_bytes():
        return {f"tfjs/{file.name}": file.read_bytes() for file in [path, *path.parent.glob("*.bin")]}
    if path.name == "saved_model.pb":
        return {
            str(file.relative_to(path.parent)): file.read_bytes() for file in [path, *path.parent.glob("variables/*")]
        }
    if path.suffix not in COMPANIONS or (path.suffix == ".json" and b"base_code" not in path.read_bytes()):
        return {}
    files = {path, path.with_suffix(COMPANIONS[path.suffix] or path.suffix)}
    return {f"model{file.suffix}": file.read_bytes() for file in files if file.exists()}


def models_of_tests() -> Iterator[Files]:
    for path in sorted((WORK / "tests").rglob("*")):
        try:
            files = model_at(path) if path.is_file() and path.stat().st_size < LARGEST_SEED else {}
        except (zipfile.BadZipFile, OSError):
            continue  # Some tests damage their models.
        if files and sum(map(len, files.values())) < LARGEST_SEED:
            yield files


def lambda_models(models: list[Files]) -> Iterator[Files]:
    """One Lambda layer, with each bytecode that the tests have stored."""
    first = {"class_name": "InputLayer", "config": {"name": "x", "batch_input_shape": [None, 3, 4]}}
    layer = {"class_name": "Lambda", "config": {"name": "f", "function": ["BYTECODE", None, None]}}
    config = json.dumps({"class_name": "Sequential", "config": {"layers": [first, layer]}}).encode()
    no_weights = min(
        (files["model.weights.h5"] for files in models if "model.weights.h5" in files), key=len, default=b""
    )
    for codes in json.loads((ROOT / "tests/tensorflow/stored/bytecode.json").read_text()).values():
        for code in codes.values():
            yield {"config.json": config, "model.weights.h5": no_weights, "bytecode": base64.b64decode(code)}


def packed(files: Files) -> bytes:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, data in files.items():
            # Frameworks record where their sources were, and an input may end up among the tests.
            for folder in map(os.fsencode, (ROOT, Path.home())):
                data = data.replace(folder, b"_" * len(folder))
            archive.writestr(zipfile.ZipInfo(name), data)
    return content.getvalue()


def write_seeds(target: str, models: list[Files]) -> None:
    fitting = [files for files in models if any(re.search(TARGETS[target], name) for name in files)]
    # Every format gets its share, however many tests it has.
    formats = {min(Path(name).suffix for name in files) for files in fitting}
    (WORK / target / "corpus").mkdir(parents=True)
    for suffix in formats:
        group = [files for files in fitting if min(Path(name).suffix for name in files) == suffix]
        # Of a sample, the smaller half: they run many times as fast.
        share = MOST_SEEDS // len(formats)
        sample = random.Random(0).sample(group, min(len(group), 2 * share))
        for index, files in enumerate(sorted(sample, key=lambda files: sum(map(len, files.values())))[:share]):
            (WORK / target / f"corpus/seed{index}{suffix}.zip").write_bytes(packed(files))


def fuzz(target: str, seconds: int) -> int:
    """Returns the number of faults."""
    faults, log = WORK / target / "faults", WORK / target / "log.txt"
    faults.mkdir(exist_ok=True)
    flags = ["-fork=1", "-ignore_crashes=1", "-ignore_timeouts=1", "-ignore_ooms=1", "-cross_over=0", "-mutate_depth=2"]
    flags += [f"-max_total_time={seconds}", f"-max_len={2 * LARGEST_SEED}", "-len_control=0", "-timeout=15"]
    flags += ["-report_slow_units=15", "-malloc_limit_mb=500", "-entropic_scale_per_exec_time=1"]
    flags += [f"-artifact_prefix={faults}/"]
    variables = {"FUZZED_FILES": TARGETS[target], "FAULTS": str(faults), "TMPDIR": "/dev/shm"}
    variables["ASAN_OPTIONS"] = "detect_leaks=0:detect_container_overflow=0:malloc_context_size=0:symbolize=0"
    variables["ASAN_OPTIONS"] += ":detect_stack_use_after_return=0"
    with log.open("w") as file:
        command = [str(ROOT / "build/sanitized/bin/fuzzer"), *flags, str(WORK / target / "corpus")]
        subprocess.run(command, env=os.environ | variables, stdout=file, stderr=file)
    runs, edges = re.findall(r"^#(\d+): cov: (\d+)", log.read_text(errors="replace"), re.MULTILINE)[-1]
    count = len(list(faults.iterdir()))
    print(f"{target}: {runs} inputs, {edges} edges, {count} faults", flush=True)
    return count


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=600, help="for each target")
    parser.add_argument("targets", nargs="*", help=", ".join(TARGETS))
    options = parser.parse_args()
    targets = options.targets or list(TARGETS)
    unseeded = [target for target in targets if not (WORK / target / "corpus").exists()]
    models = list(models_of_tests()) if unseeded else []
    models += list(lambda_models(models))
    for target in unseeded:
        write_seeds(target, models)
    with ThreadPoolExecutor(int(os.environ.get("JOBS", os.cpu_count() or 1))) as pool:
        return 1 if sum(pool.map(lambda target: fuzz(target, options.seconds), targets)) else 0


if __name__ == "__main__":
    sys.exit(main())
