import importlib
import os
from typing import Any

from .common import Arrays, Names, Settings, pinned, require_no_state

tf: Any = None


def import_framework(_: Settings) -> str:
    global tf
    # oneDNN's rewrites round differently from run to run.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
    tf = importlib.import_module("tensorflow")
    tf.config.set_visible_devices([], "GPU")
    return f"TensorFlow {tf.__version__}"


def parse(path: str, message: Any, is_text: bool) -> Any:
    with open(path, "rb") as file:
        content = file.read()
    if is_text:
        return importlib.import_module("google.protobuf.text_format").Parse(content.decode("utf-8-sig"), message)
    message.ParseFromString(content)
    return message


def freed(graph: Any) -> Any:
    """Lets the graph take other sizes than it states, on any device."""
    for node in graph.node:
        node.device = ""
        if "_output_shapes" in node.attr:
            del node.attr["_output_shapes"]
        if node.op == "Placeholder" and "shape" in node.attr:
            for dim in node.attr["shape"].shape.dim:
                dim.size = -1
    return graph


def choose(choices: Any, wanted: Any, usual: Any) -> Any:
    return next(iter(choices)) if not wanted and len(choices) == 1 else wanted or usual


def as_signature(model: Any, trace: str) -> Any:
    """Of a trace such as "__call__:0"."""
    name, _, index = trace.rpartition(":")
    structure = getattr(model, name).concrete_functions[int(index)].structured_input_signature

    def call(**inputs: Any) -> Any:
        args, kwargs = tf.nest.map_structure(lambda x: inputs[x.name] if isinstance(x, tf.TensorSpec) else x, structure)
        results = getattr(model, name)(*args, **kwargs)
        if isinstance(results, dict) and all(map(tf.is_tensor, results.values())):
            return results
        tensors = filter(tf.is_tensor, tf.nest.flatten(results))
        return {f"Identity_{i}:0" if i else "Identity:0": y for i, y in enumerate(tensors)}

    specs = {x.name: x for x in tf.nest.flatten(structure) if isinstance(x, tf.TensorSpec)}
    return tf.function(call).get_concrete_function(**specs)


