"""Writes the pages of operators and flags, the chart and Python's option types: generate_docs.py [ROOT]."""

import math
import re
import subprocess
import sys
import textwrap
from html import escape
from pathlib import Path

from generate_options import commands_of, flags_page, python_types

ROOT = Path(__file__).resolve().parent.parent
EXECUTABLE = ROOT / "build/bin/netgraft"
LISTS = {
    "[TensorFlow](tensorflow.md)": "--from tensorflow",
    "[Keras](keras.md)": "--from keras",
    "[PyTorch](torch.md)": "--from torch",
    "[Paddle](paddle.md)": "--from paddle",
    "[Caffe](caffe.md)": "--from caffe",
    "[TFLite](tflite.md)": "--from tflite",
    "[Hugging Face](huggingface.md) architectures": "--from huggingface",
    "ONNX, [written as TFLite](to-tflite.md)": "--to tflite",
    "ONNX, [written as Paddle](to-paddle.md)": "--to paddle",
}
SERIES = {"cp": "#8b949e", "netgraft": "#1f77d0", "The peer": "#d9730d"}


def operators_page() -> str:
    command = [str(EXECUTABLE), "ops"]
    lists = {flags: subprocess.check_output([*command, *flags.split()], text=True).split() for flags in LISTS.values()}
    lines = [
        "# Operators",
        "",
        "`make docs` generates this page.",
        "",
        "| Operators of | Count | Command |",
        "|---|---|---|",
    ]
    lines += [f"| {title} | {len(lists[flags])} | `netgraft ops {flags}` |" for title, flags in LISTS.items()]
    for title, flags in LISTS.items():
        names = ", ".join(f"`{name}`" for name in lists[flags])
        lines += ["", f"## {title}", "", textwrap.fill(names, 120, break_on_hyphens=False)]
    return "\n".join(lines) + "\n"


def timed_routes() -> dict[str, dict[str, float]]:
    rows = re.findall(
        r"^\| (.+?) \| ([\d.]+) s,.*?\| .+?: ([\d.]+) s,.*?\| \d+ \| ([\d.]+) s \|",
        (ROOT / "docs/performance.md").read_text(),
        re.M,
    )
    return {
        name.replace("`", ""): dict(zip(SERIES, map(float, (copy, ours, peer)), strict=True))
        for name, ours, peer, copy in rows
    }


def chart() -> str:
    """A row of dots for each route, on a logarithmic axis."""
    routes = timed_routes()
    bottom = 44 + 24 * len(routes)

    def x_of(seconds: float) -> int:
        return round(250 + 120 * (math.log10(seconds) + 2))

    parts = [f'<rect width="760" height="{bottom + 28}" fill="white"/>']
    for index, (name, colour) in enumerate(SERIES.items()):
        x = 256 + 110 * index
        parts.append(f'<circle cx="{x}" cy="18" r="5" fill="{colour}"/><text x="{x + 10}" y="22">{name}</text>')
    for seconds in (0.01, 0.1, 1, 10, 100):
        parts.append(f'<path d="M{x_of(seconds)} 36V{bottom}" stroke="#ddd"/>')
        parts.append(f'<text x="{x_of(seconds)}" y="{bottom + 18}" text-anchor="middle">{seconds} s</text>')
    for index, (route, times) in enumerate(routes.items()):
        y = 52 + 24 * index
        parts.append(f'<text x="236" y="{y + 4}" text-anchor="end">{escape(route)}</text>')
        parts.append(f'<path d="M{x_of(min(times.values()))} {y}H{x_of(max(times.values()))}" stroke="#bbb"/>')
        parts += [f'<circle cx="{x_of(times[name])}" cy="{y}" r="5" fill="{SERIES[name]}"/>' for name in SERIES]
    head = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 760 {bottom + 28}" style="font: 13px sans-serif">'
    return "\n".join([head, *parts, "</svg>\n"])


if __name__ == "__main__":
    root = Path(sys.argv[1]) if len(sys.argv) > 1 else ROOT
    commands = commands_of(EXECUTABLE)
    generated = {
        "docs/operators.md": operators_page(),
        "docs/flags.md": flags_page(commands),
        "docs/performance.svg": chart(),
        "python/netgraft/_options.py": python_types(commands),
    }
    for name, text in generated.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
