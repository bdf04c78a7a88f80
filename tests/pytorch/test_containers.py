"""All that an archive says is read or refused: a tensor's bits, a pickle's arguments, and the fields of the JSON."""

import dataclasses
import io
import json
import typing

import pytest
import torch
from torch import nn
from torch._export.serde import schema
from torch._export.serde.union import _Union
from torch.export.pt2_archive._package import package_pt2

from harness.program import assert_same, checked, convert, refusal, run
from harness.torch_cases import as_arrays, rewritten, save

X = torch.linspace(-1, 2, 8)


class Lazy(nn.Module):
    """Its buffers are views whose sign is a bit beside the storage."""

    def __init__(self):
        super().__init__()
        plain = torch.fft.rfft(torch.randn(8))
        views = {"plain": plain, "conjugated": plain.conj(), "both": plain.conj()._neg_view()}
        views["part"] = plain.clone().conj().imag
        for name, view in views.items():
            self.register_buffer(name, view)

    def forward(self, x):
        spectrum = torch.fft.rfft(x)
        filtered = [torch.fft.irfft(spectrum * factor) for factor in (self.plain, self.conjugated, self.both)]
        return torch.stack(filtered), x[:5] * self.part


@pytest.mark.parametrize("form", ["traced", "exported"])
def test_conjugate_and_negative_bits(form, tmp_path):
    module, source = Lazy().eval(), tmp_path / "model.pt"
    save(module, [X], form, source)

    def with_pickled_weights(entries):
        """The layout of PyTorch 2.8. Later ones lose the bits."""
        torch.save(dict(module.named_buffers()), file := io.BytesIO())
        kept = {name: content for name, content in entries.items() if not name.startswith("data/weights")}
        return kept | {"data/weights/model.pt": file.getvalue()}

    if form == "exported":
        rewritten(source, with_pickled_weights)
    assert_same(run(convert(source, tmp_path / "model.onnx"), [X.numpy()]), as_arrays(module(X)))


@pytest.mark.parametrize(
    ("entry", "old", "new", "message"),
    [
        ("data.pkl", b"\4\0\0\0conj", b"\4\0\0\0flip", "saved with flip=True"),
        ("data.pkl", b")\x81", b"K\x01\x85\x81", "arguments or items besides its state"),
        ("data.pkl", b"ub", b"u\x85b", "has no __setstate__"),
        ("data.pkl", b"\x88u", b"\x88uN", "more arguments than netgraft knows"),
        ("version", b"\n", b"1\n", "the archive has version"),
    ],
)
def test_what_is_unknown_in_torchscript_is_refused(entry, old, new, message, tmp_path):
    def change(entries):
        name = entry if entry in entries else f".data/{entry}"
        assert old in entries[name]
        return entries | {name: entries[name].replace(old, new)}

    save(Lazy().eval(), [X], "traced", tmp_path / "model.pt")
    assert message in refusal(rewritten(tmp_path / "model.pt", change), tmp_path / "model.onnx")


def test_several_programs(tmp_path):
    modules = {name: nn.Linear(8, 3) for name in ("model", "decoder.v2", "encoder")}
    programs = {name: torch.export.export(module, (X,)) for name, module in modules.items()}
    source, target = tmp_path / "all.pt2", tmp_path / "model.onnx"
    package_pt2(str(source), exported_programs=programs)
    assert "choose among 'decoder.v2', 'encoder', 'model' with --signature" in refusal(source, target)
    assert "no program 'other'" in refusal(source, target, "--signature", "other")
    for name, module in modules.items():
        assert_same(run(convert(source, target, "--signature", name), [X.numpy()]), as_arrays(module(X)))
    assert checked(source, tmp_path, "--signature", "encoder")["match"]
    package_pt2(str(source), exported_programs={"encoder": programs["encoder"]})
    assert_same(run(convert(source, target), [X.numpy()]), as_arrays(modules["encoder"](X)))


def edited(source, entry, edit):
    def change(entries):
        content = json.loads(entries[entry])
        edit(content)
        return entries | {entry: json.dumps(content)}

    copy = source.with_name("edited.pt2")
    copy.write_bytes(source.read_bytes())
    return rewritten(copy, change)


