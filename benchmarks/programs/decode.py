"""Prints, as JSON, how fast the zoo's Llama reads its weights over a whole `generate`, beside the GPU's bandwidth."""

import json
import statistics
import time
from collections.abc import Callable

import torch
import transformers
from steps import generation
from zoo import LLAMA_1B, language_model

TOKENS = 256


def seconds(call: Callable[[], object]) -> float:
    """The median of five calls, after three."""
    times = []
    for _ in range(8):
        torch.cuda.synchronize()
        start = time.perf_counter()
        call()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times[3:])


with torch.device("cuda"):
    model = language_model(transformers.LlamaConfig(**LLAMA_1B), torch.bfloat16)
    step, block = generation(model, TOKENS, input_ids=torch.randint(0, 128256, (1, 128))), torch.zeros(2**31)
token_s, bandwidth = seconds(step) / TOKENS, 2 * block.nbytes / seconds(block.neg)
read = sum(weight.nbytes for weight in model.parameters()) / token_s
print(json.dumps({"token_ms": 1e3 * token_s, "read": read, "bandwidth": bandwidth, "share": read / bandwidth}))
