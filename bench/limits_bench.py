"""How long the refusals of files past a limit take. The tests that are marked `limit` make the files."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from timing import NETGRAFT, ROOT, Timing, environment, print_table

MOST_SECONDS, MOST_MEGABYTES = 2, 500
# By environment.
TESTS = {
    "onnx": "tests/onnx/test_limits.py",
    "tensorflow": "tests/tensorflow/test_limits.py",
    "torch": "tests/pytorch/test_files.py",
}
STAND_IN = '#!/bin/sh\nexec "$GNU_TIME" -q -a -o "$TIMINGS" -f "%e %M ${PYTEST_CURRENT_TEST#*::}" "$PROGRAM" "$@"\n'


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        stand_in, log = Path(folder, "netgraft"), Path(folder, "timings")
        stand_in.write_text(STAND_IN)
        stand_in.chmod(0o755)
        paths = {"NETGRAFT": stand_in, "PROGRAM": NETGRAFT, "TIMINGS": log}
        variables = os.environ | paths | {"GNU_TIME": environment("measure") / "bin/time"}
        for name, file in TESTS.items():
            command = [str(environment(name) / "bin/python"), "-m", "pytest", "-m", "limit", file]
            subprocess.run(command, env=variables, cwd=ROOT, check=True, stdout=sys.stderr)
        rows = [line.split(" ", 2) for line in log.read_text().splitlines() if line[:1].isdigit()]
    timings = [(test[:90], Timing(float(seconds), int(peak) * 1024 / 1e6)) for seconds, peak, test in rows]
    print_table(["Test", "Refusal"], sorted(timings, key=lambda row: -row[1].seconds)[:8])
    worst = Timing(max(t.seconds for _, t in timings), max(t.peak_megabytes for _, t in timings))
    print(f"\nThe most among {len(timings)} refusals: {worst}")
    return 0 if worst.seconds < MOST_SECONDS and worst.peak_megabytes < MOST_MEGABYTES else 1


if __name__ == "__main__":
    sys.exit(main())
