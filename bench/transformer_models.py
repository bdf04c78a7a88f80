"""Exports the pretrained models of transformers_bench.py: transformer_models.py FOLDER NAME..."""

import sys
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor, nn

NAMES = {
    "smollm": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "resnet": "microsoft/resnet-50",
}
FREE = torch.export.Dim.DYNAMIC


class Decoder(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.model = transformers.AutoModelForCausalLM.from_pretrained(NAMES["smollm"], dtype=torch.float32)

    def forward(self, input_ids: Tensor, attention_mask: Tensor, position_ids: Tensor, past: list[Tensor]) -> Any:
        cache = transformers.DynamicCache()
        for layer in range(len(past) // 2):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        logits = self.model(input_ids, attention_mask, position_ids, cache).logits
        return logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))


class Classifier(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.model = transformers.AutoModelForImageClassification.from_pretrained(NAMES["resnet"])

    def forward(self, image: Tensor) -> Tensor:
        return self.model(image).logits


def exported(name: str) -> torch.export.ExportedProgram:
    ids, tokens = torch.ones(2, 5, dtype=torch.int64), {0: FREE, 1: FREE}
    if name == "resnet":
        return torch.export.export(Classifier().eval(), (torch.rand(1, 3, 224, 224),))
    past = [torch.zeros(2, 3, 4, 64) for _ in range(60)]
    inputs = ids, torch.ones(2, 9, dtype=torch.int64), ids.clone(), past
    return torch.export.export(Decoder().eval(), inputs, dynamic_shapes=(*[tokens] * 3, [{0: FREE, 2: FREE}] * 60))


if __name__ == "__main__":
    for wanted in sys.argv[2:]:
        torch.export.save(exported(wanted), Path(sys.argv[1], f"{wanted}.pt2"))
