"""Runs `netgraft surgeon`, and the real Polygraphy on the same arguments."""

import argparse
import contextlib
import io

import onnx
from onnx import numpy_helper
from polygraphy.logger import G_LOGGER
from polygraphy.tools._main import main
from polygraphy.tools.surgeon import Surgeon as SurgeonTool

from harness.onnx_text import saved
from harness.program import netgraft


def polygraphy(*arguments):
    """Returns what it prints. It runs in this process, because importing it takes longer than any test."""
    printed = io.StringIO()
    G_LOGGER.module_severity = G_LOGGER.INFO
    with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
        status = main([*map(str, arguments), "--log-format", "no-colors"])
    assert status == 0, printed.getvalue()
    return printed.getvalue()


def polygraphy_flags(command):
    tool = next(tool for tool in SurgeonTool().get_subtools()[1] if tool.name == command)
    return set(tool.setup_parser(argparse.ArgumentParser().add_subparsers())._option_string_actions)


def weights_of(model):
    return {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}


def names_of(items):
    return [item.name for item in items]


class Surgeon:
    """`model` is text, a ModelProto or a path; `command` is the subcommand and its flags, split at spaces."""

    def __init__(self, folder):
        self.folder = folder
        self.output = folder / "result.onnx"
        self.log = ""

    def _arguments(self, model, command, output):
        source = saved(model, self.folder) if isinstance(model, str | onnx.ModelProto) else model
        name, *flags = command.split()
        return ["surgeon", name, source, "-o", output, *flags]

    def __call__(self, model, command, check=True):
        self.log = netgraft(*self._arguments(model, command, self.output)).stderr
        if check:
            onnx.checker.check_model(str(self.output), full_check=True)
        return onnx.load(self.output)

    def theirs(self, model, command):
        polygraphy(*self._arguments(model, command, self.folder / "theirs.onnx"))
        return onnx.load(self.folder / "theirs.onnx")

    def refusal(self, model, command, status=1):
        """Returns the message, once it is sure that nothing was written."""
        output = self.folder / "refused.onnx"
        log = netgraft(*self._arguments(model, command, output), status=status).stderr
        assert not output.exists()
        assert not list(self.folder.glob(".netgraft*"))
        return next(line for line in log.splitlines() if line.startswith("[!]"))
