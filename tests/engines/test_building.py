"""Real engines of TensorRT for RTX. The other frameworks' suites each build one too."""

import shlex

import onnx
import pytest

from harness.engines import build, check_three_precisions, profile, residual_network
from harness.onnx_text import saved
from harness.program import netgraft, refusal

RANGE = profile("x", [1, 16, 8, 8], [2, 16, 8, 8], [4, 16, 8, 8])


@pytest.fixture
def source(tmp_path):
    return residual_network(tmp_path)


@pytest.fixture
def engine(tmp_path):
    return tmp_path / "model.engine"


def refused(source, engine, *flags):
    message = build(source, engine, *flags, status=1)["error"]
    assert not engine.exists()
    return message


def test_three_precisions(tmp_path):
    check_three_precisions(residual_network(tmp_path, 384), tmp_path, "x", [16, 8, 8], [10])


@pytest.mark.parametrize(
    "flags",
    [
        "--bf16",
        "--int8 --fp16 --calibrate-from random",
        "--layer-precisions first:float16 second:int8 --calibrate-from random",
    ],
)
def test_other_precisions_build(flags, source, engine):
    assert build(source, engine, *RANGE, *flags.split())["bytes"] == engine.stat().st_size


def test_the_summary_states_flavour_version_and_targets(source, engine):
    result = build(source, engine, *RANGE, "--compute-capabilities", "8.6", "8.9", "--tensor-dtypes", "x:float16")
    assert (result["targets"], result["inputs"][0]["dtype"]) == (["SM86", "SM89"], "float16")


def test_the_graph_that_tensorrt_gets_is_checked(source, engine):
    result = build(source, engine, *RANGE, "--fp16", "--check")
    assert result["check"]["match"] and not result["values_compared"]


def script(folder, text):
    (folder / "hooks.py").write_text("import tensorrt as trt\n" + text)
    return folder / "hooks.py"


PROBE = """
def postprocess_config(builder, network, c):
    F, outputs = trt.BuilderFlag, [network.get_output(i).name for i in range(network.num_outputs)]
    open({file!r}, "w").write(str({condition}))
"""
SETTINGS = {
    "": "not c.get_flag(F.TF32) and c.num_optimization_profiles == 1",
    "--tf32 --sparse-weights --direct-io": "all(map(c.get_flag, (F.TF32, F.SPARSE_WEIGHTS, F.DIRECT_IO)))",
    "--builder-optimization-level 1 --max-aux-streams 2": "(c.builder_optimization_level, c.max_aux_streams) == (1, 2)",
    "--pool-limit workspace:1.5G": "c.get_memory_pool_limit(trt.MemoryPoolType.WORKSPACE) == 3 << 29",
    "--profiling-verbosity None": "c.profiling_verbosity == trt.ProfilingVerbosity.NONE",
    "--engine-capability standard": "c.engine_capability == trt.EngineCapability.STANDARD",
    "--tactic-sources": "c.get_tactic_sources() == 0",
    "--tactic-sources jit_convolutions": "c.get_tactic_sources() == 1 << int(trt.TacticSource.JIT_CONVOLUTIONS)",
    "--onnx-flags native_instancenorm --tensor-formats x:[hwc]": "network.get_input(0).allowed_formats == 256",
    "--trt-outputs r y": "outputs == ['r', 'y']",
    "--trt-outputs mark all --trt-exclude-outputs y": "len(outputs) >= 7 and 'y' not in outputs",
    " ".join(profile("x", *([n, 16, 8, 8] for n in (5, 6, 9)))): "c.num_optimization_profiles == 2",
}
# TensorRT for RTX takes these, but builds with them only where there is a GPU.
WITH_A_GPU = {"--refittable --strip-plan": "c.get_flag(F.REFIT) and c.get_flag(F.STRIP_PLAN)"}


@pytest.mark.parametrize("flags", SETTINGS | WITH_A_GPU)
def test_flags_reach_the_builder(flags, source, engine, tmp_path):
    probe = script(tmp_path, PROBE.format(file=str(tmp_path / "seen"), condition=(SETTINGS | WITH_A_GPU)[flags]))
    result = build(source, engine, *RANGE, *flags.split(), "--trt-cpps", probe, status=None)
    assert (tmp_path / "seen").read_text() == "True"
    assert engine.exists() or (flags in WITH_A_GPU and "needs an NVIDIA GPU" in result["error"]), result


