import pytest
import tensorrt_rtx as trt

from netgraft.workers.parsed_network import ParsedNetwork

LOGGER = trt.Logger(trt.Logger.INTERNAL_ERROR)


class Parsed:
    """An ONNX file in TensorRT for RTX."""

    def __init__(self, file):
        self.builder = trt.Builder(LOGGER)
        self.network = self.builder.create_network(0)
        self.parser = trt.OnnxParser(self.network, LOGGER)
        self.is_parsed = self.parser.parse_from_file(str(file))

    def builds(self):
        config = self.builder.create_builder_config()
        config.num_compute_capabilities = 1
        config.set_compute_capability(trt.ComputeCapability.SM89, 0)
        return self.is_parsed and self.builder.build_serialized_network(self.network, config) is not None

    def evaluator(self):
        assert self.is_parsed, self.parser.get_error(0)
        return ParsedNetwork(trt, self.network)

    def run(self, inputs):
        names = [self.network.get_output(i).name for i in range(self.network.num_outputs)]
        return list(self.evaluator().run(inputs, names).values())


@pytest.fixture
def parsed():
    return Parsed
