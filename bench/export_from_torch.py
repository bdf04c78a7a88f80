"""Networks with random weights. export_from_torch.py NAME FILE exports one, unoptimised and with a free batch size."""

import sys
from typing import Any

import torch
import torchvision
import transformers


def bert() -> tuple[Any, Any]:
    return transformers.BertModel(transformers.BertConfig(), add_pooling_layer=False), torch.randint(1, 1000, (1, 32))


def resnet50() -> tuple[Any, Any]:
    return torchvision.models.resnet50(), torch.randn(1, 3, 224, 224)


def mobilenet_v3() -> tuple[Any, Any]:
    return torchvision.models.mobilenet_v3_small(), torch.randn(1, 3, 224, 224)


def shufflenet_v2() -> tuple[Any, Any]:
    return torchvision.models.shufflenet_v2_x1_0(), torch.randn(1, 3, 224, 224)


def swin_t() -> tuple[Any, Any]:
    return torchvision.models.swin_t(), torch.randn(1, 3, 224, 224)


class Positional(torch.nn.Module):  # type: ignore[misc]
    """Tracing passes every argument that has a default, which the transformers models refuse."""

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network

    def forward(self, x: Any) -> Any:
        result = self.network(x)
        return result if isinstance(result, torch.Tensor) else result[0]


def built(name: str) -> tuple[Any, Any]:
    torch.manual_seed(0)
    makers = (bert, mobilenet_v3, resnet50, shufflenet_v2, swin_t)
    network, example = next(make for make in makers if make.__name__ == name)()
    # Initial biases and scales are all equal, which would let a simplifier share or drop them.
    for parameter in network.parameters():
        if parameter.ndim == 1:
            parameter.add_(0.05 * torch.randn_like(parameter))
    return Positional(network).eval(), example


def export(name: str, path: str) -> None:
    network, example = built(name)
    torch.onnx.export(
        network,
        (example,),
        path,
        dynamo=False,
        opset_version=18,
        input_names=["x"],
        do_constant_folding=False,
        dynamic_axes={"x": {0: "batch"}},
    )


if __name__ == "__main__":
    with torch.no_grad():
        export(*sys.argv[1:])
