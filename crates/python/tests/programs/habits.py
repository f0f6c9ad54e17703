"""What programs do to their models. Each habit runs after a few ordinary steps, and saves all that it can see.

On the CPU, each runs in a fork of one warm process. A GPU cannot be shared so, and the arguments then name one habit.
"""

import copy
import io
import os
import pickletools
import sys
import zipfile

import torch
from network import DEVICE, Block, batch, start, step

HABITS = {}


def habit(function):
    HABITS[function.__name__] = function


def gradients(model):
    return {name: weight.grad for name, weight in model.named_parameters()}


@habit
def trains(model, optimizer):
    return [step(model, optimizer)["loss"] for _ in range(10)], torch.rand(3, device=DEVICE)


@habit
def keeps_tensors(model, optimizer):
    kept = []
    for _ in range(4):
        output = model(*batch())
        output["loss"].backward()
        kept.append((output, gradients(model)))
        optimizer.zero_grad()
    return kept, [tensor.stride() for tensor in output.values()]


@habit
def saves(model, optimizer):
    file = io.BytesIO()
    torch.save((model, optimizer), file)
    pickled = zipfile.ZipFile(file).read("archive/data.pkl")
    words = sorted({word for _, word, _ in pickletools.genops(pickled) if isinstance(word, str) and not word.isdigit()})
    state = optimizer.state_dict()
    return words, state, [str(entry["step"].device) for entry in state["state"].values()]


@habit
def adds_a_hook(model, optimizer):
    seen = []
    handle = model.blocks[1].linear.register_forward_hook(lambda _, __, output: seen.append(output.detach()))
    step(model, optimizer)
    handle.remove()
    return seen, step(model, optimizer)


@habit
def adds_other_hooks(model, optimizer):
    seen = []
    model.head.weight.register_hook(lambda gradient: seen.append(gradient.clone()))
    optimizer.register_step_post_hook(lambda *_: seen.append("stepped"))
    step(model, optimizer)
    model.register_forward_pre_hook(lambda *_: seen.append("called"))
    model.blocks[0].register_full_backward_hook(lambda _, __, outputs: seen.append(outputs[0].clone()))
    step(model, optimizer)
    return seen


@habit
def accumulates(model, optimizer):
    for _ in range(3):
        (model(*batch())["loss"] / 3).backward()
    return gradients(model)


@habit
def adds_two_losses(model, optimizer):
    (model(*batch())["loss"] + 2 * model(*batch())["loss"]).backward()
    return gradients(model)


@habit
def evaluates(model, optimizer):
    with torch.no_grad():
        evaluated = model.eval()(*batch())
    model.train().blocks[0].norm.eval()
    frozen = step(model, optimizer)
    return evaluated, frozen, step(model.train(), optimizer)


@habit
def edits_weights(model, optimizer):
    model.head.weight.data.mul_(2)
    first = step(model, optimizer)
    model.head.bias.data = torch.ones(10, device=DEVICE)
    second = step(model, optimizer)
    model.embedding.weight.requires_grad_(False)
    return first, second, step(model, optimizer)


@habit
def edits_attributes(model, optimizer):
    model.blocks[0].scale = 2.0
    first = step(model, optimizer)
    model.blocks[0].scale, model.blocks[1].dropout.p = 0.5, 0.5
    optimizer.param_groups[0]["lr"] = 0.1
    return first, step(model, optimizer)


@habit
def replaces_layers(model, optimizer):
    model.blocks[0] = Block().to(DEVICE)
    first = step(model, optimizer)
    model.blocks[1] = torch.nn.Identity()
    return first, step(model, optimizer)


@habit
def copies(model, optimizer):
    twin = copy.deepcopy(model)
    twin.head.weight.data.neg_()
    outputs = [each(*batch()) for each in (twin, model, twin)]
    sum(output["loss"] for output in outputs).backward()
    return outputs, gradients(twin), gradients(model)


