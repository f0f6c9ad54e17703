"""The shorter ways through the host's part of a token, beside Transformers' own."""

import pytest
import regions  # noqa: F401
from user import DEVICES, torch

transformers = pytest.importorskip("transformers")


class Operators(torch.utils._python_dispatch.TorchDispatchMode):
    """Counts the calls that would launch a kernel."""

    count = 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        self.count += not operator.is_view
        return operator(*args, **(kwargs or {}))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("options", "spared"),
    [
        ({"eos_token_id": 5}, 5),
        ({"eos_token_id": [5, 7, 9], "min_new_tokens": 4}, 5),
        ({"eos_token_id": 5, "min_length": 7, "num_beams": 2}, 5),
        ({"eos_token_id": 5, "max_time": 600.0}, 0),
        ({"eos_token_id": None}, 0),
    ],
)
def test_a_served_loop_gives_the_same_text_and_scores_with_fewer_operators(monkeypatch, device, options, spared):
    from transformers.generation import utils

    from kernsmith_torch.changes import token_loop

    for name in ("LogitsProcessorList", "StoppingCriteriaList"):
        monkeypatch.setattr(getattr(utils, name), "__call__", getattr(utils, name).__call__)
    monkeypatch.setattr(utils, "DeferredStopCheck", utils.DeferredStopCheck)
    token_loop.install(utils)
    torch.manual_seed(0)
    config = transformers.GPT2Config(n_layer=1, n_embd=8, n_head=1, vocab_size=16)
    model, prompts = transformers.GPT2LMHeadModel(config).to(device).eval(), torch.randint(16, (6, 3), device=device)
    # Token 5 is made likelier, so that some text ends early whatever the device draws.
    model.lm_head.bias = torch.nn.Parameter(1.5 * (torch.arange(16, device=device) == 5))

    def generate(is_served):
        monkeypatch.setattr(token_loop.thread, "is_served", is_served)
        torch.manual_seed(1)
        outputs = {"return_dict_in_generate": True, "output_scores": True, "output_logits": True}
        with Operators() as operators:
            output = model.generate(prompts, do_sample=True, max_new_tokens=12, pad_token_id=0, **outputs, **options)
        return output, operators.count

    (ours, fewer), (theirs, more) = generate(True), generate(False)
    assert torch.equal(ours.sequences, theirs.sequences)
    assert options["eos_token_id"] is None or (theirs.sequences[:, 3:-1] == 5).any(), "no text ended early"
    assert torch.equal(torch.stack(ours.scores + ours.logits), torch.stack(theirs.scores + theirs.logits))
    assert more - fewer >= spared * (len(ours.scores) - 1)
