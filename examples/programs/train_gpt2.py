"""Trains Hugging Face's GPT-2 on random tokens, and prints its losses and the time of a step as JSON.

It knows nothing of kernsmith. It also runs under torchrun.
"""

import argparse
import json
import os
import statistics
import time

import torch
import torch.distributed as dist
from transformers import GPT2Config, GPT2LMHeadModel

WARM_UP_STEPS = 3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--batch", type=int, default=16)
    parser.add_argument("--length", type=int, default=1024)
    args = parser.parse_args()

    rank, ranks = int(os.environ.get("RANK", "0")), int(os.environ.get("WORLD_SIZE", "1"))
    torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", "0")) % torch.cuda.device_count())
    torch.manual_seed(0)
    config = GPT2Config()
    with torch.device("cuda"):
        model: torch.nn.Module = GPT2LMHeadModel(config).train()
    if ranks > 1:
        # NCCL refuses ranks that share a GPU.
        shares_a_gpu = int(os.environ["LOCAL_WORLD_SIZE"]) > torch.cuda.device_count()
        dist.init_process_group("gloo" if shares_a_gpu else "nccl")
        model = torch.nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-4)

    # Low token numbers are the commonest, so that there is something to learn and the loss falls.
    torch.manual_seed(1 + rank)
    batches = (config.vocab_size ** torch.rand(args.steps, args.batch, args.length, device="cuda")).long() - 1
    losses, seconds = [], []
    for tokens in batches:
        torch.cuda.synchronize()
        start = time.perf_counter()
        with torch.autocast("cuda", dtype=torch.bfloat16):
            loss = model(input_ids=tokens, labels=tokens).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        torch.cuda.synchronize()
        seconds.append(time.perf_counter() - start)
        losses.append(loss.item())

    if rank == 0:
        print(json.dumps({"ms": 1e3 * statistics.median(seconds[WARM_UP_STEPS:] or seconds), "values": losses}))
    if ranks > 1:
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
