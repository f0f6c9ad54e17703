"""Decodes with a Llama-style model under a CUDA graph, and prints some outputs and the time of a token as JSON.

The model has the sizes of Llama 3.2 1B, in bf16, with random weights and a cache of fixed length.
"""

import argparse
import json
import statistics
import time

import torch
import torch.nn.functional as F
from torch import Tensor, nn

LAYERS, WIDTH, HIDDEN, VOCABULARY = 16, 2048, 8192, 128256
HEADS, KV_HEADS, HEAD = 32, 8, 64
CONTEXT = 256


def rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    first, second = x.chunk(2, dim=-1)
    return x * cos + torch.cat((-second, first), dim=-1) * sin


class Layer(nn.Module):
    def __init__(self, batch: int) -> None:
        super().__init__()
        self.attention_norm, self.mlp_norm = nn.RMSNorm(WIDTH), nn.RMSNorm(WIDTH)
        self.qkv = nn.Linear(WIDTH, (HEADS + 2 * KV_HEADS) * HEAD, bias=False)
        self.out = nn.Linear(WIDTH, WIDTH, bias=False)
        self.gate_and_up = nn.Linear(WIDTH, 2 * HIDDEN, bias=False)
        self.down = nn.Linear(HIDDEN, WIDTH, bias=False)
        self.keys, self.values = torch.zeros(2, batch, KV_HEADS, CONTEXT, HEAD)

    def forward(self, x: Tensor, position: Tensor, cos: Tensor, sin: Tensor, mask: Tensor) -> Tensor:
        heads = self.qkv(self.attention_norm(x)).view(len(x), -1, 1, HEAD)
        query, key, value = heads.split([HEADS, KV_HEADS, KV_HEADS], dim=1)
        self.keys.index_copy_(2, position, rotate(key, cos, sin))
        self.values.index_copy_(2, position, value)
        # The queries that share a key head are the rows of one attention.
        query = rotate(query, cos, sin).view(len(x), KV_HEADS, -1, HEAD)
        x = x + self.out(F.scaled_dot_product_attention(query, self.keys, self.values, mask).reshape(x.shape))
        gate, up = self.gate_and_up(self.mlp_norm(x)).chunk(2, dim=-1)
        return x + self.down(F.silu(gate) * up)


class Llama(nn.Module):
    def __init__(self, batch: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(VOCABULARY, WIDTH)
        self.layers = nn.ModuleList(Layer(batch) for _ in range(LAYERS))
        self.norm = nn.RMSNorm(WIDTH)
        self.head = nn.Linear(WIDTH, VOCABULARY, bias=False)
        self.positions = torch.arange(CONTEXT)
        frequencies = 500000.0 ** (-torch.arange(0, HEAD, 2, dtype=torch.float32) / HEAD)
        self.angles = torch.outer(self.positions.float(), frequencies).repeat(1, 2)

    def forward(self, tokens: Tensor, position: Tensor) -> Tensor:
        x = self.embedding(tokens)
        angles = self.angles.index_select(0, position)
        cos, sin, mask = angles.cos().to(x.dtype), angles.sin().to(x.dtype), (self.positions <= position)[None]
        for layer in self.layers:
            x = layer(x, position, cos, sin, mask)
        return self.head(self.norm(x))


@torch.inference_mode()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=200, choices=range(1, CONTEXT + 1), metavar="STEPS")
    parser.add_argument("--batch", type=int, default=8)
    args = parser.parse_args()

    torch.manual_seed(0)
    torch.set_default_dtype(torch.bfloat16)
    with torch.device("cuda"):
        model = Llama(args.batch)
        # Fixed tokens keep two runs comparable, where one different choice would part them for good.
        text = torch.randint(VOCABULARY, (args.steps, args.batch))
        tokens, position = text[0].clone(), torch.zeros(1, dtype=torch.long)

    model(tokens, position)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        logits = model(tokens, position)

    seconds = []
    for step in range(args.steps):
        tokens.copy_(text[step])
        position.fill_(step)
        torch.cuda.synchronize()
        start = time.perf_counter()
        graph.replay()
        torch.cuda.synchronize()
        seconds.append(time.perf_counter() - start)
    print(json.dumps({"ms": 1e3 * statistics.median(seconds), "values": logits.float().amax(dim=1).tolist()}))


if __name__ == "__main__":
    main()
