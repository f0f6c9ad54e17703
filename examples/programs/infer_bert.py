"""Runs Hugging Face's BERT in f32 with random weights, and prints some outputs and the time of a batch as JSON."""

import argparse
import json
import statistics
import time

import torch
from transformers import BertConfig, BertModel


@torch.inference_mode()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--length", type=int, default=128)
    args = parser.parse_args()

    torch.manual_seed(0)
    config = BertConfig()
    with torch.device("cuda"):
        model = BertModel(config).eval()
        tokens = torch.randint(config.vocab_size, (args.batch, args.length))

    seconds = []
    for _ in range(args.steps):
        torch.cuda.synchronize()
        start = time.perf_counter()
        states = model(input_ids=tokens).last_hidden_state
        torch.cuda.synchronize()
        seconds.append(time.perf_counter() - start)
    print(json.dumps({"ms": 1e3 * statistics.median(seconds), "values": states.amax(dim=(1, 2)).tolist()}))


if __name__ == "__main__":
    main()
