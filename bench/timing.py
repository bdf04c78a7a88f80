"""Times whole processes, and prints the results as Markdown tables."""

import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
NETGRAFT = Path(os.environ.get("NETGRAFT", ROOT / "build/release/bin/netgraft"))
# Models are made once and kept here.
MODELS = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "netgraft" / "bench"


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak_megabytes: float

    @staticmethod
    def of(runs: Sequence["Timing"]) -> "Timing":
        """The median time and the highest peak."""
        return Timing(statistics.median(run.seconds for run in runs), max(run.peak_megabytes for run in runs))

    @staticmethod
    def best_of(runs: Sequence["Timing"]) -> "Timing":
        """The shortest time and the highest peak."""
        return Timing(min(run.seconds for run in runs), max(run.peak_megabytes for run in runs))

    def __str__(self) -> str:
        return f"{self.seconds:.3f} s, {self.peak_megabytes:.0f} MB"


def environment(name: str) -> Path:
    return Path(subprocess.check_output([ROOT / "scripts/environment", name], text=True).strip())


def exported_from_torch(name: str) -> Path:
    path = MODELS / f"{name}.onnx"
    if not path.exists():
        MODELS.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(".partial")
        python = environment("torch") / "bin/python"
        subprocess.run([python, "-W", "ignore", ROOT / "bench/export_from_torch.py", name, partial], check=True)
        partial.rename(path)
    return path


def measure(command: Sequence[str | Path], runs: int, output: Path) -> Timing:
    """`output` is removed before each run, outside the timing."""
    # A child of this process would inherit its peak, so GNU time stands in between.
    gnu_time = environment("measure") / "bin/time"
    timings = []
    with tempfile.NamedTemporaryFile("r") as report:
        for _ in range(runs):
            subprocess.run(["rm", "-rf", output], check=True)
            os.sync()
            start = time.perf_counter()
            done = subprocess.run([gnu_time, "-f", "%M", "-o", report.name, *command], capture_output=True, text=True)
            seconds = time.perf_counter() - start
            if done.returncode:
                raise RuntimeError(f"{command} failed:\n{done.stderr}")
            timings.append(Timing(seconds, int(Path(report.name).read_text()) * 1024 / 1e6))
    return Timing.of(timings)


def measure_copy(source: Path, output: Path, runs: int = 9) -> Timing:
    """A real copy of a file or a folder, even where the file system could share its blocks."""
    return measure(["cp", "-r", "--reflink=never", source, output], runs, output)


def in_turns(calls: Sequence[Callable[[], object]]) -> str:
    """The times of two calls, and their ratio. They take turns to go first, so noise hits both alike."""

    def timed(call: Callable[[], object]) -> float:
        start = time.perf_counter()
        call()
        return 1000 * (time.perf_counter() - start)

    rounds = [[timed(call) for call in calls[::order]][::order] for order in [1, -1] * 42][4:]
    ours, theirs = (statistics.median(times) for times in zip(*rounds, strict=True))
    return f"{ours:.1f} / {theirs:.1f} ms: {statistics.median(first / second for first, second in rounds):.2f}"


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    print()
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(map(str, row))} |", flush=True)
