"""Builds an engine with TensorRT 10 or 11, or TensorRT for RTX. Its flags are in src/formats/tensorrt."""

import ctypes
import importlib.util
import json
import os
import runpy
import sys
from typing import Any

from .common import Arrays, Names, Settings
from .describe_network import Refusal, describe, tensors_of
from .timing_cache import merge_cache, start_cache

trt: Any = None
PACKAGES = {"classic": "tensorrt", "rtx": "tensorrt_rtx"}


def is_rtx() -> bool:
    return bool(trt.__name__ == PACKAGES["rtx"])


def version() -> str:
    return f"TensorRT{' for RTX' if is_rtx() else ''} {trt.__version__}"


def import_framework(settings: Settings) -> str:
    global trt
    installed = [flavor for flavor, package in PACKAGES.items() if importlib.util.find_spec(package)]
    if len(installed) > 1 and not settings["flavor"]:
        raise ValueError("both flavours are installed, and their engines differ; choose with --trt-flavor classic|rtx")
    trt = importlib.import_module(PACKAGES[settings["flavor"] or [*installed, "classic"][0]])
    # Users' scripts import it under either name, and must get the objects of this one.
    sys.modules["tensorrt"] = trt
    return version()


def release() -> Any:
    return tuple(map(int, trt.__version__.split(".")[:2]))


def load_own_plugins(logger: Any) -> None:
    if not is_rtx():
        trt.init_libnvinfer_plugins(logger, "")


def new_builder(logger: Any) -> Any:
    if not is_rtx() and release() < (10, 0):
        raise Refusal(
            f"{version()} is too old: it has no strongly typed networks, which came with 10.0. "
            "Add --target tensorrt to write an ONNX file for it, and a line for trtexec"
        )
    try:
        return trt.Builder(logger)
    except TypeError:
        # That is how the bindings report a null pointer. The cause is in the log.
        raise Refusal(f"{version()} can't start without an NVIDIA GPU and its driver: {logger.failure()}") from None


class Lacking(Exception):
    """The installed TensorRT doesn't have what a flag asks for."""


def member(family: str, name: str) -> Any:
    members = getattr(getattr(trt, family, None), "__members__", {})
    if name.upper() not in members:
        raise Lacking(f"{name}; it has {', '.join(members).lower()}" if members and not name.isupper() else "")
    return members[name.upper()]


def function_in(script: str, usual: str) -> Any:
    path, name = (script, usual) if os.path.exists(script) or ":" not in script else script.rsplit(":", 1)
    sys.path.insert(0, os.path.dirname(os.path.abspath(path)))
    names = runpy.run_path(path)
    if name not in names:
        raise Refusal(f"{path} defines no function {name}")
    return names[name]


def byte_count(text: str) -> int:
    power = "KMG".find(text[-1:].upper()) + 1
    return int(float(text[:-1] if power else text) * 1024**power)


