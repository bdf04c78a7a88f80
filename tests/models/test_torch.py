"""One network of every torchvision family, and pretrained ones from Hugging Face, against PyTorch."""

import numpy as np
import pytest
import timm
import torch
import torchvision
import transformers
from torch import nn

from harness.torch_cases import FORMS, Function, check

FAMILIES = [
    "alexnet", "convnext_tiny", "densenet121", "efficientnet_b0", "efficientnet_v2_s", "googlenet", "inception_v3",
    "maxvit_t", "mnasnet0_5", "mobilenet_v2", "mobilenet_v3_small", "regnet_x_400mf", "regnet_y_400mf", "resnet18",
    "resnext50_32x4d", "shufflenet_v2_x0_5", "squeezenet1_1", "swin_t", "swin_v2_t", "vgg11_bn", "vit_b_32",
    "wide_resnet50_2", "deeplabv3_mobilenet_v3_large", "fcn_resnet50", "lraspp_mobilenet_v3_large",
]  # fmt: skip


def assert_close(actual, expected):
    """Within a thousandth of the largest value, as rounding errors add up over many layers."""
    for got, wanted in zip(actual, expected, strict=True):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        np.testing.assert_allclose(got, wanted, rtol=0, atol=1e-3 * np.abs(wanted).max())


def first_output(network, x):
    return torch.utils._pytree.tree_leaves(network(x))[0]


@torch.no_grad()
def randomised(name):
    """Returns the network and a batch. Initial weights would hide a dropped term, or the input altogether."""
    torch.manual_seed(0)
    is_segmenter = name in torchvision.models.list_models(torchvision.models.segmentation)
    options = {"weights_backbone": None} if is_segmenter else {}
    if name in ("googlenet", "inception_v3"):
        options = {"init_weights": False, "aux_logits": False}
    network = torchvision.models.get_model(name, **options).eval()
    for parameter in network.parameters():
        if parameter.squeeze().ndim == 1 or not parameter.any():
            parameter.add_(0.05 * torch.randn_like(parameter))
        elif name == "alexnet":
            nn.init.kaiming_normal_(parameter)
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.train().momentum = 1.0
    batch = torch.randn(4, 3, *[96 if is_segmenter else 224] * 2)
    network(batch)
    y = first_output(network.eval(), batch)
    assert (y[0] - y[1]).abs().max() > 1e-2 * y.abs().max()
    return network, batch


def test_every_family_is_listed():
    def families(names):
        return {torchvision.models.get_model_builder(name).__module__ for name in names}

    models = torchvision.models
    assert families(FAMILIES) == families(models.list_models(models) + models.list_models(models.segmentation))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", FAMILIES)
def test_torchvision(name, form, tmp_path):
    network, batch = randomised(name)
    check(network, [batch[:1]], form, tmp_path, compare=assert_close)


class First(Function):
    def forward(self, x):
        return self.function(x)[0]


def resnet():
    return timm.create_model("hf_hub:timm/resnet18.a1_in1k", pretrained=True), torch.randn(2, 3, 224, 224)


def language_model():
    network = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2", use_cache=False)
    return First(network), torch.randint(0, 50000, (2, 12))


def speech_encoder():
    return First(transformers.WhisperModel.from_pretrained("openai/whisper-tiny").encoder), torch.randn(1, 80, 3000)


@pytest.mark.parametrize("form", ["traced", "exported"])
@pytest.mark.parametrize("load", [resnet, language_model, speech_encoder])
def test_pretrained(load, form, tmp_path):
    torch.manual_seed(0)
    network, x = load()
    check(network, [x], form, tmp_path, compare=assert_close)
