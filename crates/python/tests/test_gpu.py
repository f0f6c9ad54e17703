"""`matmul` on a GPU, from PyTorch and CuPy."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pytest

import kernsmith

# cuBLAS is slow on both. Our kernels need scratch for them: to split the sums, and to align B's odd rows.
PRODUCTS = {"deep": (32, 32, 60000, "float32"), "odd": (2048, 5001, 256, "float16")}


def operands(name: str) -> tuple[Any, Any, Any]:
    """A, B and their product, in numbers so small that every kernel is exact."""
    torch = pytest.importorskip("torch")
    m, n, k, dtype = PRODUCTS[name]
    a, b = (torch.randint(-2, 3, shape, device="cuda").to(getattr(torch, dtype)) for shape in [(m, k), (k, n)])
    return a, b, (a.double() @ b.double()).to(a.dtype)


@pytest.fixture(scope="module")
def torch() -> Any:
    if not any(device["id"] == "cuda:0" for device in kernsmith.devices()):
        pytest.skip("there is no GPU")
    return pytest.importorskip("torch")


@pytest.fixture(scope="module", params=PRODUCTS)
def tuned(request: pytest.FixtureRequest, torch: Any, tmp_path_factory: pytest.TempPathFactory) -> tuple[str, Path]:
    """A product's name, and a store in which our kernel beats cuBLAS on it."""
    store = tmp_path_factory.mktemp("gpu") / "store.db"
    problem = kernsmith.problem(*operands(request.param)[:2])
    [row] = kernsmith.tune(problem, device="cuda:0", budget=4, store=store, progress=False)
    assert row["status"] == "ok"
    if row["served"] == "vendor":
        pytest.skip(f"cuBLAS is as fast on {problem}")
    return request.param, store


def test_pytorch_gets_our_kernel_on_any_thread(torch: Any, tuned: tuple[str, Path]) -> None:
    (a, b, expected), out = operands(tuned[0]), operands(tuned[0])[2]

    def multiply() -> object:
        kernsmith.matmul(a, b, out=out, store=tuned[1])
        return kernsmith.last_origin()

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(multiply).result() == "tuned"
    assert torch.equal(out, expected)
    assert torch.equal(kernsmith.matmul(a, b, store=tuned[1]), expected)
    assert kernsmith.last_origin() == "tuned"


def test_work_is_queued_on_pytorchs_current_stream(torch: Any, tuned: tuple[str, Path]) -> None:
    a, b, expected = operands(tuned[0])
    late = torch.zeros_like(a)
    kernsmith.matmul(late, b, store=tuned[1])
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        # On any other stream, the product would overtake the copy.
        torch.cuda._sleep(200_000_000)
        assert torch.equal(kernsmith.matmul(late.copy_(a), b, store=tuned[1]), expected)
    assert kernsmith.last_origin() == "tuned"


def test_a_graph_captures_our_kernel(torch: Any, tuned: tuple[str, Path]) -> None:
    a, b, expected = operands(tuned[0])
    kernsmith.matmul(a, b, store=tuned[1])
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        c = kernsmith.matmul(a, b, store=tuned[1])
    assert kernsmith.last_origin() == "tuned"
    a.neg_()
    graph.replay()
    assert torch.equal(c, -expected)


def test_cupy_gets_our_kernel_on_its_current_stream(torch: Any, tuned: tuple[str, Path]) -> None:
    cupy = pytest.importorskip("cupy")
    a, b, expected = (x.cpu().numpy() for x in operands(tuned[0]))
    for stream in (cupy.cuda.Stream.null, cupy.cuda.Stream.ptds, cupy.cuda.Stream(non_blocking=True)):
        with stream:
            c = kernsmith.matmul(cupy.asarray(a), cupy.asarray(b), store=tuned[1])
            assert (c.get() == expected).all()
        assert kernsmith.last_origin() == "tuned"


def test_an_untuned_product_goes_to_pytorch_and_keeps_its_type(torch: Any) -> None:
    a, b = (torch.randint(-2, 3, shape, device="cuda").float() for shape in [(3, 20, 9), (20, 5)])
    with torch.autocast("cuda"):
        c = kernsmith.matmul(a.mT, b)
    assert (kernsmith.last_origin(), c.dtype) == ("vendor", torch.float32)
    assert torch.equal(c, a.mT @ b)
    with pytest.raises(ValueError, match="b on cpu"):
        kernsmith.matmul(a.mT, b.cpu())


def test_an_untuned_product_goes_to_cupy(torch: Any) -> None:
    cupy = pytest.importorskip("cupy")
    a, b = (torch.randint(-2, 3, shape).float().numpy() for shape in [(9, 20), (20, 5)])
    assert (kernsmith.matmul(cupy.asarray(a), cupy.asarray(b)).get() == a @ b).all()
    assert kernsmith.last_origin() == "vendor"
