"""Builds operator cases in whichever Paddle is installed: 3 writes JSON programs, and 2.6 protobuf ones.

A case names the operators that it is for. "relu" has that name in both; "add/elementwise_add" is Paddle 3's name and
then the old one; "add_n/" and "/brelu" are for one generation alone, and the other leaves the case out.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import paddle
from paddle.base import framework
from paddle.base.proto import framework_pb2 as pb

from harness.cases import Input, check_conversion
from harness.paddle_files import ProgramDesc
from harness.program import assert_same, refusal

IS_PIR = int(paddle.__version__.split(".")[0]) >= 3
SUFFIX = ".json" if IS_PIR else ".pdmodel"


def names_in_this_generation(ops):
    names = [word.split("/")[0 if IS_PIR else -1] for word in ops.split()]
    return [f"pd_op.{name}" if IS_PIR and "." not in name else name for name in names if name]


def pir_operators(holder):
    """Every operator below a program or an operator of a JSON file."""
    for region in holder.get("regions", []):
        for block in region["blocks"]:
            for op in block["ops"]:
                yield op
                yield from pir_operators(op)


def operators_in(file):
    if file.suffix == ".pdmodel":
        return {op.type for block in pb.ProgramDesc.FromString(file.read_bytes()).blocks for op in block.ops}
    stored = (op["#"] for op in pir_operators(json.loads(file.read_text())["program"]))
    return {{"0.": "builtin.", "1.": "pd_op."}.get(name[:2], name[:2]) + name[2:] for name in stored}


def run_saved(file, values, as_sequences=False):
    """What Paddle computes from a saved program."""
    if as_sequences:
        values = [paddle.base.create_lod_tensor(value, [[len(value)]], paddle.CPUPlace()) for value in values]
    executor = paddle.static.Executor(paddle.CPUPlace())
    with static_mode():
        program, feeds, fetches = paddle.static.load_inference_model(str(file.with_suffix("")), executor)
        results = executor.run(program, dict(zip(feeds, values, strict=True)), fetches, return_numpy=False)
    return [np.array(result) for result in results]


class static_mode:
    """Static graphs with variables of their own."""

    def __enter__(self):
        self.was_dynamic = paddle.in_dynamic_mode()
        paddle.enable_static()
        self.scope = paddle.static.scope_guard(paddle.static.Scope())
        self.scope.__enter__()

    def __exit__(self, *error):
        self.scope.__exit__(*error)
        if self.was_dynamic:
            paddle.disable_static()


@dataclass
class Case:
    ops: list
    #: Takes a folder, whether sizes are free, and whether to run Paddle. Returns the file, and what Paddle computed.
    save: Callable
    inputs: list
    oldest: int = 13
    compare: Callable = assert_same
    definition: Callable | None = None
    edit: Callable | None = None
    refused_with: str | None = None
    dynamic_refused_with: str | None = None
    are_sequences: bool = False

    def since(self, opset):
        """For a case that no opset up to 13 can express and run."""
        return replace(self, oldest=opset)

    def compared_by(self, compare):
        """For results that have no one right value, such as random ones."""
        return replace(self, compare=compare)

    def defined_as(self, definition):
        """For what no installed Paddle can run. `definition` computes the results from the fed arrays, in numpy."""
        return replace(self, definition=definition)

    def on_one_sequence(self):
        """For operators that need a LoD. Each input is then one sequence."""
        return replace(self, are_sequences=True)

    def edited(self, edit):
        """`edit` changes the saved file once Paddle has run it, into what another release writes for the same."""
        return replace(self, edit=edit)

    def refused(self, message):
        return replace(self, refused_with=message, dynamic_refused_with=message)

    def refused_if_dynamic(self, message):
        return replace(self, dynamic_refused_with=message)

    def check(self, folder, dynamic):
        message = self.dynamic_refused_with if dynamic else self.refused_with
        values = [x.value for x in self.inputs]
        source, expected = self.save(folder, dynamic, not (message or self.definition or self.are_sequences))
        if self.are_sequences:
            expected = run_saved(source, values, as_sequences=True)
        if self.edit:
            self.edit(source)
        assert set(self.ops) <= operators_in(source), operators_in(source)
        if message:
            said = refusal(source, folder / "converted.onnx")
            assert message in said, said
            return
        if self.definition:
            expected = paddle.utils.flatten(self.definition(*values))
        check_conversion(source, folder, values, expected, since=self.oldest, compare=self.compare)


def parameter(array):
    """A parameter of the program that is being built, which goes into its parameter file."""
    name = paddle.utils.unique_name.generate("w")
    initial = paddle.ParamAttr(name, initializer=paddle.nn.initializer.Assign(array))
    return paddle.static.create_parameter(array.shape, array.dtype.name, attr=initial)


def api(ops, function, *arguments, **keywords):
    """`function(*arguments, **keywords)` in a static graph. An Input among those, or in a list there, is fed, and a
    numpy array becomes a parameter."""
    leaves = paddle.utils.flatten([arguments, keywords])
    inputs = [leaf for leaf in leaves if isinstance(leaf, Input)]

    def save(folder, dynamic, runs):
        program, startup, feeds = paddle.static.Program(), paddle.static.Program(), []

        def variable(leaf):
            if isinstance(leaf, Input):
                feeds.append(paddle.static.data(f"x{len(feeds)}", leaf.shape(dynamic), leaf.value.dtype.name))
                return feeds[-1]
            return parameter(leaf) if isinstance(leaf, np.ndarray) else leaf

        executor = paddle.static.Executor(paddle.CPUPlace())
        with static_mode(), paddle.utils.unique_name.guard(), paddle.static.program_guard(program, startup):
            positional, named = paddle.utils.pack_sequence_as([arguments, keywords], [variable(x) for x in leaves])
            results = [y for y in paddle.utils.flatten(function(*positional, **named)) if y is not None]
            if startup.global_block().ops:
                executor.run(startup)
            paddle.static.save_inference_model(str(folder / "model"), feeds, results, executor, program=program)
        file = folder / f"model{SUFFIX}"
        return file, run_saved(file, [x.value for x in inputs]) if runs else None

    return Case(names_in_this_generation(ops), save, inputs)


def old(op, outputs="Out", /, **arguments):
    """One ProgramDesc operator, with no attributes but those given. An argument that is an Input, a numpy array or a
    list of those fills that slot, or the attribute of that name. `outputs` are the slots to fetch: "Y Out*3"."""
    tensors = {
        name: value if isinstance(value, list) else [value]
        for name, value in arguments.items()
        if any(isinstance(leaf, Input | np.ndarray) for leaf in paddle.utils.flatten(value))
    }
    inputs = [x for values in tensors.values() for x in values if isinstance(x, Input)]

    def save(folder, dynamic, runs):
        known = framework.OpProtoHolder.instance().op_proto_map.get(op, pb.OpProto())
        kinds = {attribute.name: attribute.type for attribute in known.attrs}
        attributes = {name: value for name, value in arguments.items() if name not in tensors}
        program, slots = ProgramDesc(), {}
        for slot, values in tensors.items():
            names = [
                program.feed(f"{slot}{i}", x.value.dtype, x.shape(dynamic))
                if isinstance(x, Input)
                else program.parameter(f"{slot}{i}", x)
                for i, x in enumerate(values)
            ]
            if slot not in kinds:
                slots[slot] = names
            elif isinstance(arguments[slot], list):
                attributes[slot], kinds[slot] = names, pb.VARS
            else:
                attributes[slot], kinds[slot] = names[0], pb.VAR
        counts = {slot: int(count or 1) for slot, _, count in (word.partition("*") for word in outputs.split())}
        every = {output.name: 1 for output in known.outputs if not output.dispensable} | counts
        results = {slot: [program.declare(f"{slot}.{i}") for i in range(count)] for slot, count in every.items()}
        # An operator that updates a parameter in training must name it again, as MeanOut does Mean.
        results |= {f"{slot}Out": names for slot, names in slots.items() if f"{slot}Out" in results.keys() - counts}
        program.add(op, slots, results, attributes, kinds)
        fetched = [name for slot in counts for name in results[slot]]
        for name in fetched:
            program.fetch(name)
        file = program.save(folder)
        return file, run_saved(file, [x.value for x in inputs]) if runs else None

    return Case(names_in_this_generation(f"/{op}"), save, inputs)


def renamed(name, new_name):
    """An edit for Case.edited(), where an operator had another name once."""

    def edit(file):
        if IS_PIR:
            file.write_text(file.read_text().replace(f'"1.{name}"', f'"1.{new_name}"'))
            return
        program = pb.ProgramDesc.FromString(file.read_bytes())
        for op in (op for block in program.blocks for op in block.ops if op.type == name):
            op.type = new_name
        file.write_bytes(program.SerializeToString())

    return edit
