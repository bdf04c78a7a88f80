import contextlib
import importlib
import zipfile
from typing import Any

from .common import Arrays, Names, Sequence, Settings, by_position, pinned, require_whole
from .torch_archives import load_exported

torch: Any = None


def import_framework(_: Settings) -> str:
    global torch
    torch = importlib.import_module("torch")
    # Importing it registers its operators.
    with contextlib.suppress(ImportError):
        importlib.import_module("torchvision")
    return f"PyTorch {torch.__version__}"


def leaves(value: Any, names: Names = (), sequences: Names = ()) -> Any:
    """Flattens a result into the outputs `names`. A list of tensors stays whole for one of `sequences`."""
    found: Any = []

    def visit(item: Any) -> None:
        name, following = [*names[len(found) : len(found) + 2], "", ""][:2]
        if name in sequences and isinstance(item, list) and all(map(torch.is_tensor, item)):
            found.append(Sequence(item))
        elif isinstance(item, (dict, list, tuple)):
            for part in item.values() if isinstance(item, dict) else item:
                visit(part)
        elif following == name + "_is_set":
            found.extend([item, item is not None])
        elif item is not None:
            found.append(item)

    visit(value)
    return found


def leave_training(node: Any) -> None:
    """Gives a node of an exported graph the arguments that it would have after eval()."""
    parameters = [x.name for x in node.target._schema.arguments] if hasattr(node.target, "_schema") else []
    given = {parameters[i]: value for i, value in enumerate(node.args[: len(parameters)])}
    given.update(node.kwargs)
    if "running_mean" in parameters and given.get("running_mean") is None:
        return
    for name, value in {"train": False, "training": False, "dropout_p": 0.0}.items():
        if name in node.kwargs:
            node.update_kwarg(name, value)
        elif name in given:
            node.update_arg(parameters.index(name), value)


def require_fitting_state(node: Any, arguments: Any) -> None:
    """The recurrent kernels don't check that their state has the batch of their input, and write past its end."""
    if str(node.target) not in {f"aten.{name}.input" for name in ("lstm", "gru", "rnn_tanh", "rnn_relu")}:
        return
    x, state, *_, is_batch_first = arguments
    if leaves(state)[0].shape[1] != x.shape[0 if is_batch_first else 1]:
        raise ValueError(f"the initial state of {node.name!r} has another batch size than its input")


def to_numpy(value: Any) -> Any:
    if isinstance(value, Sequence):
        return Sequence([to_numpy(item) for item in value.items])
    if not isinstance(value, torch.Tensor):
        return value
    return (value.float() if value.dtype == torch.bfloat16 else value).detach().clone().numpy()


def argument(name: str, kind: Any, values: Arrays) -> Any:
    """Takes its parts from `values`. The items of a tuple, list or dict are named NAME.KEY."""
    if kind.kind() == "OptionalType":
        return argument(name, kind.getElementType(), values)
    if name in values:
        value = values.pop(name)
        if kind.kind() == "TensorType":
            return torch.as_tensor(value)
        return value.item() if hasattr(value, "item") else value
    keys = list(dict.fromkeys(key[len(name) + 1 :].split(".")[0] for key in values if key.startswith(name + ".")))
    if kind.kind() == "DictType":
        return {key: argument(f"{name}.{key}", kind.getValueType(), values) for key in keys}
    if kind.kind() == "TupleType":
        return tuple(argument(f"{name}.{key}", kind.elements()[i], values) for i, key in enumerate(keys))
    return [argument(f"{name}.{key}", kind.getElementType(), values) for key in keys]


