"""Transformers' `generate`, and a hand-written encoder on padded batches of many lengths."""

import sys

import torch
import transformers
from network import DEVICE
from torch import nn


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv = nn.Linear(16, 48)

    def forward(self, x, mask):
        q, k, v = self.qkv(x).view(*x.shape[:2], 3, 2, 8).permute(2, 0, 3, 1, 4)
        x = nn.functional.scaled_dot_product_attention(q, k, v, mask[:, None, None, :]).transpose(1, 2).flatten(2)
        for _ in range(100):
            x = x * 0.999 + 0.001
        return x


torch.manual_seed(0)
sizes = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "vocab_size": 99,
}
# One layer sees everything, and one has a window.
layers = {"num_hidden_layers": 2, "max_window_layers": 1, "use_sliding_window": True, "sliding_window": 75}
model = transformers.Qwen2ForCausalLM(transformers.Qwen2Config(**layers, **sizes)).to(DEVICE).eval()
encoder = Encoder().to(DEVICE).eval()


def generate(prompt, tokens=60, **options):
    prompt = torch.randint(3, 99, (2, prompt), device=DEVICE)[: 2 // options.get("num_beams", 1)]
    mask = torch.ones_like(prompt)
    mask[0, :2] = 0
    lengths = {"min_new_tokens": tokens, "max_new_tokens": tokens, "pad_token_id": 0}
    return model.generate(
        prompt, attention_mask=mask, output_logits=True, return_dict_in_generate=True, **(lengths | options)
    )


@torch.no_grad()
def encode(length, padding=0):
    mask = torch.arange(length, device=DEVICE).expand(3, -1) >= padding
    return encoder(torch.randn(3, length, 16, device=DEVICE), mask)


if len(sys.argv) == 1:
    for _ in range(2):
        generate(8)
        # These make the prompt worth compiling too.
        for _ in range(8):
            generate(8, 1)
        for length in 5 * (5, 9, 1, 12, 20):
            encode(length)
else:
    # The third outgrows the window, and the last reorders the cache.
    outputs = [generate(8), generate(11, do_sample=True), generate(70, 10), generate(8, 10, num_beams=2)]
    # A cache with no windows, which outgrows the static one.
    outputs.append(generate(506, 10, past_key_values=transformers.DynamicCache()))
    # This one stops early, and must have drawn no more numbers than its tokens took.
    outputs.append(generate(8, do_sample=True, min_new_tokens=6, eos_token_id=list(range(3, 30))))
    drawn, cache, watched = torch.rand(3, device=DEVICE), transformers.DynamicCache(), []

    # Keys that are kept from one text must not change with the next.
    kept, other = [], transformers.DynamicCache()
    generate(8, 4, past_key_values=other, logits_processor=[lambda _, it: kept.append(other.layers[0].keys[0]) or it])
    outputs.append(generate(8, 4))

    # Code that was not verified must see the program's own cache.
    def note_length(module, args, kwargs, output):
        watched.append(kwargs["past_key_values"].layers[0].keys.shape[2])

    with model.model.layers[0].self_attn.register_forward_hook(note_length, with_kwargs=True):
        generate(8, 3)
    model.config.num_hidden_layers, model.config.layer_types = 1, model.config.layer_types[:1]
    fewer_layers = generate(8, 2).logits
    model.config.num_hidden_layers, model.config.layer_types = 2, ["full_attention", "sliding_attention"]
    for _ in range(3):
        generate(8, 10)

    def watch(tokens, scores):
        watched.append(cache.get_seq_length())
        if len(watched) == 9:
            model.model.layers[0].self_attn.scaling = 9.0
        return scores

    outputs.append(generate(8, 10, past_key_values=cache, logits_processor=[watch]))
    # Like FlashAttention, this attention gets no mask that hides the future.
    transformers.AttentionInterface.register("unmasked", transformers.AttentionInterface()["sdpa"])
    model.set_attn_implementation("unmasked")
    outputs.append(generate(8, 10))
    caches = [(output.past_key_values, output.past_key_values.layers[0].keys) for output in outputs]
    seen = {
        "generated": [(output.sequences, output.logits) for output in outputs],
        "drawn": drawn,
        "watched": watched,
        "kept": kept,
        "fewer layers": fewer_layers,
        "caches": [(type(cache).__name__, keys, keys.stride(), cache.get_seq_length(1)) for cache, keys in caches],
        "encoded": [encode(9), encode(17), encode(17), encode(17), encode(12, padding=3), encode(40), encode(1)],
    }
    torch.save(seen, sys.argv[1])
