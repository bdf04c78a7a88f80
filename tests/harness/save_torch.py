"""Saves the PyTorch models that the manual's commands name, in the current folder."""

import torch
import transformers
from torch import nn


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.linear = nn.Conv2d(3, 4, 3, 4), nn.Linear(4, 2)

    def forward(self, x):
        return self.linear(self.conv(x.permute(0, 3, 1, 2) if x.shape[3] == 3 else x).relu().mean((2, 3)))


class Convolution(nn.Conv2d):
    def forward(self, x):
        return self._conv_forward(x, self.weight, self.bias)


class Detector(nn.Module):
    def forward(self, x: torch.Tensor, sr: int):
        return x.abs().mean(1) if sr == 16000 else x[:, ::2].abs().mean(1)


x = torch.randn(1, 224, 224, 3)
torch.export.save(torch.export.export(Network().eval(), (x,)), "model.pt2")
torch.jit.trace(Network().eval(), x).save("traced.pt")
torch.jit.script(Convolution(3, 4, 3).eval()).save("scripted.pt")
torch.jit.script(Detector().eval()).save("silero_vad.jit")

sizes = {"vocab_size": 64, "hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
transformers.LlamaForCausalLM(transformers.LlamaConfig(**sizes)).save_pretrained("SmolLM2-135M-Instruct")
