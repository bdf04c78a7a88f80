"""Runs many small models through Paddle Inference with its default flags, against ONNX Runtime.

Making a predictor costs more than running one, so models go side by side. Each predictor lives in a process of its
own, because some of Paddle's faults are crashes.
"""

import json
import multiprocessing
import os
import signal
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from harness.backend_cases import side_by_side
from harness.paddle_cases import IS_PIR
from harness.paddle_runs import predictor_for, run_predictor, to_paddle
from harness.program import assert_same

PROGRAMS = ["model.json", "model.pdmodel"] if IS_PIR else ["model.pdmodel"]
BATCH = 8
STOPPED = "stopped"
LAYERS = {"Conv", "ConvTranspose", "Gemm", "MatMul", "Resize", "AveragePool", "GlobalAveragePool", "MaxPool"} | {
    f"{kind}Normalization" for kind in ("Batch", "Instance", "Layer")
}


@dataclass
class Run:
    inputs: dict
    expected: list
    # The operators that have read an empty tensor, and those that have made one from tensors with elements.
    empty_readers: set
    empty_makers: set

    def may_stop(self, program):
        """The manual's limits on tensors with no elements. Wrong values are never allowed."""
        if any(value.size == 0 for value in self.inputs.values()):
            return True
        if program == "model.json":
            return "Slice" in self.empty_makers and bool(self.empty_readers & LAYERS)
        return bool(self.empty_makers | self.empty_readers)


@dataclass
class Trial:
    name: str
    model: onnx.ModelProto
    runs: list


@dataclass
class Findings:
    counts: Counter = field(default_factory=Counter)
    failures: list = field(default_factory=list)
    refusals: dict = field(default_factory=dict)


def _add_prefix(graph, prefix):
    for item in (*graph.input, *graph.output, *graph.initializer, *graph.value_info):
        item.name = prefix + item.name
    for info in (*graph.input, *graph.output, *graph.value_info):
        for dim in info.type.tensor_type.shape.dim:
            if dim.dim_param:
                dim.dim_param = prefix + dim.dim_param
    for node in graph.node:
        node.input[:], node.output[:] = (
            [name and prefix + name for name in names] for names in (node.input, node.output)
        )
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _add_prefix(attribute.g, prefix)


def _has_empty(event, side):
    return any(0 in shape for typed in event["args"].get(side, []) for shape in typed.values())


def trial_of(name, model, feeds, folder):
    """The runtime's profile tells which runs have an empty tensor, in subgraphs too."""
    _add_prefix(model.graph, f"{name}_")
    feeds = [{f"{name}_{key}": value for key, value in feed.items()} for feed in feeds]
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    # Two sizes may share a label and still differ.
    options.enable_mem_reuse = False
    options.enable_profiling, options.profile_file_prefix = True, str(folder / "profile")
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    results = [session.run(None, feed) for feed in feeds]
    profile = Path(session.end_profiling())
    # An output that never has elements is refused.
    for index in reversed(range(len(results[0]))):
        if len(results[0]) > 1 and all(outputs[index].size == 0 for outputs in results):
            for outputs in (model.graph.output, *results):
                del outputs[index]
    runs = [Run(feed, expected, set(), set()) for feed, expected in zip(feeds, results, strict=True)]
    waiting = iter(runs)
    run = next(waiting)
    for event in json.loads(profile.read_text()):
        if event["name"] == "model_run":
            run = next(waiting, None)
        elif _has_empty(event, "input_type_shape"):
            run.empty_readers.add(event["args"]["op_name"])
        elif _has_empty(event, "output_type_shape"):
            run.empty_makers.add(event["args"]["op_name"])
    profile.unlink()
    return Trial(name, model, runs)


def _predict_all(program, feeds, environment, pipe):
    os.environ.update(environment)
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    # Otherwise a kernel that oneDNN has built for one model can hide the fault of another.
    os.environ["ONEDNN_PRIMITIVE_CACHE_CAPACITY"] = "0"
    signal.alarm(40)
    try:
        predictor = predictor_for(program, program.with_suffix(".pdiparams"))
        for feed in feeds:
            pipe.send(list(run_predictor(predictor, feed).values()))
    except Exception as error:
        pipe.send(" ".join(str(error).split()).replace("In user code: ", "")[-600:])