class Build:
    """A method for each action in the table of flags. They run in the order of STAGES."""

    STAGES = (
        ("plugins",),
        ("parser_flags", "plugin_instancenorm"),
        ("outputs", "exclude_outputs", "formats", "debug", "edit_network"),
        ("make_config",),
        ("flag", "dla", "number", "choice", "pools", "previews", "tactics", "targets", "load_cache", "save_cache"),
        ("edit_config",),
    )

    def __init__(self, request: Any, logger: Any) -> None:
        self.request, self.logger = request, logger
        self.builder: Any = None
        self.network: Any = None
        self.parser: Any = None
        self.config: Any = None
        self.saved_cache = ""

    def apply(self, stage: int) -> None:
        for action in self.STAGES[stage]:
            for choice in (choice for choice in self.request["choices"] if choice["action"] == action):
                try:
                    getattr(self, action)(choice["target"], choice["values"])
                except Lacking as lack:
                    raise Refusal(f"{version()} has no {choice['flag']} {lack}".strip()) from None
                except (ValueError, OSError) as error:
                    raise Refusal(f"{choice['flag']}: {error}") from None

    def require(self, condition: object, what: str = "") -> None:
        """TensorRT often ignores what it lacks, so each setting is read back."""
        if not condition:
            raise Lacking(what)

    def assign(self, name: str, value: Any) -> None:
        self.require(hasattr(self.config, name))
        setattr(self.config, name, value)
        self.require(getattr(self.config, name) == value, str(getattr(value, "name", value)).lower())

    def tensor(self, name: str) -> Any:
        tensors = tensors_of(self.network)
        if name not in tensors and name + ":0" not in tensors:
            raise ValueError(f"the network has no tensor {name!r}; --to onnx-like-trt-network shows them")
        return tensors.get(name, tensors.get(name + ":0"))

    def plugins(self, _: str, paths: Any) -> None:
        self.require(not is_rtx())
        for path in paths:
            ctypes.CDLL(path, ctypes.RTLD_GLOBAL)

    def parser_flags(self, _: str, names: Any) -> None:
        self.require(self.parser is not None, "for a network script")
        self.parser.flags = sum(1 << int(member("OnnxParserFlag", name)) for name in set(names))

    def plugin_instancenorm(self, _: str, __: Any) -> None:
        self.require(not is_rtx() and self.parser is not None)
        self.parser.clear_flag(member("OnnxParserFlag", "NATIVE_INSTANCENORM"))

    def outputs(self, _: str, names: Any) -> None:
        if names == ["mark", "all"]:
            chosen = list(tensors_of(self.network, markable=True).values())
        else:
            chosen = [self.tensor(name) for name in names]
        for tensor in [self.network.get_output(i) for i in range(self.network.num_outputs)]:
            self.network.unmark_output(tensor)
        for tensor in chosen:
            self.network.mark_output(tensor)

    def exclude_outputs(self, _: str, names: Any) -> None:
        for name in names:
            self.network.unmark_output(self.tensor(name))

    def formats(self, _: str, specs: Any) -> None:
        for spec in specs:
            name, formats = spec.rsplit(":", 1)
            mask = sum(1 << int(member("TensorFormat", x.strip())) for x in set(formats.strip("[]").split(",")))
            self.tensor(name).allowed_formats = mask
            self.require(self.tensor(name).allowed_formats == mask, spec)

    def debug(self, target: str, names: Any) -> None:
        if target:
            self.require(getattr(self.network, "mark_unfused_tensors_as_debug_tensors", bool)())
        for name in names:
            self.require(self.network.mark_debug(self.tensor(name)))

    def edit_network(self, usual: str, scripts: Any) -> None:
        for script in scripts:
            function_in(script, usual)(self.network)

    def make_config(self, usual: str, scripts: Any) -> None:
        self.config = function_in(scripts[-1], usual)(self.builder, self.network)

    def edit_config(self, usual: str, scripts: Any) -> None:
        for script in scripts:
            function_in(script, usual)(self.builder, self.network, self.config)

    def flag(self, name: str, _: Any) -> None:
        self.config.set_flag(member("BuilderFlag", name))
        self.require(self.config.get_flag(member("BuilderFlag", name)))

    def dla(self, _: str, __: Any) -> None:
        self.require(not is_rtx() and self.builder.num_DLA_cores > 0, "here, since this machine has no DLA")
        self.assign("default_device_type", member("DeviceType", "DLA"))
        self.assign("DLA_core", 0)

    def number(self, name: str, values: Any) -> None:
        self.assign(name, int(values[-1]))

    def choice(self, name: str, values: Any) -> None:
        self.assign(name, member(name.title().replace("_", ""), values[-1]))

    def pools(self, _: str, limits: Any) -> None:
        for limit in limits:
            name, size = limit.split(":")
            self.config.set_memory_pool_limit(member("MemoryPoolType", name), byte_count(size))
            self.require(self.config.get_memory_pool_limit(member("MemoryPoolType", name)) == byte_count(size), limit)

    def previews(self, _: str, names: Any) -> None:
        chosen = [member("PreviewFeature", name) for name in names]
        for feature in trt.PreviewFeature.__members__.values():
            self.config.set_preview_feature(feature, feature in chosen)
        self.require(all(self.config.get_preview_feature(feature) for feature in chosen), " ".join(names))

    def tactics(self, _: str, names: Any) -> None:
        self.require(self.config.set_tactic_sources(sum(1 << int(member("TacticSource", x)) for x in set(names))))

    def targets(self, current: str, numbers: Any) -> None:
        self.require(is_rtx())
        names = [current] if current else ["sm" + number.lower().lstrip("sm").replace(".", "") for number in numbers]
        self.config.num_compute_capabilities = len(names)
        for slot, name in enumerate(names):
            self.require(self.config.set_compute_capability(member("ComputeCapability", name), slot), name)

    def load_cache(self, _: str, paths: Any) -> None:
        self.cache = start_cache(self.config, paths[-1], self.logger.warnings)

    def save_cache(self, _: str, paths: Any) -> None:
        self.saved_cache = paths[-1]
        if self.config.get_timing_cache() is None:
            self.load_cache("", [""])

    def parse(self) -> Any:
        """Returns the parser's errors."""
        self.builder = new_builder(self.logger)
        self.network = self.builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
        self.parser = trt.OnnxParser(self.network, self.logger)
        self.apply(1)
        if self.parser.parse_from_file(self.request["onnx"]):
            return []
        errors = [self.parser.get_error(i) for i in range(self.parser.num_errors)]
        if not errors:
            raise Refusal(f"TensorRT's parser refuses it: {self.logger.failure()}")
        return [{"node": e.node(), "name": e.node_name(), "op": e.node_operator(), "text": e.desc()} for e in errors]

    def add_profiles(self) -> None:
        inputs = [self.network.get_input(i) for i in range(self.network.num_inputs)]
        for bounds in self.request["profiles"] or [{}]:
            profile = self.builder.create_optimization_profile()
            for tensor in inputs:
                if tensor.name in bounds:
                    (profile.set_shape_input if tensor.is_shape_tensor else profile.set_shape)(
                        tensor.name, *bounds[tensor.name]
                    )
                elif tensor.is_shape_tensor and self.config.num_optimization_profiles == 0:
                    raise Refusal(
                        f"{tensor.name!r} decides shapes, so give its values with --trt-min-shapes and the rest"
                    )
            if bounds:
                self.config.add_optimization_profile(profile)

    def target_names(self) -> Any:
        if not is_rtx():
            return (
                []
                if self.config is None
                else [f"this machine's GPU, at compatibility {self.config.hardware_compatibility_level.name.lower()}"]
            )
        count = 0 if self.config is None else self.config.num_compute_capabilities
        return [self.config.get_compute_capability(i).name for i in range(count)] or ["RTX GPUs from SM80 on"]

    def load_plugins(self) -> None:
        self.apply(0)
        load_own_plugins(self.logger)

    def note_interface(self, network: Any) -> None:
        """Loading an engine takes a GPU, but its name can be read from the file. That may have 4,095 bytes."""
        name = "netgraft:" + json.dumps({key: network[key] for key in ("inputs", "outputs")}, separators=(",", ":"))
        if self.network.name.startswith("Unnamed") and len(name) < 4096:
            self.network.name = name

    def failure(self) -> str:
        text = f"{version()} can't build it: {self.logger.failure()}"
        if any(choice["action"] == "dla" for choice in self.request["choices"]) and release() < (11, 4):
            text += (
                "\n  Before 11.4 the DLA takes no strongly typed network; --target tensorrt gives a line for trtexec."
            )
        return text

    def describe_outputs(self) -> Any:
        """For each sample of input shapes. Nothing if the parser refuses the model."""
        self.load_plugins()
        if self.parse():
            return []
        described = []
        for shapes in self.request["samples"]:
            for tensor in map(self.network.get_input, range(self.network.num_inputs)):
                if tensor.name in shapes:
                    tensor.shape = shapes[tensor.name]
            described.append(describe(trt, self.network, with_layers=False)["outputs"])
        return described

    def run(self) -> Any:
        self.load_plugins()
        if "script" in self.request:
            # The third, a parser, owns the weights.
            self.made = function_in(self.request["script"], "load_network")()
            self.builder, self.network = self.made[:2]
            self.apply(1)
        else:
            errors = self.parse()
            if errors:
                return {"parser_errors": errors}
        self.apply(2)
        network = describe(trt, self.network, with_layers=not self.request["engine"])
        if not self.request["engine"]:
            return {"network": network, "targets": []}
        self.note_interface(network)
        self.apply(3)
        if self.config is None:
            self.config = self.builder.create_builder_config()
            self.config.clear_flag(trt.BuilderFlag.TF32)
            self.config.profiling_verbosity = trt.ProfilingVerbosity.DETAILED
        self.apply(4)
        self.add_profiles()
        self.apply(5)
        engine = self.builder.build_serialized_network(self.network, self.config)
        if engine is None:
            raise Refusal(self.failure())
        with open(self.request["engine"], "wb") as file:
            file.write(engine)
        if self.saved_cache:
            merge_cache(self.config, self.saved_cache, self.request["timings"], self.logger.warnings)
        return {"network": network, "targets": self.target_names()}


