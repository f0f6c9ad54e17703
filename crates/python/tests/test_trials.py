"""The parts of `optimize` that judge a change: the run in a wider type, the distance, and the race."""

import contextlib
import itertools
import sys
from types import SimpleNamespace

import pytest
from regions import learn
from user import DEVICES, torch


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    """These tests also run without the package, and so without `conftest.py`."""
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("device", DEVICES)
def test_fp8_products_have_a_wider_form_with_every_kind_of_scale(device):
    from kernsmith_torch.optimize.precision import _Precision

    with torch.device(device):
        a, b, bias = (torch.randint(-2, 3, shape).float() for shape in ((4, 512), (256, 512), (256,)))
        by_tensor, by_row = (torch.rand(()), torch.rand(())), (torch.rand(4, 1), torch.rand(1, 256))
        by_block = torch.rand(4, 4).T, torch.rand(2, 4).T
    spread = by_block[0].repeat_interleave(128, 1), torch.kron(by_block[1].contiguous(), a.new_ones(128, 128))
    factors = a.to(torch.float8_e4m3fn), b.to(torch.float8_e4m3fn).T
    for scales, (of_a, of_b) in ((by_tensor, by_tensor), (by_row, by_row), (by_block, spread)):
        with _Precision(torch.float64):
            result = torch._scaled_mm(*factors, *scales, bias=bias.bfloat16(), out_dtype=torch.bfloat16)
        torch.testing.assert_close(result, (a.double() * of_a) @ (b.T.double() * of_b) + bias)


@pytest.mark.parametrize(
    "shapes", [((16, 8), (3, 8, 4)), ((8, 16), (16, 4)), ((3, 4, 8), (8, 16)), ((3, 4, 8), (3, 8, 4))]
)
def test_grouped_products_have_a_form_in_f64(shapes):
    from kernsmith_torch.optimize.precision import _Precision

    a, b = (torch.randint(-2, 3, shape).float() for shape in shapes)
    ends = torch.tensor([4, 4, 16], dtype=torch.int32) if min(a.dim(), b.dim()) == 2 else None
    with _Precision(torch.float64):
        result = torch._grouped_mm(a, b, ends)
    torch.testing.assert_close(result, torch._grouped_mm(a, b, ends).double(), rtol=0, atol=0)


def test_tensors_of_every_floating_type_have_a_distance():
    from kernsmith_torch.optimize.verify import distance

    for dtype in (torch.float8_e4m3fn, torch.float8_e5m2, torch.bfloat16, torch.complex64):
        assert distance(torch.tensor([3.0, 5.0]).to(dtype), torch.tensor([3.0, 0.0]).to(dtype)) == pytest.approx(5 / 3)


@pytest.mark.parametrize(
    ("seconds", "is_won"),
    [([0.7, 0.7, 3.0, 0.7, 3.0, *[0.7] * 10], True), ([0.7, 0.7, 1.3, 1.3, 0.7], False), ([0.99], False)],
    ids=["disturbed at first", "often slower", "level"],
)
def test_a_race_needs_a_lead_that_chance_does_not_explain(seconds, is_won):
    from kernsmith_torch.optimize.race import race

    times = itertools.chain([1.0], itertools.cycle(seconds))
    assert race(lambda: 1.0, lambda: next(times)).is_won == is_won


@pytest.mark.parametrize(
    ("launched_s", "earlier_s", "gib", "is_needless"),
    [
        ([1.3], 1.0, 12, True),
        ([1.3, 1.0, 1.3, 1.3, 1.3], 1.3, 12, True),
        ([1.3], 1.3, 12, False),
        ([1.3], 1.0, 10.5, False),
    ],
    ids=["quiet earlier", "quiet in one round", "always slower", "little memory"],
)
def test_cuda_graphs_take_no_memory_for_a_gain_that_only_a_busy_host_shows(launched_s, earlier_s, gib, is_needless):
    from kernsmith_torch.optimize.module_trial import needless_memory
    from kernsmith_torch.optimize.race import race

    result = race(itertools.cycle(launched_s).__next__, lambda: 1.0)
    assert result.is_won and bool(needless_memory(result, earlier_s, gib * 2**30, 10 * 2**30)) == is_needless