@habit
def takes_second_derivatives(model, optimizer):
    loss = model(*batch())["loss"]
    (gradient,) = torch.autograd.grad(loss, model.blocks[0].linear.weight, create_graph=True)
    (loss + gradient.square().sum()).backward()
    return gradients(model)


@habit
def goes_back_twice(model, optimizer):
    loss = model(*batch())["loss"]
    loss.backward(retain_graph=True)
    loss.backward()
    try:
        loss.backward()
    except RuntimeError as error:
        return gradients(model), "a second time" in str(error)


@habit
def differentiates_other_outputs(model, optimizer):
    output = model(*batch())
    (output["loss"] + output["logits"].square().mean() + output["aside"].sum()).backward()
    return gradients(model)


@habit
def retains_a_gradient(model, optimizer):
    output = model(*batch())
    output["logits"].retain_grad()
    output["loss"].backward()
    return output["logits"].grad, gradients(model)


@habit
def reads_wide_logits_after_a_step(model, optimizer):
    words = [step(model, optimizer)["words"] for _ in range(4)]
    model.vocabulary.weight.data.zero_()
    words[1].detach().numpy(force=True)
    return words[0].argmax(1), type(words[1]).__name__, torch.cat(words[1:3]), torch.as_tensor(words[3], dtype=float)


@habit
def differentiates_wide_logits(model, optimizer):
    output = model(*batch())
    (output["loss"] + output["words"].square().mean()).backward()
    return gradients(model)


@habit
def retains_the_gradient_of_wide_logits(model, optimizer):
    output = model(*batch())
    output["words"].retain_grad()
    output["loss"].backward()
    return output["words"].grad, gradients(model)


@habit
def asks_for_the_gradients_of_logits(model, optimizer):
    output = model(*batch())
    return torch.autograd.grad(output["loss"] + output["words"].square().mean(), [output["logits"], output["words"]])


@habit
def hooks_wide_logits(model, optimizer):
    output = model(*batch())
    output.pop("words").register_hook(lambda gradient: gradient.clamp(min=-0.01))
    output["loss"].backward()
    return gradients(model)


@habit
def overwrites_an_output(model, optimizer):
    output = model(*batch())
    output["logits"].data.zero_()
    output["words"].data.zero_()
    output["aside"].mul_(2)
    output["loss"].backward()
    return gradients(model)


@habit
def sends_a_short_batch(model, optimizer):
    return step(model, optimizer, 7), step(model, optimizer)


@habit
def asks_for_determinism(model, optimizer):
    torch.use_deterministic_algorithms(True, warn_only=True)
    return step(model, optimizer)


@habit
def checkpoints(model, optimizer):
    loss = torch.utils.checkpoint.checkpoint(lambda *inputs: model(*inputs)["loss"], *batch(), use_reentrant=False)
    loss.backward()
    return gradients(model)


@habit
def traces(model, optimizer):
    return [node.op for node in torch.fx.symbolic_trace(model).graph.nodes], step(model, optimizer)


@habit
def relies_on_a_distribution_to_reject_nans(model, optimizer):
    try:
        torch.distributions.Categorical(logits=model(*batch())["logits"] * torch.nan)
    except ValueError:
        return "rejected"


def frames():
    """How many frames Dynamo has traced."""
    return sys.modules["torch._dynamo"].utils.counters["frames"]["total"]


def main(folder, *names):
    model, optimizer = start()
    # A process that has run a backward pass cannot fork.
    for _ in range(3):
        model(*batch())
    for name in names or HABITS:
        if names or not os.fork():
            for _ in range(4):
                output = step(model, optimizer)
            before = frames()
            seen = HABITS[name](model, optimizer)
            facts = {"node": type(output["loss"].grad_fn).__name__, "traced": frames() - before}
            facts["defers"] = type(output["words"]) is not torch.Tensor
            torch.save({"seen": (seen, model.state_dict()), **facts}, f"{folder}/{name}.pt")
            os._exit(0)
        os.wait()


if __name__ == "__main__":
    main(*sys.argv[1:])
