#include "formats/tensorrt/write/settings.hpp"

#include <array>

namespace netgraft::tensorrt {
namespace {

using enum Option::Takes;

// clang-format off
constexpr auto kSettings = std::to_array<Setting>({
    {"--tf32", Nothing, "", "flag", "TF32", "", "Allow TF32 for float32 products"},
    {"--sparse-weights", Nothing, "", "flag", "SPARSE_WEIGHTS", "--sparsity=enable", "Use kernels for 2:4 sparsity"},
    {"--refittable", Nothing, "", "flag", "REFIT", "--refit", "Let the weights be replaced later"},
    {"--strip-plan", Nothing, "", "flag", "STRIP_PLAN", "--stripWeights", "Leave the weights out", {10, 0}},
    {"--weight-streaming", Nothing, "", "flag", "WEIGHT_STREAMING", "--allowWeightStreaming",
     "Let weights stay in host memory", {10, 0}},
    {"--version-compatible", Nothing, "", "flag", "VERSION_COMPATIBLE", "--versionCompatible",
     "Run in later versions of TensorRT", {8, 6}},
    {"--exclude-lean-runtime", Nothing, "", "flag", "EXCLUDE_LEAN_RUNTIME", "--excludeLeanRuntime",
     "Leave the runtime out of a version-compatible engine", {8, 6}},
    {"--direct-io", Nothing, "", "flag", "DIRECT_IO", "--directIO", "Forbid reformatting of inputs and outputs"},
    {"--error-on-timing-cache-miss", Nothing, "", "flag", "ERROR_ON_TIMING_CACHE_MISS", "--errorOnTimingCacheMiss",
     "Fail if the timing cache lacks a layer", {10, 0}},
    {"--disable-compilation-cache", Nothing, "", "flag", "DISABLE_COMPILATION_CACHE", "--noCompilationCache",
     "Keep compiled kernels out of the timing cache", {10, 0}},
    {"--trt-safety-restricted", Nothing, "", "flag", "SAFETY_SCOPE", "--restricted",
     "Check against the safety scope", kOldestClassic, {11, 0}},
    {"--use-dla", Nothing, "", "dla", "", "--useDLACore=0", "Build for the DLA"},
    {"--allow-gpu-fallback", Nothing, "", "flag", "GPU_FALLBACK", "--allowGPUFallback",
     "Run on the GPU what the DLA can't"},
    {"--builder-optimization-level", One, "N", "number", "builder_optimization_level",
     "--builderOptimizationLevel={}", "How long to search, from 0 to 5", {8, 6}},
    {"--max-aux-streams", One, "N", "number", "max_aux_streams", "--maxAuxStreams={}",
     "Streams beside the main one", {8, 6}},
    {"--engine-capability", One, "NAME", "choice", "engine_capability", "", "standard, safety or dla_standalone"},
    {"--hardware-compatibility-level", One, "NAME", "choice", "hardware_compatibility_level",
     "--hardwareCompatibilityLevel={}", "Such as ampere_plus", {8, 6}},
    {"--runtime-platform", One, "NAME", "choice", "runtime_platform", "--runtimePlatform={}",
     "Such as windows_amd64", {10, 2}},
    {"--tiling-optimization-level", One, "NAME", "choice", "tiling_optimization_level", "",
     "none, fast, moderate or full"},
    {"--profiling-verbosity", One, "NAME", "choice", "profiling_verbosity", "--profilingVerbosity={}",
     "none, layer_names_only or detailed (default)"},
    {"--pool-limit,--memory-pool-limit", Several, "POOL:BYTES", "pools", "", "--memPoolSize={}", "Such as workspace:1G"},
    {"--preview-features", AnyNumber, "NAME", "previews", "", "", "Turn these on, and the others off"},
    {"--tactic-sources", AnyNumber, "NAME", "tactics", "", "", "Use only these"},
    {"--compute-capabilities", Several, "8.6", "targets", "", "--computeCapabilities={}",
     "The GPUs that an RTX engine runs on"},
    {"--use-gpu", Nothing, "", "targets", "CURRENT", "--useGpu", "Build an RTX engine for this machine's GPU"},
    {"--load-timing-cache", One, "FILE", "load_cache", "", "--timingCacheFile={}", "Reuse these timings"},
    {"--save-timing-cache", One, "FILE", "save_cache", "", "--timingCacheFile={}", "Add the timings to this file"},
    {"--plugins", Several, "LIBRARY", "plugins", "", "--plugins={}", "Load these before parsing"},
    {"--onnx-flags", AnyNumber, "NAME", "parser_flags", "", "", "Only these flags for the parser"},
    {"--plugin-instancenorm", Nothing, "", "plugin_instancenorm", "", "--pluginInstanceNorm",
     "Use the plugin for InstanceNormalization", {10, 0}},
    {"--trt-outputs", Several, "NAME", "outputs", "", "", "The network's outputs, or `mark all`"},
    {"--trt-exclude-outputs", Several, "NAME", "exclude_outputs", "", "", "Tensors that aren't to be outputs"},
    {"--tensor-formats", Several, "NAME:[FORMAT,...]", "formats", "", "", "The layouts of inputs and outputs"},
    {"--mark-debug", Several, "NAME", "debug", "", "--markDebug={}", "Tensors that a debug listener gets", {10, 0}},
    {"--mark-unfused-tensors-as-debug-tensors", Nothing, "", "debug", "unfused", "--markUnfusedTensorsAsDebugTensors",
     "The same for all that no fusion removes", {10, 12}},
    {"--trt-network-postprocess-script,--trt-npps", Several, "FILE[:FUNCTION]", "edit_network", "postprocess", "",
     "Python that edits the network: postprocess(network)"},
    {"--trt-config-script", One, "FILE[:FUNCTION]", "make_config", "load_config", "",
     "Python that makes the config: load_config(builder, network)"},
    {"--trt-config-postprocess-script,--trt-cpps", Several, "FILE[:FUNCTION]", "edit_config", "postprocess_config", "",
     "Python that edits the config: postprocess_config(builder, network, config)"},
});
// clang-format on

}  // namespace

std::span<const Setting> settings() { return kSettings; }

}  // namespace netgraft::tensorrt
