"""Time against the number of nodes, functions and Ifs. Ten times as many may take 12 times as long."""

import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import onnx
import onnx.parser

from timing import MODELS, NETGRAFT, Timing, measure, print_table

# A block's nodes, in which {0} is its number and {1} the next one's.
CHAIN = "a{0} = Sin(x{0}) x{1} = Mul(a{0}, w{0})"
FAN = "a{0} = Mul(x0, w{0}) b{0} = Sin(a{0})"
TRANSFORMER = """
    m{0} = ReduceMean(x{0}, last) c{0} = Sub(x{0}, m{0}) s{0} = Pow(c{0}, two) v{0} = ReduceMean(s{0}, last)
    e{0} = Add(v{0}, tiny) d{0} = Sqrt(e{0}) n{0} = Div(c{0}, d{0}) g{0} = Mul(n{0}, w{0})
    shape{0} = Shape(g{0}) lead{0} = Slice(shape{0}, start, last) split{0} = Concat<axis = 0>(lead{0}, heads)
    q{0} = MatMul(g{0}, matrix) h{0} = Reshape(q{0}, split{0}) t{0} = Transpose<perm = [0,2,1,3]>(h{0})
    k{0} = Transpose<perm = [0,2,3,1]>(h{0}) l{0} = MatMul(t{0}, k{0}) z{0} = Div(l{0}, two) p{0} = Softmax(z{0})
    o{0} = MatMul(p{0}, t{0}) u{0} = Transpose<perm = [0,2,1,3]>(o{0}) j{0} = Reshape(u{0}, shape{0})
    f{0} = MatMul(j{0}, matrix) b{0} = Add(f{0}, w{0}) r{0} = Relu(b{0}) x{1} = Add(x{0}, r{0})"""
BRANCHES = """
    s{0} = ReduceSum<keepdims = 0>(x{0}) c{0} = Greater(s{0}, two)
    x{1} = If(c{0}) <then_branch = yes () => (float[N,T,4] a{0}) {{ a{0} = Mul(x{0}, w{0}) }},
                     else_branch = no () => (float[N,T,4] b{0}) {{ b{0} = Sin(x{0}) }}>"""
FUNCTION = '<domain: "local", opset_import: ["" : 18]> F{0} (a) => (b) {{ t = Tanh(a) b = Mul(a, t) }}'
SHARED = """int64[1] last = {-1}, int64[1] start = {0}, int64[2] heads = {2, 2}, float two = {2},
    float tiny = {0.00001}, float[4,4] matrix = {1, 2, 3, 4, 5, 6, 7, 8, 9, 1, 2, 3, 4, 5, 6, 7}"""


def repeated(block: str, count: int, ending: str) -> onnx.ModelProto:
    weights = "".join(f", float[4] w{i} = {{{i}, 1, 2, 3}}" for i in range(count))
    body = "\n".join(block.format(i, i + 1) for i in range(count))
    return onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["" : 18]>
        g (float[N,T,4] x0) => (float[N,T,4] y) <{SHARED}{weights}> {{ {body} y = {ending} }}""")


def with_functions(count: int) -> onnx.ModelProto:
    calls = "\n".join(f"x{i + 1} = local.F{i}(x{i})" for i in range(count))
    functions = "\n".join(FUNCTION.format(i) for i in range(count))
    return onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["" : 18, "local" : 1]>
        g (float[N,T,4] x0) => (float[N,T,4] y) {{ {calls} y = Neg(x{count}) }} {functions}""")


def with_ifs(count: int) -> onnx.ModelProto:
    return repeated(BRANCHES, count, f"Neg(x{count})")


@dataclass(frozen=True)
class Case:
    make: Callable[[int], onnx.ModelProto]
    size: int = 20_000
    unit: str = "nodes"
    target: str = "onnx"


CASES = {
    "chain": Case(lambda nodes: repeated(CHAIN, nodes // 2, f"Neg(x{nodes // 2})")),
    "fan-out": Case(lambda nodes: repeated(FAN, nodes // 2, f"Sum({','.join(f'b{i}' for i in range(nodes // 2))})")),
    "transformer": Case(lambda nodes: repeated(TRANSFORMER, nodes // 25, f"Neg(x{nodes // 25})")),
    # ONNX's checker allows 10,000.
    "functions": Case(with_functions, 1000, "functions"),
    "ifs": Case(with_ifs, 2000, "Ifs"),
    "few-ifs-to-paddle": Case(with_ifs, 500, "Ifs", "paddle"),
    "ifs-to-paddle": Case(with_ifs, 2000, "Ifs", "paddle"),
}


def saved(name: str, size: int) -> Path:
    path = MODELS / f"{name}{size}.onnx"
    if not path.exists():
        MODELS.mkdir(parents=True, exist_ok=True)
        onnx.save(CASES[name].make(size), path)
    return path


def compare(name: str, result: Path) -> list[object]:
    case = CASES[name]
    commands: list[list[str | Path]] = [
        [NETGRAFT, "convert", saved(name, size), "--to", case.target, "-o", result]
        for size in (case.size, 10 * case.size)
    ]
    # The sizes take turns, so that a busy spell of the machine hits both.
    rounds = [[measure(command, 1, result) for command in commands] for _ in range(7)]
    small, large = map(Timing.of, zip(*rounds, strict=True))
    return [name, f"{case.size:,} {case.unit}", small, large, f"{large.seconds / small.seconds:.1f}"]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        rows = [compare(name, Path(folder, "result")) for name in sys.argv[1:] or CASES]
    print_table(["Graph", "Size", "Time", "At ten times the size", "Times as long"], rows)
