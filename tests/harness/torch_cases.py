"""Saves PyTorch code in each of its forms, converts it, and compares with what PyTorch computes."""

import copy
import re
import zipfile

import onnx
import torch
from torch.utils import _pytree as pytree

from harness.program import assert_same, netgraft, run

FORMS = ("traced", "scripted", "exported")
# The operators of the programs that have matched in the current test. conftest.py collects them.
matched_operators = set()


class Refused(Exception):
    pass


class Function(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def as_arrays(result):
    """Flattens a result as netgraft does. Python's floats are float64."""
    leaves = [leaf for leaf in pytree.tree_leaves(result) if leaf is not None]
    tensors = [torch.as_tensor(leaf, dtype=torch.float64 if isinstance(leaf, float) else None) for leaf in leaves]
    return [tensor.detach().resolve_neg().clone().numpy() for tensor in tensors]


def _script_operators(graph):
    return set(re.findall(r"(?:= |^\s+)(\w+::\w+)[\[(]", str(graph), re.MULTILINE))


def _exported_operators(program):
    graphs = [module.graph for module in program.graph_module.modules() if hasattr(module, "graph")]
    targets = [node.target for graph in graphs for node in graph.nodes if node.op == "call_function"]
    return {
        f"{target.namespace}::{target.__name__.split('.')[0]}" for target in targets if hasattr(target, "namespace")
    }


def save(module, inputs, form, path, **options):
    """Returns the operators of the saved program. `form` is one of FORMS, or "frozen" or "decomposed"."""
    inputs = copy.deepcopy(tuple(inputs))
    if form in ("exported", "decomposed"):
        program = torch.export.export(module, inputs, **options)
        if form == "decomposed":
            program = program.run_decompositions()
        with open(path, "wb") as file:
            torch.export.save(program, file)
        return _exported_operators(program)
    if form == "traced":
        program = torch.jit.trace(module, inputs, check_trace=False, strict=False)
    else:
        program = torch.jit.script(module)
    if form == "frozen":
        program = torch.jit.freeze(program)
    program.save(str(path))
    return _script_operators(program.inlined_graph)


def rewritten(source, change, compression=zipfile.ZIP_STORED):
    """`change` takes and returns a dict of entries, named without the root folder."""
    with zipfile.ZipFile(source) as archive:
        entries = change({name.split("/", 1)[1]: archive.read(name) for name in archive.namelist()})
    root = "" if "serialized_exported_program.json" in entries else "any name/"
    with zipfile.ZipFile(source, "w", compression) as archive:
        for name, content in entries.items():
            archive.writestr(root + name, content)
    return source


def shape_flags(arrays, free=lambda index, axis: False):
    """--input-shapes by position. `free` chooses the axes that get names."""
    specs = []
    for index, array in enumerate(arrays):
        sizes = [f"n{index}_{axis}" if free(index, axis) else str(size) for axis, size in enumerate(array.shape)]
        specs.append(f"[{','.join(sizes)}]:{array.dtype}")
    return ["--input-shapes", *specs] if specs else []


def converted(source, *flags):
    """Returns the path of the result, once ONNX's checker has passed it."""
    target = source.with_name("converted.onnx")
    done = netgraft("convert", source, "-o", target, *flags, status=None)
    if done.returncode == 1:
        raise Refused(done.stderr)
    assert done.returncode == 0, done.stderr
    onnx.checker.check_model(str(target), full_check=True)
    return target


def check(module, inputs, form, folder, *, free=None, others=(), flags=(), compare=assert_same, **options):
    """Compares on `inputs`, and on each of `others`, for which `free` names axes. Returns the ONNX model."""
    if isinstance(module, torch.nn.Module):
        module.eval()
    elif form != "scripted":
        module = Function(module).eval()
    source = folder / "model.pt"
    operators = save(copy.deepcopy(module), inputs, form, source, **options)
    if free is not None and form in ("traced", "scripted", "frozen"):
        flags = [*shape_flags(as_arrays(inputs), free), *flags]
    elif form in ("scripted", "frozen"):
        flags = [*shape_flags(as_arrays(inputs)), *flags]
    target = converted(source, *flags)
    for example in (inputs, *others):
        with torch.no_grad():
            expected = as_arrays(copy.deepcopy(module)(*copy.deepcopy(example)))
        compare(run(target, as_arrays(example)), expected)
    matched_operators.update(operators)
    return onnx.load(str(target))


def operators_in_code(path):
    """Those outside aten in all of an archive's methods, among them the ones that pack weights when it is loaded."""
    with zipfile.ZipFile(path) as archive:
        code = b"".join(archive.read(name) for name in archive.namelist() if name.endswith(".py")).decode()
    return {f"{space}::{name}" for space, name in re.findall(r"ops\.(quantized|prepacked)\.(\w+)", code)}
