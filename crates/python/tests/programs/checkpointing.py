"""Trains a model with dropout under Transformers' gradient checkpointing. An argument names a file for what it saw."""

import sys

import torch
import transformers
from network import DEVICE

torch.manual_seed(0)
model = transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=1, n_embd=16, n_head=2, vocab_size=50)).to(DEVICE)
model.gradient_checkpointing_enable()
seen = []
for step in range(6):
    tokens = torch.randint(50, (2, 9), device=DEVICE)
    # The last batch is padded, so its mask matters.
    mask = torch.ones_like(tokens).index_fill(1, torch.tensor(2, device=DEVICE), int(step < 5 or len(sys.argv) == 1))
    loss = model(tokens, attention_mask=mask, labels=tokens, use_cache=False).loss
    loss.backward()
    seen.append((loss, [weight.grad for weight in model.parameters()], torch.rand(1, device=DEVICE)))
    model.zero_grad()
if len(sys.argv) > 1:
    torch.save(seen, sys.argv[1])
