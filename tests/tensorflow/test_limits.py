"""Graphs that ask for too much. docs/limits.md states the limits."""

import json

import h5py
import pytest

from harness.program import modest_refusal

pytestmark = pytest.mark.limit
FLOAT = 'attr { key: "T" value { type: DT_FLOAT } }'


def node(name, op, *inputs, attributes=FLOAT, field="node"):
    return f'{field} {{ name: "{name}" op: "{op}" input: {json.dumps(inputs)} {attributes} }}\n'


def placeholder(name, dtype):
    return node(name, "Placeholder", attributes=f'attr {{ key: "dtype" value {{ type: DT_{dtype} }} }}')


def calling(count, calls):
    """Function i calls the next one `calls` times."""
    functions = ""
    for i in range(count + 1):
        names = ["x", *(f"v{j}:y:0" for j in range(calls))]
        body = "".join(
            node(f"v{j}", f"f{i + 1}" if i < count else "Sin", names[j], field="node_def") for j in range(calls)
        )
        ends = 'input_arg { name: "x" type: DT_FLOAT } output_arg { name: "y" type: DT_FLOAT }'
        functions += (
            f'function {{ signature {{ name: "f{i}" {ends} }} {body} ret {{ key: "y" value: "{names[-1]}" }} }}'
        )
    return placeholder("x", "FLOAT") + node("y", "f0", "x") + f"library {{ {functions} }}"


def nested_branches(depth):
    text = placeholder("s0", "FLOAT") + placeholder("p", "BOOL")
    for i in range(depth):
        text += node(f"s{i + 1}", "Switch", f"s{i}", "p")
    for i in reversed(range(depth)):
        text += node(f"m{i}", "Merge", f"m{i + 1}" if i + 1 < depth else f"s{depth}", f"s{i + 1}:1")
    return text


def chained_tables(count):
    types = 'attr { key: "key_dtype" value { type: DT_INT64 } } attr { key: "value_dtype" value { type: DT_INT64 } }'
    text = placeholder("x", "INT64")
    for i in range(count):
        values = f"found{i + 1}" if i + 1 < count else "x"
        text += node(f"t{i}", "HashTableV2", attributes=types)
        text += node(f"fill{i}", "LookupTableImportV2", f"t{i}", "x", values, attributes="")
        text += node(f"found{i}", "LookupTableFindV2", f"t{i}", "x", "x", attributes="")
    return text


def repeated_string():
    tensor = f'dtype: DT_STRING tensor_shape {{ dim {{ size: 1000000 }} }} string_val: "{"a" * 60_000}"'
    constant = node("c", "Const", attributes=f'attr {{ key: "value" value {{ tensor {{ {tensor} }} }} }}')
    return placeholder("x", "STRING") + constant + node("y", "Equal", "x", "c", attributes="")


GRAPHS = {
    "deep calls": (lambda: calling(200, 1), "nest too deeply"),
    "doubling calls": (lambda: calling(40, 2), "more nodes than the limit"),
    "deep branches": (lambda: nested_branches(200), "nest more than"),
    "chained tables": (lambda: chained_tables(10_000), "filled from one another"),
    "a repeated string": (repeated_string, "would decompress to"),
    "many outputs": (lambda: placeholder("x", "FLOAT") + node("y", "Sin", "x:99999999"), "x:99999999"),
}


@pytest.mark.parametrize("name", GRAPHS)
def test_a_graph_past_a_limit(name, tmp_path):
    build, message = GRAPHS[name]
    (tmp_path / "m.pbtxt").write_text(build())
    assert message in modest_refusal(tmp_path / "m.pbtxt", tmp_path / "out.onnx")


def layer(kind, name="layer", calls=(), **config):
    return {"class_name": kind, "name": name, "config": {"name": name, **config}, "inbound_nodes": list(calls)}


INPUT = layer("InputLayer", "x", batch_input_shape=[None, 2, 2], dtype="float32")


def called_repeatedly(depth, times, output=0):
    inner = layer("ReLU")
    for _ in range(depth):
        calls = [[["x", 0, 0, {}]], *([["layer", i, 0, {}]] for i in range(times - 1))]
        ends = {"input_layers": [["x", 0, 0]], "output_layers": [["layer", times - 1, output]]}
        inner = layer("Functional", layers=[INPUT, inner | {"inbound_nodes": calls}], **ends)
    return inner


def nested_directions(depth):
    inner = layer("LSTM", units=2)
    for _ in range(depth):
        inner = layer("Bidirectional", layer=inner, merge_mode="concat")
    return layer("Sequential", layers=[INPUT, layer("Sequential", layers=[inner])])


MODELS = {
    "many calls": (lambda: called_repeatedly(10, 8), "more than 262144 layers"),
    "deep models": (lambda: called_repeatedly(100, 1), "nested too deeply"),
    "many outputs": (lambda: called_repeatedly(1, 1, 10**9), "has no output"),
    "nested directions": (lambda: nested_directions(60), "nest without end"),
}


@pytest.mark.parametrize("name", [*MODELS, "deep groups"])
def test_a_keras_model_past_a_limit(name, tmp_path):
    build, message = MODELS.get(name, (lambda: called_repeatedly(1, 1), "groups nest"))
    with h5py.File(tmp_path / "m.h5", "w") as file:
        file.attrs.update(model_config=json.dumps(build()), keras_version="2.15.0")
        weights = file.create_group("model_weights")
        weights.create_group("/".join(["layer"] * (1 if name in MODELS else 500)))
        weights.attrs["layer_names"] = ["layer"]
    assert message in modest_refusal(tmp_path / "m.h5", tmp_path / "out.onnx")
