"""Transformers' own hooks keep no model from being compiled, and the program's still see plain PyTorch."""

import pytest
from user import PROGRAMS, PYTHON, User, assert_same, torch


def test_hidden_states_and_attention_weights_are_the_plain_ones(tmp_path):
    pytest.importorskip("transformers")
    user, program = User(tmp_path), PROGRAMS / "collecting.py"
    optimized = user.optimize(program)
    (decoding,) = (change for change in optimized["changes"] if change["name"] == "static cache")
    assert decoding["reason"].startswith("wrong"), "the weights would be as long as that cache"
    user.call(PYTHON, program, "plain.pt")
    said = user.run(program, "changed.pt").stderr
    assert "BertModel, training" in said and "warning: " not in said, said
    assert_same(torch.load(tmp_path / "changed.pt"), torch.load(tmp_path / "plain.pt"))
