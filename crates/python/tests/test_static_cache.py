"""A model whose attention the program has replaced must never show it the cache of fixed size."""

from types import SimpleNamespace

import pytest
from regions import learner
from user import torch

transformers = pytest.importorskip("transformers")

LAST_LENGTH = None
TOTAL = torch.zeros(())


def set_global(module, keys, weights, log):
    global LAST_LENGTH
    LAST_LENGTH = keys.shape[2]


HABITS = {
    "keeps the weights": lambda module, keys, weights, log: setattr(module, "weights", weights),
    "lists the lengths": lambda module, keys, weights, log: log.lengths.append(keys.shape[2]),
    "sets a global": set_global,
    "prints": lambda module, keys, weights, log: print(keys.shape[2]),
}


@pytest.fixture
def decoding(monkeypatch, capsys):
    """What a program with some habit in its attention sees of a text: plain, or with these graphs for its steps."""
    from transformers.models.llama import modeling_llama

    from kernsmith_torch.calls import Call
    from kernsmith_torch.changes import static_cache
    from kernsmith_torch.region import Region, Scope
    from kernsmith_torch.serving import Regions

    attend = modeling_llama.eager_attention_forward
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2, "num_hidden_layers": 1}
    config = transformers.LlamaConfig(**sizes, vocab_size=50, attn_implementation="eager")
    model, prompt = transformers.LlamaForCausalLM(config).eval(), torch.tensor([[3, 4, 5]])

    def decode(habit, graphs=None):
        log, regions = SimpleNamespace(lengths=[]), Regions()

        def attention(module, query, keys, *args, **kwargs):
            output, weights = attend(module, query, keys, *args, **kwargs)
            habit(module, keys, weights, log)
            return output, weights

        def call(_, **kwargs):
            if not regions.classes and static_cache.decoded_length(kwargs):
                graphs.has_other_arguments = True
                regions.add(Region(Scope.of(Call(model, (), static_cache.without_cache(kwargs))), graphs), capacity=512)
            return regions.handle(model, (), kwargs)

        torch._dynamo.reset()
        monkeypatch.setattr(modeling_llama, "eager_attention_forward", attention)
        monkeypatch.setattr(type(model), "_compiled_call_impl", graphs and call)
        with static_cache.generating():
            text = model.generate(prompt, min_new_tokens=5, max_new_tokens=5, pad_token_id=0).tolist()
        weights = vars(model.model.layers[0].self_attn).pop("weights", prompt)
        return text, weights.shape, log.lengths, LAST_LENGTH, capsys.readouterr().out

    return decode


@pytest.mark.parametrize("habit", HABITS)
def test_a_trial_gives_no_static_cache_to_attention_that(habit, decoding, tmp_path):
    from kernsmith_torch.optimize.verify import Rejected

    graphs = learner(tmp_path)
    assert decoding(HABITS[habit], graphs) == decoding(HABITS[habit])
    with pytest.raises(Rejected, match="as one graph" if habit == "prints" else "changes Python objects"):
        graphs.compile(channels_last=False)


@pytest.mark.parametrize("habit", HABITS)
def test_a_graph_that_was_verified_for_another_program_is_not_served_to_attention_that(habit, decoding, tmp_path):
    from kernsmith_torch.graph import Graphs

    def nothing(*_):
        pass

    verified = learner(tmp_path)
    assert decoding(nothing, verified) == decoding(nothing) and (verified.calls, verified.obstacle) == (4, None)
    assert decoding(HABITS[habit], Graphs(tmp_path, dict.fromkeys(verified.observed))) == decoding(HABITS[habit])


def test_a_trial_gives_no_static_cache_to_attention_that_keeps_a_statistic_in_a_tensor(decoding, tmp_path):
    from kernsmith_torch.optimize.verify import Rejected

    graphs = learner(tmp_path)
    decoding(lambda module, keys, weights, log: TOTAL.add_(weights.mean()), graphs)
    with pytest.raises(Rejected, match="writes to a tensor"):
        graphs.compile(channels_last=False)
