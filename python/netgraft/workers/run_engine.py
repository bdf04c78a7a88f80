"""Opens an engine that is given as a model. That takes a GPU."""

from typing import Any

from . import build_engine
from .common import Arrays, Names, Settings


def import_framework(settings: Settings) -> str:
    with open(settings["path"], "rb") as file:
        is_rtx = file.read(4) == b"vtrt"
    return build_engine.import_framework({"flavor": "rtx" if is_rtx else "classic"})


class Worker:
    obstacle = "an engine keeps none"

    def __init__(self, settings: Settings) -> None:
        from .gpu_engine import GpuEngine

        logger = build_engine.new_logger()
        build_engine.load_own_plugins(logger)
        self.engine = GpuEngine(build_engine.trt, logger, settings["path"])

    def interface(self, _: Any) -> Any:
        return self.engine.interface()

    def outputs(self, inputs: Arrays, names: Names) -> Arrays:
        if self.engine.context is None:
            self.engine.prepare()
        return self.engine.run(inputs, names)