class Worker:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.session: Any = None
        self.function: Any = None
        # From the names of a signature to those of tensors.
        self.inputs: Arrays = {}
        self.results: Arrays = {}
        files = settings["files"]
        ((kind, path),) = ((kind, path) for kind, path in files.items() if kind != "bundle")
        is_text = kind.endswith("text")
        if kind.startswith("saved_model"):
            self.load_saved_model(path, is_text)
        elif kind.startswith("meta_graph"):
            source = parse(path, tf.compat.v1.MetaGraphDef(), is_text)
            with self.new_session().graph.as_default():
                saver = tf.compat.v1.train.import_meta_graph(source, clear_devices=True)
                if saver is not None:
                    saver.restore(self.session, files["bundle"])
            self.fill_tables()
        else:
            self.load_graph(parse(path, tf.compat.v1.GraphDef(), is_text))

    def new_session(self) -> Any:
        self.session = tf.compat.v1.Session(graph=tf.Graph())
        return self.session

    def fill_tables(self) -> None:
        nodes = self.session.graph.get_operations()
        self.session.run([node for node in nodes if node.type.startswith(("InitializeTable", "LookupTableImport"))])

    def load_graph(self, graph: Any) -> None:
        with self.new_session().graph.as_default():
            tf.import_graph_def(freed(graph), name="")
        self.fill_tables()

    def load_saved_model(self, path: str, is_text: bool) -> None:
        saved = importlib.import_module("tensorflow.core.protobuf.saved_model_pb2").SavedModel()
        graphs = {frozenset(g.meta_info_def.tags): g for g in parse(path, saved, is_text).meta_graphs}
        tags = choose(graphs, frozenset(filter(None, self.settings["tag"].split(","))), frozenset(["serve"]))
        signatures = {k: v for k, v in graphs[tags].signature_def.items() if not k.startswith("__saved_model")}
        key = choose(signatures, self.settings["signature"], "serving_default")
        if graphs[tags].HasField("object_graph_def"):
            self.loaded = tf.saved_model.load(os.path.dirname(path), list(tags))
            self.function = self.loaded.signatures[key] if key in signatures else as_signature(self.loaded, key)
            return
        with self.new_session().graph.as_default():
            tf.compat.v1.saved_model.load(self.session, list(tags), os.path.dirname(path), clear_devices=True)
        if key in signatures:
            self.inputs = {name: info.name for name, info in signatures[key].inputs.items()}
            self.results = {name: info.name for name, info in signatures[key].outputs.items()}

    def freeze(self) -> None:
        """Only a graph whose calls are inlined shows what is inside them."""
        freezing = importlib.import_module("tensorflow.python.framework.convert_to_constants")
        frozen = freezing.convert_variables_to_constants_v2(self.function, lower_control_flow=False)
        arguments = sorted(self.function.structured_input_signature[1])
        self.inputs = {name: frozen.inputs[i].name for i, name in enumerate(arguments)}
        results = sorted(self.function.structured_outputs)
        self.results = {name: frozen.outputs[i].name for i, name in enumerate(results)}
        self.load_graph(frozen.graph.as_graph_def())

    def find(self, names: Names, aliases: Arrays) -> Arrays:
        """Inlining puts the names of the calls in front, so a name may be the end of one tensor's."""
        tensors = {y.name: y for node in self.session.graph.get_operations() for y in node.outputs}
        endings: Arrays = {}
        for name, tensor in tensors.items():
            parts = name.split("/")
            for start in range(1, len(parts)):
                endings.setdefault("/".join(parts[start:]), []).append(tensor)
        found = {}
        for name in names:
            full = aliases.get(name, name)
            full = full if ":" in full else full + ":0"
            if full in tensors:
                found[name] = tensors[full]
            elif self.function is not None and len(endings.get(full, [])) == 1:
                found[name] = endings[full][0]
        return found

    def fetch(self, inputs: Arrays, names: Names, must_find: bool) -> Arrays:
        if self.session is None:
            self.freeze()
        values = dict(inputs, **pinned(self.settings))
        fed = self.find(values, self.inputs)
        wanted = self.find(names, self.results)
        lacking = [name for name in values if name not in fed] + [n for n in names if must_find and n not in wanted]
        if lacking:
            raise ValueError(f"TensorFlow's graph has no tensor {lacking[0]!r}")
        opaque = (tf.resource, tf.variant)
        plain = {name: y for name, y in wanted.items() if y.dtype not in opaque and not is_in_dataflow(y.op)}
        variables = self.session.graph.get_collection("variables")
        state = self.session.run(variables)
        results = self.session.run(wanted if must_find else plain, {fed[name]: values[name] for name in values})
        for variable, value in zip(variables, state, strict=True):
            self.session.run(variable.initializer, {variable.initializer.inputs[1]: value})
        return {name: results[name] for name in names if name in results}

    def outputs(self, inputs: Arrays, names: Names) -> Arrays:
        require_no_state(inputs, names)
        if self.function is not None:
            values = dict(inputs, **pinned(self.settings))
            specs = self.function.structured_input_signature[1]
            if set(values) == set(specs) and set(names) <= set(self.function.structured_outputs):
                # Every run is the first call.
                state = [(variable, variable.read_value()) for variable in self.function.variables]
                results = self.function(**{name: tf.constant(values[name], specs[name].dtype) for name in specs})
                for variable, value in state:
                    variable.assign(value)
                return {name: results[name].numpy() for name in names}
        return self.fetch(inputs, names, must_find=True)

    def inner(self, inputs: Arrays, names: Names) -> Arrays:
        return self.fetch(inputs, names, must_find=False)


def is_in_dataflow(node: Any) -> bool:
    """A tensor of a branch or a loop may have no value, or many."""
    return node.type.endswith(("Switch", "Enter", "NextIteration")) or not node.graph.is_fetchable(node)
