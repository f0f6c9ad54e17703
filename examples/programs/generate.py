"""Calls Transformers' `generate` on a model with random weights, and prints the time of a token as JSON.

`experts` has the layers of Qwen3-30B-A3B, a mixture of experts. `int4` has those of Llama 3 8B, with 4-bit weights.
"""

import argparse
import json
import statistics
import time
from typing import Any

import torch
import transformers
from torch import Tensor, nn

VOCABULARY, PROMPT = 32000, 16
GROUP, INNER_TILES = 128, 8


class Int4Linear(nn.Module):
    """A linear layer's weights, rounded to 16 levels between the least and the greatest of each group."""

    packed: Tensor
    scales_and_zeros: Tensor

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        groups = weight.float().unflatten(1, (-1, GROUP))
        least, greatest = groups.aminmax(dim=2, keepdim=True)
        scales = (greatest - least) / 15
        codes = ((groups - least) / scales).round().to(torch.uint8).flatten(1)
        pairs = torch.cat((scales, least + 8 * scales), dim=2).transpose(0, 1)
        self.register_buffer(
            "packed", torch._convert_weight_to_int4pack(codes[:, ::2] << 4 | codes[:, 1::2], INNER_TILES)
        )
        self.register_buffer("scales_and_zeros", pairs.to(weight.dtype).contiguous())

    def forward(self, x: Tensor) -> Tensor:
        result = torch._weight_int4pack_mm(x.flatten(0, -2).contiguous(), self.packed, GROUP, self.scales_and_zeros)
        return result.view(*x.shape[:-1], -1)


def build(kind: str, layers: int) -> Any:
    sizes: dict[str, Any] = {"num_hidden_layers": layers, "num_attention_heads": 32, "head_dim": 128}
    if kind == "experts":
        sizes |= {"hidden_size": 2048, "num_key_value_heads": 4, "moe_intermediate_size": 768, "norm_topk_prob": True}
        sizes |= {"num_experts": 128, "num_experts_per_tok": 8}
    else:
        sizes |= {"hidden_size": 4096, "num_key_value_heads": 8, "intermediate_size": 14336}
    family = "qwen3_moe" if kind == "experts" else "llama"
    config = transformers.AutoConfig.for_model(family, vocab_size=VOCABULARY, **sizes)
    automatic: Any = transformers.AutoModelForCausalLM
    model = automatic.from_config(config, dtype=torch.bfloat16).eval()
    if kind == "int4":
        for name, layer in list(model.named_modules()):
            if isinstance(layer, nn.Linear):
                model.set_submodule(name, Int4Linear(layer.weight.detach()))
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=("experts", "int4"))
    parser.add_argument("--layers", type=int, default=4)
    parser.add_argument("--batch", type=int, default=16)
    parser.add_argument("--tokens", type=int, default=32, help="new tokens for each prompt")
    parser.add_argument("--steps", type=int, default=6, help="calls of generate")
    args = parser.parse_args()

    torch.manual_seed(0)
    with torch.device("cuda"):
        model = build(args.model, args.layers)
        prompts = torch.randint(3, VOCABULARY, (args.steps, args.batch, PROMPT))

    seconds, lengths = [], {"min_new_tokens": args.tokens, "max_new_tokens": args.tokens}
    for prompt in prompts:
        start = time.perf_counter()
        text = model.generate(prompt, attention_mask=torch.ones_like(prompt), pad_token_id=0, **lengths).tolist()
        seconds.append((time.perf_counter() - start) / args.tokens)
    print(json.dumps({"ms": 1e3 * statistics.median(seconds), "tokens": text[0][PROMPT:]}))


if __name__ == "__main__":
    main()
