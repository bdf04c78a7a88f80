"""`convert --check` on modules that return containers."""

import pytest
import torch
import transformers

from harness.program import checked


def test_a_model_output_of_transformers(tmp_path):
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    model = transformers.BertModel(transformers.BertConfig(vocab_size=99, **sizes)).eval()
    torch.export.save(torch.export.export(model, (torch.randint(99, (2, 5)),)), tmp_path / "model.pt2")
    result = checked(tmp_path / "model.pt2", tmp_path)
    assert result["match"] and [y["shape"] for y in result["outputs"]] == [[2, 5, 8], [2, 8]]


class Rows(torch.nn.Module):
    def forward(self, x):
        rows = []
        for i in range(x.shape[0]):
            rows.append(x[i] * i)
        return [x.sin(), x.cos()], rows, x.sum()


def test_a_list_whose_length_follows_the_input(tmp_path):
    torch.jit.script(Rows().eval()).save(tmp_path / "model.pt")
    result = checked(tmp_path / "model.pt", tmp_path, "--input-shapes", "x:[n,3]")
    shapes = [y["shape"] for y in result["outputs"] if y["input_set"] == 1]
    assert result["match"] and shapes == [[2, 3], [2, 3], [], [3], [3], []]


class Maybe(torch.nn.Module):
    def forward(self, x) -> tuple[torch.Tensor | None, torch.Tensor]:
        return (x.cos() if x.shape[0] > 1 else None), x.sin()


def test_an_output_that_may_be_none(tmp_path):
    torch.jit.script(Maybe().eval()).save(tmp_path / "model.pt")
    result = checked(tmp_path / "model.pt", tmp_path, "--input-shapes", "x:[n,3]")
    assert result["match"] and [y["input_set"] for y in result["outputs"]] == [0, 0, 1, 1, 1]


def test_an_export_leaves_its_training_mode_on_both_sides(tmp_path):
    network = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.BatchNorm1d(4), torch.nn.Dropout())
    torch.export.save(torch.export.export(network, (torch.randn(3, 4),)), tmp_path / "model.pt2")
    assert checked(tmp_path / "model.pt2", tmp_path, "--training-mode", "eval")["match"]


class Recurrent(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = torch.nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)
        self.lstm = torch.nn.LSTM(4, 6, batch_first=True)

    def forward(self, x, encodes: bool):
        steps, (state, _) = self.lstm(self.encoder(x) if encodes else x)
        return {"last": steps[:, -1].relu(), "state": state}


@pytest.mark.parametrize("encodes", [False, True])
def test_an_export_that_fails_on_another_batch_runs_it_in_pieces(encodes, tmp_path):
    program = torch.export.export(Recurrent().eval(), (torch.randn(1, 5, 4), encodes))
    torch.export.save(program, tmp_path / "model.pt2")
    result = checked(tmp_path / "model.pt2", tmp_path, "--batch-size", "N")
    assert result["match"] and [y["shape"] for y in result["outputs"]] == [[1, 6], [1, 1, 6], [2, 6], [1, 2, 6]]


def test_some_of_a_programs_own_outputs(tmp_path):
    torch.export.save(torch.export.export(Recurrent().eval(), (torch.randn(1, 5, 4), False)), tmp_path / "model.pt2")
    result = checked(tmp_path / "model.pt2", tmp_path, "--outputs", "state", "select")
    assert result["match"] and [y["shape"] for y in result["outputs"]] == [[1, 1, 6], [1, 6]]
    torch.jit.script(Rows().eval()).save(tmp_path / "model.pt")
    assert checked(tmp_path / "model.pt", tmp_path, "--input-shapes", "x:[2,3]", "--outputs", "output_1")["match"]