@pytest.mark.parametrize(
    "flags",
    ["--use-dla", "--plugins libmine.so", "--compute-capabilities 9.0", "--tactic-sources cublas", "--pool-limit x:1"],
)
def test_what_tensorrt_lacks_is_refused_by_name(flags, source, engine):
    assert f"has no {flags.split()[0]}" in refused(source, engine, *RANGE, *flags.split())


HOOKS = """
def load_network():
    builder = trt.Builder(trt.Logger())
    network = builder.create_network(0)
    y = network.add_activation(network.add_input("a", trt.float32, (-1, 4)), trt.ActivationType.RELU).get_output(0)
    network.mark_output(y)
    return builder, network

def postprocess(network):
    network.get_output(0).name = "renamed"

def mine(builder, network):
    config = builder.create_builder_config()
    config.num_compute_capabilities = 1
    config.set_compute_capability(trt.ComputeCapability.SM86, 0)
    return config

def broken(network):
    raise KeyError("no luck")
"""


def test_scripts_get_tensorrts_own_objects(engine, tmp_path):
    hooks = script(tmp_path, HOOKS)
    flags = profile("a", [1, 4], [2, 4], [3, 4])
    assert "KeyError: 'no luck'" in refused(hooks, engine, *flags, "--trt-npps", f"{hooks}:broken")
    result = build(hooks, engine, *flags, "--trt-npps", hooks, "--trt-config-script", f"{hooks}:mine")
    assert (result["outputs"][0]["name"], result["targets"]) == ("renamed", ["SM86"])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--trt-min-shapes z:[1]", "the inputs are 'x'"),
        ("--trt-min-shapes x:[4,16,8,8] --trt-max-shapes x:[2,16,8,8]", "grow from min"),
        ("--trt-opt-shapes x:[1,16,9,9]", "doesn't fit the input 'x'"),
        ("--trt-min-shapes x:[1,16,8,8] x:[2,16,8,8] --trt-max-shapes x:[2,16,8,8]", "once for every profile"),
    ],
)
def test_profiles_are_validated(flags, message, source, engine):
    assert message in refused(source, engine, *flags.split())


def test_a_profile_must_suit_the_layers(engine, tmp_path):
    text = "g (float[1,n] x) => (float[1,4] y) <float[1,4] b = {1,2,3,4}> { [sum] y = Add(x, b) }"
    message = refused(saved(text, tmp_path), engine, *profile("x", [1, 1], [1, 4], [1, 5]))
    assert "--trt-max-shapes of profile 0: node 'sum'" in message


def test_a_parser_error_names_the_node_and_keeps_the_old_engine(engine, tmp_path):
    source = saved("g (float[4] x) => (float[m] y) { t = Relu(x) [distinct] y = Unique(t) }", tmp_path)
    engine.write_text("old")
    assert "node 'distinct' (Unique)" in build(source, engine, status=1)["error"]
    assert engine.read_text() == "old"


def test_without_tensorrt_the_error_gives_the_commands(source, tmp_path):
    flags = ["--trt-flavor", "classic", *profile("x;:0", [1], [2], [3]), "--refittable", "--pool-limit", "workspace:1G"]
    message = refusal(source, tmp_path / "it's.engine", *flags)
    assert "pip install tensorrt\n" in message
    words = shlex.split(next(line for line in message.splitlines() if line.strip().startswith("trtexec")))
    assert words[1:3] == [f"--onnx={tmp_path}/it's.onnx", f"--saveEngine={tmp_path}/it's.engine"]
    assert {"--maxShapes='x;:0':3", "--refit", "--memPoolSize=workspace:1024"} <= set(words)


def test_the_parsed_network_is_dumped(source, tmp_path):
    result = build(source, tmp_path / "network.onnx", "--to", "onnx-like-trt-network")
    graph = onnx.load(tmp_path / "network.onnx").graph
    assert len(graph.node) == result["layers"]
    first = next(node for node in graph.node if node.op_type == "CONVOLUTION")
    assert (first.name, first.input[0]) == ("first", "x")
    assert onnx.helper.get_node_attr_value(first, "kernel_size_nd") == b"(3, 3)"
    made = {name for node in graph.node for name in node.output} | {"x", ""}
    assert {name for node in graph.node for name in node.input} | {"y"} <= made


def test_builder_flags_need_an_engine(source, tmp_path):
    netgraft("convert", source, "-o", tmp_path / "out.onnx", "--tf32", status=2)