@pytest.mark.parametrize(("longest_cache", "is_tried"), [(None, False), (300, True)])
def test_a_short_call_is_tried_if_the_rest_is_decoding_which_will_shrink(longest_cache, is_tried):
    from kernsmith_torch.optimize.trials import worth_trying

    short = {"calls": 9, "is_loss": False, "seconds": 0.01, "longest_cache": None}
    groups = {"short": short, "rest": {**short, "seconds": 0.99, "longest_cache": longest_cache}}
    assert set(worth_trying(groups)) == ({"short", "rest"} if is_tried else {"rest"})


@pytest.mark.parametrize(("period", "varies"), [(20, True), (1000, False)])
def test_eager_is_seen_to_vary_also_if_it_seldom_does(period, varies):
    from kernsmith_torch.optimize import verify
    from kernsmith_torch.optimize.replay import Replay

    model, calls = torch.nn.Identity(), itertools.count(1)
    model.forward = lambda x: x + (next(calls) % period == 0) * 1e-6
    replay = Replay(model, (torch.ones(4),), {}, {})
    assert verify.eager_varies(replay, replay.outcome(None)) == varies


def test_a_replay_keeps_the_objects_of_its_call_as_they_were():
    from kernsmith_torch.optimize.replay import Replay

    class Decoder(torch.nn.Linear):
        def forward(self, x, cache, log):
            cache.layer.keys = torch.cat([cache.layer.keys, super().forward(x)])
            return cache.layer.keys.sum(0)

    model, x = Decoder(2, 2), torch.ones(1, 2)
    cache = SimpleNamespace(layer=SimpleNamespace(keys=torch.ones(1, 2)))
    cache.layer.owner = cache
    with torch.no_grad(), open(__file__) as log:
        replay = Replay(model, (x, cache), {"log": log}, {}, is_kept=True)
        first = model(x, cache, log)
        model(x, cache, log)
    assert all(torch.equal(replay.outcome(None).tensors["output 0"], first) for _ in range(2))
    assert len(cache.layer.keys) == 3 and replay.kwargs["log"] is log


def test_each_folder_gets_the_kernels_that_it_shares_with_another(tmp_path):
    from kernsmith_torch.changes import inductor

    for name in ("first", "second"):
        (folder := tmp_path / name).mkdir()

        def backend(module, _, folder=folder):
            inductor.build(module, folder, "graph", channels_last=False)
            return module.forward

        torch._dynamo.reset()
        torch.compile(lambda x: x.sin() + 1, backend=backend)(torch.ones(8))
        assert list(folder.rglob("*.main.so")), name


@pytest.mark.parametrize("precompiles", [True, False])
def test_loading_builds_no_kernel_again(tmp_path, precompiles):
    from torch._inductor import config

    region, _ = learn(lambda x: x.sin() + 1, torch.ones(8), folder=tmp_path)
    with config.patch(cpp_cache_precompile_headers=precompiles):
        region.graphs.compile(channels_last=False)
    built = set(tmp_path.rglob("*.main.so"))
    (graph,) = region.graphs.loaded.values()
    graph.load(tmp_path)
    assert len(built) == 1 and set(tmp_path.rglob("*.main.so")) == built


def test_a_call_whose_inputs_share_the_memory_that_it_writes_runs_eagerly():
    def forward(written, read):
        written.add_(1)
        return (read[None] @ torch.ones(8, 16)).sin()

    def inputs(is_shared):
        written = torch.zeros(8)
        return written, written.view(8) if is_shared else torch.zeros(8)

    region, call = learn(forward, *inputs(False))
    region.graphs.compile(channels_last=False)
    for is_shared in (False, True, False):
        before = region.graphs.calls
        torch.testing.assert_close(region(call(*inputs(is_shared))), forward(*inputs(is_shared)))
        assert region.graphs.calls > before