class Worker:
    def __init__(self, settings: Settings) -> None:
        require_whole(settings)
        self.settings = settings
        with zipfile.ZipFile(settings["path"]) as archive:
            self.is_script = any(name.endswith("/constants.pkl") for name in archive.namelist())
        self.obstacle = "TorchScript doesn't show its inner tensors; torch.export does" if self.is_script else ""

    def fed(self, inputs: Arrays) -> Arrays:
        """numpy has no bfloat16, so such inputs arrive as float32."""
        narrow = self.settings["bfloat16_inputs"]
        return {name: torch.as_tensor(x).bfloat16() if name in narrow else x for name, x in inputs.items()}

    def run_script(self, inputs: Arrays, names: Names) -> Any:
        """Loads the module anew, as a call may change it."""
        module = torch.jit.load(self.settings["path"], map_location="cpu")
        if self.settings["training_mode"] != "keep":
            module.eval()
        method = getattr(module, self.settings["signature"] or "forward")
        values = dict(self.fed(inputs), **pinned(self.settings))
        arguments = {
            x.name: argument(x.name, x.type, values)
            for x in method.schema.arguments[1:]
            if any(key == x.name or key.startswith(x.name + ".") for key in values)
        }
        if values:
            raise ValueError(f"{next(iter(values))!r} is state that the module keeps; check it with --freeze-state")
        with torch.jit.optimized_execution(False):
            return leaves(method(**arguments), names, self.settings["sequences"])

    def run_exported(self, inputs: Arrays, names: Names) -> Any:
        """Returns the outputs, and the named results of nodes."""
        program = load_exported(self.settings["path"], self.settings["signature"])
        inputs = self.fed(inputs)
        values = dict(inputs, **pinned(self.settings))
        given = iter(inputs.values())
        stored = dict(program.constants, **program.state_dict)
        arguments = []
        for spec in program.graph_signature.input_specs:
            if spec.target in stored and spec.target not in values:
                arguments.append(stored[spec.target])
            elif type(spec.arg).__name__ == "ConstantArgument":
                arguments.append(spec.arg.value)
            else:
                name = spec.target or spec.arg.name
                value = values[name] if name in values and name not in inputs else next(given)
                arguments.append(int(value) if type(spec.arg).__name__ == "SymIntArgument" else torch.as_tensor(value))
        for node in program.graph.nodes if self.settings["training_mode"] == "eval" else ():
            leave_training(node)
        interpreter = torch.fx.Interpreter(program.graph_module)
        run_node, seen = interpreter.run_node, {}

        def record(node: Any) -> Any:
            require_fitting_state(node, interpreter.fetch_args_kwargs_from_env(node)[0])
            value = run_node(node)
            if node.name in names and isinstance(value, torch.Tensor):
                seen[node.name] = to_numpy(value)
            return value

        interpreter.run_node = record
        results = interpreter.run(*arguments, enable_io_processing=False)
        kinds = [spec.kind.name for spec in program.graph_signature.output_specs]
        ordered = sorted(range(len(kinds)), key=lambda i: kinds[i] != "USER_OUTPUT")
        return leaves([results[i] for i in ordered]), seen

    def inner(self, inputs: Arrays, names: Names) -> Arrays:
        if self.is_script:
            raise ValueError(self.obstacle)
        with torch.no_grad():
            seen = self.run_exported(inputs, set(names))[1]
        return {name: seen[name] for name in names if name in seen}

    def outputs(self, inputs: Arrays, names: Names) -> Arrays:
        if not self.settings["ends_inside"]:
            return self.own_outputs(inputs, names)
        own = self.settings["own_outputs"]
        found = self.own_outputs(inputs, own) if set(names) & set(own) else {}
        if others := [name for name in names if name not in own]:
            found |= by_position(others, list(self.inner(inputs, others).values()))
        return {name: found[name] for name in names if name in found}

    def own_outputs(self, inputs: Arrays, names: Names) -> Arrays:
        with torch.no_grad():
            results = (
                self.run_script(inputs, names) if self.is_script else self.run_exported(inputs, ())[0][: len(names)]
            )
        # An optional output that isn't set has no value to compare.
        return {name: to_numpy(value) for name, value in by_position(names, results).items() if value is not None}