def records_in(value, path=()):
    """The paths of all objects."""
    if isinstance(value, dict):
        yield path
    for key, item in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield from records_in(item, (*path, key))


def at(value, path):
    for key in path:
        value = value[key]
    return value


PROGRAM, WEIGHTS = "models/model.json", "data/weights/model_weights_config.json"
# Their keys are names, and not fields.
DICTS = {"metadata", "opset_version", "config", "range_constraints", "treespec_namedtuple_fields"}


@pytest.mark.parametrize("entry", [PROGRAM, WEIGHTS])
def test_an_unknown_field_is_refused_wherever_it_is(entry, tmp_path):
    source, target = tmp_path / "model.pt2", tmp_path / "model.onnx"
    save(nn.Linear(8, 3), [X[None].repeat(2, 1)], "exported", source, dynamic_shapes=({0: torch.export.Dim.AUTO},))
    paths = []
    edited(source, entry, lambda content: paths.extend(records_in(content)))
    paths = [path for path in paths if not path or not (path[-1] in DICTS or str(path[-1]).endswith("_values"))]
    kinds = {tuple(key for key in path if isinstance(key, str))[-2:]: path for path in paths}
    assert len(kinds) > 5
    for path in kinds.values():
        changed = edited(source, entry, lambda content, path=path: at(content, path).update(novelty=2))
        assert "a field 'novelty'" in refusal(changed, target), path
    convert(edited(source, entry, lambda content: content.update(a=None, b=[], c={}, d="", e=False)), target)


def filled(kind, depth=0):
    """Values of a type of PyTorch's schema that, together, have every field and every choice."""
    if isinstance(kind, typing.ForwardRef | str):
        kind = getattr(schema, getattr(kind, "__forward_arg__", kind))
    if arguments := typing.get_args(kind):
        origin = typing.get_origin(kind)
        items = filled(arguments[-1] if origin is dict else arguments[0], depth)
        return [items] if origin is list else [dict(enumerate(items))] if origin is dict else items
    if not dataclasses.is_dataclass(kind):
        return [1]
    if depth > 9 or (kind is schema.Graph and depth > 5):
        return [{}]
    hints = typing.get_type_hints(kind, vars(schema))
    fields = {name: filled(hint, depth + 1) for name, hint in hints.items() if not name.startswith("_")}
    if issubclass(kind, _Union):
        return [{name: value} for name, values in fields.items() for value in values]
    return [
        {name: values[i % len(values)] for name, values in fields.items()}
        for i in range(max(map(len, fields.values())))
    ]


def test_every_field_of_pytorchs_schema_is_known(tmp_path):
    source = tmp_path / "model.pt2"
    save(nn.Linear(8, 3), [X], "exported", source)
    for entry, kind in [(PROGRAM, schema.ExportedProgram), (WEIGHTS, schema.PayloadConfig)]:
        for content in filled(kind):
            # The values are nonsense, so something else is refused.
            message = refusal(edited(source, entry, lambda old, new=content: old.update(new)), tmp_path / "model.onnx")
            assert "a field" not in message
            assert "internal error" not in message


def test_later_versions_and_sparse_tensors_are_refused(tmp_path):
    source, target = tmp_path / "model.pt2", tmp_path / "model.onnx"
    save(nn.Linear(8, 3), [X], "exported", source)
    for entry, path, field, message in [
        (PROGRAM, ["schema_version"], {"major": 9}, "version 9 of torch.export's schema"),
        (PROGRAM, ["opset_version"], {"aten": 11}, "version 11 of PyTorch's operators"),
        (PROGRAM, ["graph_module", "graph", "tensor_values", "input"], {"layout": 1}, "'input' is sparse"),
        (WEIGHTS, ["config", "bias", "tensor_meta"], {"layout": 1}, "'bias' is sparse"),
    ]:
        assert message in refusal(edited(source, entry, lambda old, p=path, new=field: at(old, p).update(new)), target)
    assert "in version '1'" in refusal(rewritten(source, lambda entries: entries | {"archive_version": "1"}), target)