def predictions(program, feeds):
    """The outputs of each run. If Paddle stops, the last item says why."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["paddle.inference", "onnx", "onnxruntime", __name__])
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_predict_all, args=(program, feeds, dict(os.environ), sender))
    process.start()
    sender.close()
    results = []
    try:
        while True:
            results.append(receiver.recv())
    except EOFError:
        process.join()
    return [*results, f"exit code {process.exitcode}"] if process.exitcode else results


def _faults(program, chosen):
    """`chosen` has the runs of each trial in the program. Returns what is wrong, by the trial's position."""
    rounds = [[runs[index % len(runs)] for runs in chosen] for index in range(max(map(len, chosen)))]
    feeds = [{name: value for run in runs for name, value in run.inputs.items()} for runs in rounds]
    faults = {}
    for index, results in enumerate(predictions(program, feeds)):
        if isinstance(results, str):
            return dict.fromkeys(range(len(chosen)), f"{STOPPED} in run {index}: {results}") | faults
        for position, run in enumerate(rounds[index]):
            own, results = results[: len(run.expected)], results[len(run.expected) :]
            try:
                assert_same(own, run.expected)
            except AssertionError as error:
                shapes = [[np.shape(y) for y in values] for values in (own, run.expected)]
                faults.setdefault(position, f"wrong in run {index}: {shapes} {' '.join(str(error).split())[:200]}")
    return faults


def _write(trials, folder, flags):
    """Returns the message of a refusal."""
    onnx.save(side_by_side(trials), folder / "source.onnx")
    done = to_paddle(folder / "source.onnx", folder, *flags, status=None)
    return f"exit {done.returncode}: {done.stderr}" if done.returncode else None


def _check_together(trials, program, folder, flags, findings):
    """The runs that must work."""
    if refusal := _write(trials, folder, flags):
        findings.failures.append(f"{[trial.name for trial in trials]}: {refusal}")
        return
    chosen = [[run for run in trial.runs if not run.may_stop(program)] for trial in trials]
    faults = _faults(folder / "inference_model" / program, chosen)
    if len(trials) > 1 and any(fault.startswith(STOPPED) for fault in faults.values()):
        known = len(findings.failures)
        for half in (trials[: len(trials) // 2], trials[len(trials) // 2 :]):
            _check_together(half, program, folder, flags, findings)
        if len(findings.failures) == known:
            findings.failures.append(f"{[trial.name for trial in trials]} together, {program}: {faults[0]}")
        return
    findings.failures += [f"{trials[position].name}, {program}: {fault}" for position, fault in faults.items()]
    findings.counts["runs"] += sum(map(len, chosen))


def _check_alone(trial, folder, findings):
    """The runs that may stop. The trial is written already."""
    for program in PROGRAMS:
        if runs := [run for run in trial.runs if run.may_stop(program)]:
            fault = _faults(folder / "inference_model" / program, [runs[:1]]).get(0, "")
            findings.counts[f"{program} on empty tensors: {'stopped' if fault.startswith(STOPPED) else 'ran'}"] += 1
            if fault and not fault.startswith(STOPPED):
                findings.failures.append(f"{trial.name}, {program}, on empty tensors: {fault}")


def check_trials(trials, folder, *flags):
    findings, alike = Findings(), defaultdict(list)
    for trial in trials:
        if refusal := _write([trial], folder, flags):
            findings.refusals[trial.name] = refusal
            continue
        findings.counts["models"] += 1
        _check_alone(trial, folder, findings)
        for program in PROGRAMS:
            if not all(run.may_stop(program) for run in trial.runs):
                alike[program, trial.model.opset_import[0].version].append(trial)
    for (program, _), group in alike.items():
        for start in range(0, len(group), BATCH):
            _check_together(group[start : start + BATCH], program, folder, flags, findings)
    return findings
