"""The fused step of an optimizer: what it refuses, and what its trial catches."""

import sys
from pathlib import Path

import pytest
from user import DEVICES, torch

sys.path.insert(0, str(Path(__file__).parents[2] / "torch"))


def step_of(optimizer, monkeypatch):
    """The optimizer's next step, which is not taken."""
    from kernsmith_torch.changes import fused_step

    for kind in ("adam", "sgd"):
        for name in (f"_single_tensor_{kind}", f"_multi_tensor_{kind}"):
            module = sys.modules[f"torch.optim.{kind}"]
            monkeypatch.setattr(module, name, getattr(module, name))
    steps = []
    fused_step.handle_steps(steps.append)
    optimizer.step()
    return steps[0]


def weight(*shape, **options):
    result = torch.nn.Parameter(torch.randn(shape, **options))
    result.grad = torch.randn_like(result) / 100
    return result


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("kind", ["SGD", "AdamW"])
def test_a_kernel_that_changes_nothing_is_caught_however_small_the_rate(monkeypatch, device, dtype, kind):
    from kernsmith_torch.optimize import step_trial, verify

    # Too few for a vector, since PyTorch's own kernel for SGD on the CPU has had this fault with more.
    step = step_of(getattr(torch.optim, kind)([weight(7, dtype=dtype, device=device)], lr=1e-9), monkeypatch)
    step_trial.verify_step(step)
    kernel = getattr(torch, f"_fused_{kind.lower()}_")
    monkeypatch.setattr(torch, kernel.__name__, lambda params, *rest, **named: kernel([params[0] * 1], *rest, **named))
    with pytest.raises(verify.Rejected, match="its update is off by 100%"):
        step_trial.verify_step(step)


def test_state_of_another_size_is_left_to_pytorch(monkeypatch):
    grown = weight(8, 4)
    optimizer = torch.optim.AdamW([grown])
    optimizer.step()
    grown.data = torch.zeros(9, 4)
    grown.grad = torch.ones(9, 4)
    assert not step_of(optimizer, monkeypatch).fused()


def test_a_weight_that_is_listed_twice_is_left_to_pytorch(monkeypatch):
    with pytest.warns(UserWarning, match="duplicate"):
        optimizer = torch.optim.Adam(2 * [weight(8, 4)])
    assert not step_of(optimizer, monkeypatch).fused()