def test_a_write_is_noticed_also_if_it_changes_nothing_this_time():
    def forward(x, y):
        rest = y[1:].clamp_(min=0)
        total = x.sin() + rest
        torch._dynamo.graph_break()
        return total * rest

    with torch.inference_mode():
        inputs = torch.ones(4, 9)[:, -1], torch.ones(5)
        region, call = learn(forward, *inputs)
        region(call(*inputs))
    written = [len(observed.traits.mutated) for observed in region.graphs.observed.values()]
    assert written == [1, 0] and region.graphs.calls == 4


def test_a_graph_that_never_ran_compiled_is_not_counted_as_verified():
    def forward(x):
        x = x.sin() + 1
        return x.cos() * 2 if x.sum() > 0 else x

    region, call = learn(forward, torch.ones(4))
    region.graphs.compile(channels_last=False)
    region(call(torch.full((4,), torch.nan)))
    region.graphs.drop_unverified()
    assert [traits is not None for traits in region.graphs.verified.values()] == [True, False]


def test_a_function_that_is_hidden_from_dynamo_is_not_compiled():
    from kernsmith_torch.optimize.verify import Rejected

    @torch.compiler.allow_in_graph
    def scaled(x):
        return x * len(sys.argv)

    region, _ = learn(lambda x: scaled(x).sin(), torch.ones(4))
    with pytest.raises(Rejected, match="hides scaled"):
        region.graphs.compile(channels_last=False)


def test_an_operator_of_the_programs_own_is_called_but_never_compiled_in_or_captured():
    from kernsmith_torch import hidden_code

    def doubled(x: torch.Tensor) -> torch.Tensor:
        return 2 * x

    opaque = torch.library.custom_op("tests::opaque", doubled, mutates_args=())
    opaque.register_fake(torch.empty_like)
    opaque.register_autograd(lambda _, gradient: len(sys.argv) * gradient)
    torch.library.triton_op("tests::inlined", doubled, mutates_args=())
    library = torch.library.Library("tests", "FRAGMENT")
    library.define("composite(Tensor x) -> Tensor")
    library.impl("composite", doubled, "CompositeImplicitAutograd")

    def allows(function, has_gradient=False):
        region, _ = learn(lambda x: function(x).sin(), torch.ones(4, requires_grad=has_gradient))
        [observed] = region.graphs.observed.values()
        return observed.obstacle is None, hidden_code.can_capture(observed.graph.module)

    assert allows(torch.ops.aten.silu, has_gradient=True) == (True, True)
    assert allows(opaque) == allows(torch.ops.tests.opaque) == (True, False)
    assert allows(opaque, has_gradient=True) == (False, False)
    assert allows(torch.ops.tests.inlined) == allows(torch.ops.tests.composite) == (False, False)


def test_an_argument_that_views_a_written_buffer_is_noticed_at_any_call():
    state = torch.zeros(8)
    torch._dynamo.mark_static_address(state)

    def forward(x):
        state.add_(1)
        return (x[None] @ torch.ones(8, 16)).sin()

    region, call = learn(forward, torch.zeros(8))
    region.graphs.compile(channels_last=False)
    region(call(torch.zeros(8)))
    torch.testing.assert_close(region(call(state[:])), torch.full((1, 16), 24.0).sin())


def test_an_output_that_views_another_follows_an_edit_to_it_in_the_backward_pass():
    def forward(x):
        whole = torch.cat([x.sin() * 3, x], 1)
        return whole[:, 0], whole

    def gradient(function, factor):
        x = torch.ones(4, 3, requires_grad=True)
        part, whole = function(x)
        if factor:
            whole *= factor
        (whole.sum() + part.sum()).backward()
        return x.grad

    region, call = learn(forward, torch.ones(4, 3, requires_grad=True))
    gradient(lambda x: region(call(x)), None)
    region.graphs.compile(channels_last=False)
    for factor in (None, 2):
        torch.testing.assert_close(gradient(lambda x: region(call(x)), factor), gradient(forward, factor))
    assert not region.graphs.is_off and all(graph.has_run for graph in region.graphs.loaded.values())