def new_logger() -> Any:
    def start(self: Any) -> None:
        trt.ILogger.__init__(self)
        self.warnings, self.errors = [], []

    def log(self: Any, severity: Any, message: str) -> None:
        if severity <= trt.ILogger.WARNING:
            (self.warnings if severity == trt.ILogger.WARNING else self.errors).append(message.strip())

    def failure(self: Any) -> str:
        text = "\n  ".join(dict.fromkeys(self.errors[-5:])) or "it gives no reason"
        return text + ("\n  That needs an NVIDIA GPU and its driver." if "CUDA" in text else "")

    # The base class exists only once TensorRT is imported.
    return type("Logger", (trt.ILogger,), {"__init__": start, "log": log, "failure": failure})()


class Worker:
    def __init__(self, _: Settings) -> None:
        self.logger = new_logger()

    def describe_outputs(self, request: Any) -> Any:
        """What goes wrong here is for the build to report."""
        try:
            return Build(request, self.logger).describe_outputs()
        except Refusal:
            return []
        finally:
            self.logger.warnings, self.logger.errors = [], []

    def build(self, request: Any) -> Any:
        try:
            answer = Build(request, self.logger).run()
        except Refusal as refusal:
            answer = {"refusal": str(refusal)}
        return dict(answer, warnings=list(dict.fromkeys(self.logger.warnings)))

    def start_checking(self, request: Any) -> Any:
        """Readies the engine, or else the parsed network, for outputs(). Says which, and why nothing better."""
        try:
            from .gpu_engine import GpuEngine
            from .parsed_network import ParsedNetwork
        except ImportError as error:
            return {"runs": "onnx", "obstacle": str(error)}
        obstacle = request["obstacle"]
        if not obstacle:
            try:
                self.checked: Any = GpuEngine(trt, self.logger, request["engine"], may_run_host_code=True)
                self.checked.prepare()
                return {"runs": "engine", "obstacle": ""}
            except Refusal as refusal:
                obstacle = str(refusal)
        self.parsed = Build(request, self.logger)
        self.parsed.parse()
        self.checked = ParsedNetwork(trt, self.parsed.network)
        if hindrance := self.checked.obstacle():
            return {"runs": "onnx", "obstacle": f"{obstacle}, and {hindrance}"}
        return {"runs": "network", "obstacle": obstacle}

    def outputs(self, inputs: Arrays, names: Names) -> Arrays:
        return self.checked.run(inputs, names)

    inner = outputs
