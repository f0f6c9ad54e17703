"""A hand-written network and its training step. Nothing here knows of kernsmith."""

import functools
import logging
import os

import torch
from torch import nn

DEVICE = os.environ.get("DEVICE", "cpu")
# As Transformers does.
logging.Logger.warning_once = functools.cache(lambda logger, message: logger.warning(message))
logger = logging.getLogger(__name__)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.norm, self.dropout = nn.Linear(32, 32), nn.BatchNorm1d(32), nn.Dropout(0.1)
        self.scale = 0.5

    def forward(self, x):
        return x + self.scale * self.dropout(self.norm(self.linear(x)).tanh())


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(50, 32)
        self.blocks = nn.Sequential(Block(), Block())
        self.head, self.unused = nn.Linear(32, 10), nn.Linear(32, 4)
        self.vocabulary = nn.Linear(8, 8200)
        self.task = None

    def forward(self, tokens, labels):
        # As many libraries' models do on their first call.
        if self.task is None:
            self.task = "classification"
        features = self.blocks(self.embedding(tokens))
        logits = self.head(features)
        # Many small operators, so that compiling wins on any machine.
        for _ in range(40):
            logits = logits * 0.999 + 0.001
        words = self.vocabulary(features[:, :8])
        logger.warning_once("no loss was chosen")
        loss = nn.functional.cross_entropy(logits, labels) + nn.functional.cross_entropy(words, tokens)
        return {"loss": loss, "logits": logits, "aside": self.unused(features).t(), "words": words}


def batch(size=24):
    return torch.randint(0, 50, (size,), device=DEVICE), torch.randint(0, 10, (size,), device=DEVICE)


def start():
    torch.manual_seed(0)
    model = Network().to(DEVICE)
    # The bias before a batch norm has a gradient of pure rounding error, which a small `eps` would make steps of.
    return model, torch.optim.AdamW(model.parameters(), lr=1e-2, eps=1e-3)


def step(model, optimizer, size=24):
    output = model(*batch(size))
    output["loss"].backward()
    optimizer.step()
    optimizer.zero_grad()
    return output


if __name__ == "__main__":
    model, optimizer = start()
    for _ in range(int(os.environ.get("STEPS", "40"))):
        step(model, optimizer)
