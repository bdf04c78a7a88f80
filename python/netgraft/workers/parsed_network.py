"""Evaluates a network that TensorRT has parsed, on the CPU. That tests the parser's reading, and no kernel."""

import collections
from typing import Any

import numpy as np

from .common import Arrays, Names
from .describe_network import NUMPY_TYPES, layers_of, outputs_of, specialize
from .layer_functions import FUNCTIONS

CONTROL = {"ASSERTION", "CONDITION", "CONDITIONAL_OUTPUT", "ITERATOR", "LOOP_OUTPUT", "RECURRENCE", "TRIP_LIMIT"}


class Step:
    """A layer, with the names of its tensors. An input that is left out has an empty one."""

    def __init__(self, trt: Any, layer: Any) -> None:
        self.kind = specialize(trt, layer)
        self.layer = layer
        self.inputs = ["" if x is None else x.name for x in map(layer.get_input, range(layer.num_inputs))]
        self.outputs = {y.name: y.dtype.name for y in outputs_of(layer)}
        # The bindings give one object for a loop or a branch, as long as that is kept.
        self.owner = getattr(layer, "loop", None) or getattr(layer, "conditional", None)


class ParsedNetwork:
    def __init__(self, trt: Any, network: Any) -> None:
        self.input_types = {x.name: x.dtype.name for x in map(network.get_input, range(network.num_inputs))}
        self.steps = [Step(trt, layer) for layer in layers_of(network)]
        self.makers = {name: step for step in self.steps for name in step.outputs}
        self.readers, self.boundaries = collections.defaultdict(list), collections.defaultdict(list)
        for step in self.steps:
            self.boundaries[id(step.owner), step.kind].append(step)
            for name in step.inputs:
                self.readers[name].append(step)
        self.values: Arrays = {}

    def obstacle(self) -> str:
        for step in self.steps:
            if step.kind not in FUNCTIONS.keys() | CONTROL:
                return f"its layer {step.layer.name!r} is of the kind {step.kind}"
        types = {*self.input_types.values(), *(dtype for step in self.steps for dtype in step.outputs.values())}
        hidden = sorted(types - NUMPY_TYPES.keys())
        return f"the bindings don't give out numbers in {', '.join(hidden)}" if hidden else ""

    def run(self, inputs: Arrays, names: Names) -> Arrays:
        self.values = {name: inputs[name].astype(NUMPY_TYPES[dtype]) for name, dtype in self.input_types.items()}
        with np.errstate(all="ignore"):
            return {name: self.value(name) for name in names if name in self.makers or name in self.values}

    def value(self, wanted: str) -> Any:
        """Only what is asked for is computed, since a branch that isn't taken may fail."""
        waiting = [wanted]
        while waiting:
            if waiting[-1] in self.values:
                waiting.pop()
                continue
            step = self.makers[waiting[-1]]
            missing = [name for name in step.inputs if name and name not in self.values]
            if step.kind == "LOOP_OUTPUT":
                self.run_loop(step.owner)
            elif step.kind == "CONDITIONAL_OUTPUT":
                (condition,) = self.parts_of(step.owner, "CONDITION")
                self.store(step, self.value(step.inputs[0 if self.value(condition.inputs[0]) else 1]))
            elif step.kind in CONTROL:
                raise ValueError(f"{waiting[-1]!r} exists only inside a loop")
            elif missing:
                waiting += missing
            else:
                self.compute(step)
        return self.values[wanted]

    def compute(self, step: Step) -> None:
        operands = [self.values.get(name) for name in step.inputs]
        operands = [x.astype(np.float32) if x is not None and x.dtype == np.float16 else x for x in operands]
        try:
            self.store(step, FUNCTIONS[step.kind](step.layer, *operands))
        except (ValueError, IndexError) as error:
            raise ValueError(f"the layer {step.layer.name!r} ({step.kind}): {error}") from error

    def store(self, step: Step, results: Any) -> None:
        for (name, dtype), y in zip(
            step.outputs.items(), results if isinstance(results, list) else [results], strict=True
        ):
            self.values[name] = np.asarray(y).astype(NUMPY_TYPES[dtype], copy=False)

    def parts_of(self, owner: Any, *kinds: str) -> list[Step]:
        return [step for kind in kinds for step in self.boundaries[id(owner), kind]]

    def tensors_inside(self, loop: Any) -> set[str]:
        """Those that change from one iteration to the next."""
        inside: set[str] = set()
        waiting = self.parts_of(loop, "RECURRENCE", "ITERATOR")
        while waiting:
            step = waiting.pop()
            if step.kind in ("TRIP_LIMIT", "CONDITION") and step.owner is not loop:
                waiting += self.parts_of(step.owner, "LOOP_OUTPUT", "CONDITIONAL_OUTPUT")
            for name in step.outputs.keys() - inside:
                inside.add(name)
                waiting += [x for x in self.readers[name] if not (x.kind == "LOOP_OUTPUT" and x.owner is loop)]
        return inside

    def run_loop(self, loop: Any) -> None:
        limits = {step.layer.kind.name: step.inputs[0] for step in self.parts_of(loop, "TRIP_LIMIT")}
        states = {step: self.value(step.inputs[0]) for step in self.parts_of(loop, "RECURRENCE")}
        sequences = {
            step: np.moveaxis(self.value(step.inputs[0]), step.layer.axis, 0)[:: -1 if step.layer.reverse else 1]
            for step in self.parts_of(loop, "ITERATOR")
        }
        ends = self.parts_of(loop, "LOOP_OUTPUT")
        stacks: dict[Step, list[Any]] = {step: [] for step in ends if step.layer.kind.name != "LAST_VALUE"}
        count = self.value(limits["COUNT"]) if "COUNT" in limits else np.inf
        inside, number = self.tensors_inside(loop), 0
        while True:
            for name in inside:
                self.values.pop(name, None)
            for step, state in states.items():
                self.store(step, state)
            for step, sequence in sequences.items():
                if number < len(sequence):
                    self.store(step, sequence[number])
            if number >= count or ("WHILE" in limits and not self.value(limits["WHILE"])):
                break
            for step, stack in stacks.items():
                stack.append(self.value(step.inputs[0]))
            states = {step: self.value(step.inputs[1]) for step in states}
            number += 1
        for step in ends:
            self.store(step, self.stacked(step, stacks[step]) if step in stacks else self.value(step.inputs[0]))

    def stacked(self, step: Step, items: list[Any]) -> Any:
        """It has its stated length, however many iterations there were."""
        length = int(self.value(step.inputs[1]))
        blank = np.zeros_like(items[0]) if items else np.zeros([max(size, 0) for size in step.layer.get_input(0).shape])
        items = items[::-1] if step.layer.kind.name == "REVERSE" else items
        return np.moveaxis(np.stack([*items, *[blank] * (length + 1)])[:length], 0, step.layer.axis)