@pytest.mark.parametrize("start", [1, 2])
def test_views_of_a_hidden_tensor_are_compiled_unless_they_overlap(start):
    from kernsmith_torch.optimize.verify import Rejected

    def forward(x):
        hidden = (x.sin() * 3).exp() + x
        return hidden[:, :2], hidden[:, start:]

    def gradient(function):
        x = torch.ones(4, 4, requires_grad=True)
        left, right = function(x)
        left *= 2
        (left.sum() + right.sum()).backward()
        return x.grad

    region, call = learn(forward, torch.ones(4, 4, requires_grad=True))
    gradient(lambda x: region(call(x)))
    with pytest.raises(Rejected, match="overlap") if start == 1 else contextlib.nullcontext():
        region.graphs.compile(channels_last=False)
    torch.testing.assert_close(gradient(lambda x: region(call(x))), gradient(forward))


def test_weights_that_are_added_accumulate_their_gradients_apart():
    first, second = (torch.nn.Parameter(torch.zeros(8)) for _ in range(2))

    def forward(x):
        return (x + (first + second)).sin()

    x = torch.zeros(4, 8)
    region, call = learn(forward, x)
    region(call(x)).sum().backward()
    region.graphs.compile(channels_last=False)
    first.grad = second.grad = None
    for _ in range(2):
        region(call(x)).sum().backward()
    assert first.grad.tolist() == second.grad.tolist() == [8] * 8 and not region.graphs.is_off


def test_an_output_whose_gradient_is_reversed_is_no_view_of_its_input():
    class Reversed(torch.autograd.Function):
        forward = staticmethod(lambda _, x: x.view_as(x))
        backward = staticmethod(lambda _, gradient: -gradient)

    def forward(x):
        hidden = x.sin()
        return hidden, Reversed.apply(hidden)

    x = torch.zeros(4, requires_grad=True)
    region, call = learn(forward, x)
    assert torch.autograd.grad(region(call(x))[1].sum(), x)[0].tolist() == [-1] * 4 and region.graphs.calls == 2


def test_a_loss_in_a_checkpoint_has_one_key_whether_or_not_losses_are_taken_over(monkeypatch):
    from torch.utils.checkpoint import checkpoint

    from kernsmith_torch.changes import loss

    def forward(x, y):
        return checkpoint(lambda x: torch.nn.functional.cross_entropy(x, y), x, use_reentrant=False)

    def keys():
        return [*learn(forward, torch.ones(2, 3, requires_grad=True), torch.ones(2).long())[0].graphs.observed]

    plain = keys()
    monkeypatch.setattr(torch.nn.functional, "cross_entropy", torch.nn.functional.cross_entropy)
    loss.handle_losses()
    assert plain and keys() == plain


@pytest.mark.parametrize("edit", [None, "item", "view", "data"])
def test_a_mask_that_is_edited_after_it_is_made_is_never_dropped(edit):
    def forward(x, padding):
        mask = torch.zeros(4, 4)
        if edit == "item":
            mask[padding] = -torch.inf
        elif edit == "view":
            mask[0][padding[0]] = -torch.inf
        elif edit == "data":
            mask.data.masked_fill_(padding, -torch.inf)
        return torch.nn.functional.scaled_dot_product_attention(x, x, x, mask)

    region, _ = learn(forward, torch.ones(1, 1, 4, 8), torch.zeros(4, 4, dtype=torch.bool))
    assert [bool(observed.traits.masks) for observed in region.graphs.observed.values()] == [edit is None]
