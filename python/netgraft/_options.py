"""The options of each command. `make docs` generates this file. None leaves an option out."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

StrPath = str | os.PathLike[str]
# One value, a list that repeats the flag, or a dict of named values.
Several = StrPath | float | Sequence[Any] | Mapping[str, Any]


class _Shared0(TypedDict, total=False):
    overwrite: bool | None


class _Shared1(TypedDict, total=False):
    target: str | None
    trt_flavor: Literal["classic", "rtx"] | None
    trt_version: str | None
    trt_truncate_nms: bool | None


class _Shared2(TypedDict, total=False):
    fp_to_fp16: bool | None
    save_external_data: StrPath | bool | None
    external_data_path: StrPath | bool | None
    external_data_size_threshold: int | str | None
    no_save_all_tensors_to_one_file: bool | None


class _Shared3(TypedDict, total=False):
    atol: Several | None
    abs_tol: Several | None
    rtol: Several | None
    rel_tol: Several | None
    check_error_stat: Several | None
    error_quantile: Several | None
    validate: bool | None
    save_repro: StrPath | Sequence[StrPath] | None


class _Shared4(TypedDict, total=False):
    report: StrPath | Sequence[StrPath] | None
    op_library: StrPath | Sequence[StrPath] | None
    input_shapes: Several | None
    batch_size: int | str | None
    input_size: int | str | None
    set: Several | None
    rename: Several | None
    from_: str | None
    task: str | None
    signature: str | None
    ignore_unused: Several | None
    model_only: bool | None
    graph_names: bool | None
    dequantize: bool | None
    freeze_state: bool | None
    training_mode: Literal["eval", "keep"] | None
    weights: StrPath | Sequence[StrPath] | None
    random_weights: bool | None
    ckpt: str | None
    tag: str | None
    freeze_weights: bool | None


class _Shared5(TypedDict, total=False):
    seed: int | None
    val_range: Several | None
    int_min: float | None
    int_max: float | None
    float_min: float | None
    float_max: float | None
    iterations: int | None
    iters: int | None
    load_inputs: Several | None
    load_input_data: Several | None
    image_scale: float | None
    image_mean: Several | None
    image_std: Several | None
    image_channels: Literal["rgb", "bgr"] | None
    image_layout: Literal["nchw", "nhwc"] | None
    data_loader_script: StrPath | Sequence[StrPath] | None
    data_loader_func_name: str | None
    data_loader_backend_module: Literal["numpy", "torch"] | None


class _Shared6(TypedDict, total=False):
    python: StrPath | Sequence[StrPath] | None
    keep_constants: Several | bool | None


class _Shared7(TypedDict, total=False):
    inputs: Several | None


class _Shared8(TypedDict, total=False):
    outputs: Several | None


class _Shared9(TypedDict, total=False):
    external_data_dir: StrPath | Sequence[StrPath] | None
    load_external_data: StrPath | Sequence[StrPath] | None
    ext: StrPath | Sequence[StrPath] | None
    ignore_external_data: bool | None
    verbose: bool | None
    quiet: bool | None
    verbosity: Several | None
    silent: bool | None
    log_format: Several | None
    log_file: StrPath | Sequence[StrPath] | None


class _Shared10(TypedDict, total=False):
    shape_inference: bool | None
    do_shape_inference: bool | None


class _Shared11(TypedDict, total=False):
    no_onnxruntime_shape_inference: bool | None


class _Shared12(TypedDict, total=False):
    force_fallback_shape_inference: bool | None


class _Shared13(TypedDict, total=False):
    model_type: Literal["onnx"] | None


class ConvertOptions(
    _Shared0,
    _Shared1,
    _Shared2,
    _Shared3,
    _Shared4,
    _Shared5,
    _Shared6,
    _Shared7,
    _Shared8,
    _Shared9,
    total=False,
):
    to: str | None
    convert_to: str | None
    opset: int | None
    min_opset: int | None
    layout: Literal["nchw", "nhwc"] | None
    as_nchw: Several | None
    no_optimize: bool | None
    optimize: bool | None
    skip_passes: Several | None
    fp16: bool | None
    bf16: bool | None
    fp32: bool | None
    keep_fp32: Several | None
    quantize: Literal["dynamic-int8", "weights-int8", "weights-int4"] | None
    block_size: int | None
    quantize_exclude: Several | None
    int8: bool | None
    int8_max_error: float | None
    calibration_method: Literal["entropy", "minmax", "percentile"] | None
    calib_base_cls: str | None
    calibration_base_class: str | None
    quantile: float | None
    calibration_cache: StrPath | Sequence[StrPath] | None
    calibrate_from: Literal["data", "cache", "random", "any"] | None
    layer_precisions: Several | None
    tensor_dtypes: Several | None
    tensor_datatypes: Several | None
    paddle_layout: Literal["current", "legacy", "legacy-pytorch"] | None
    params_merge: bool | None
    trt_min_shapes: Several | None
    trt_opt_shapes: Several | None
    trt_max_shapes: Several | None
    tf32: bool | None
    sparse_weights: bool | None
    refittable: bool | None
    strip_plan: bool | None
    weight_streaming: bool | None
    version_compatible: bool | None
    exclude_lean_runtime: bool | None
    direct_io: bool | None
    error_on_timing_cache_miss: bool | None
    disable_compilation_cache: bool | None
    trt_safety_restricted: bool | None
    use_dla: bool | None
    allow_gpu_fallback: bool | None
    builder_optimization_level: int | None
    max_aux_streams: int | None
    engine_capability: str | None
    hardware_compatibility_level: str | None
    runtime_platform: str | None
    tiling_optimization_level: str | None
    profiling_verbosity: str | None
    pool_limit: Several | None
    memory_pool_limit: Several | None
    preview_features: Several | bool | None
    tactic_sources: Several | bool | None
    compute_capabilities: Several | None
    use_gpu: bool | None
    load_timing_cache: StrPath | Sequence[StrPath] | None
    save_timing_cache: StrPath | Sequence[StrPath] | None
    plugins: Several | None
    onnx_flags: Several | bool | None
    plugin_instancenorm: bool | None
    trt_outputs: Several | None
    trt_exclude_outputs: Several | None
    tensor_formats: Several | None
    mark_debug: Several | None
    mark_unfused_tensors_as_debug_tensors: bool | None
    trt_network_postprocess_script: Several | None
    trt_npps: Several | None
    trt_config_script: StrPath | Sequence[StrPath] | None
    trt_config_postprocess_script: Several | None
    trt_cpps: Several | None
    strongly_typed: bool | None
    precision_constraints: str | None
    check: bool | None
    check_shapes: Several | None
    data_shapes: Several | None
    keep_unsupported: bool | None
    keep_as: Several | None


class InspectOptions(_Shared1, _Shared4, _Shared6, _Shared7, _Shared8, _Shared9, _Shared10, _Shared11, total=False):
    show: Several | None
    list_unbounded_dds: bool | None


class CompareOptions(_Shared0, _Shared3, _Shared4, _Shared5, _Shared6, _Shared7, _Shared8, _Shared9, total=False):
    load_outputs: Several | None
    load_results: Several | None
    in_framework: bool | None
    save_inputs: StrPath | Sequence[StrPath] | None
    save_input_data: StrPath | Sequence[StrPath] | None


class ExtractOptions(
    _Shared0,
    _Shared2,
    _Shared5,
    _Shared6,
    _Shared7,
    _Shared8,
    _Shared9,
    _Shared10,
    _Shared11,
    _Shared12,
    _Shared13,
    total=False,
):
    model_input_shapes: Several | None
    model_inputs: Several | None


class InsertOptions(_Shared0, _Shared2, _Shared7, _Shared8, _Shared9, _Shared10, _Shared11, _Shared13, total=False):
    op: str | None
    name: str | None
    attrs: Several | None


class RemoveOptions(_Shared0, _Shared2, _Shared9, _Shared10, _Shared13, total=False):
    nodes: Several | None
    ops: Several | None
    keep_input: int | None


class MergeOptions(_Shared0, _Shared2, _Shared9, _Shared13, total=False):
    connect: Several | None
    keep_connected: bool | None
    prefix: str | None


class SanitizeOptions(
    _Shared0,
    _Shared2,
    _Shared5,
    _Shared6,
    _Shared8,
    _Shared9,
    _Shared11,
    _Shared12,
    _Shared13,
    total=False,
):
    override_input_shapes: Several | None
    override_inputs: Several | None
    exclude_outputs: Several | None
    cleanup: bool | None
    toposort: bool | None
    set_unbounded_dds_upper_bound: Several | None
    fold_constants: bool | None
    no_fold_shapes: bool | None
    fold_size_threshold: int | str | None
    num_passes: int | None
    num_const_fold_passes: int | None
    partitioning: Literal["basic", "recursive"] | None
    no_per_pass_shape_inference: bool | None
    no_shape_inference: bool | None


class PruneOptions(_Shared0, _Shared2, _Shared9, _Shared13, total=False):
    pass


class WeightStripOptions(_Shared0, _Shared2, _Shared9, _Shared13, total=False):
    exclude_list: StrPath | Sequence[StrPath] | None


class WeightReconstructOptions(_Shared0, _Shared2, _Shared9, _Shared13, total=False):
    weights_from: StrPath | Sequence[StrPath] | None
