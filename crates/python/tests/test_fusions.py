"""The kernels that `optimize` puts into captured graphs, at edge shapes."""

import pytest
from user import DEVICES, NO_GPU, PROGRAMS, PYTHON, User


@pytest.mark.parametrize("device", DEVICES)
def test_losses_are_fused_and_products_joined_where_that_gives_the_same_answers(tmp_path, device):
    User(tmp_path, device).call(
        PYTHON, PROGRAMS / "fusions.py", "losses", "other_losses", "joined", "apart", "edits", "attention_in_place"
    )


@NO_GPU
def test_thin_products_take_in_the_work_around_them(tmp_path):
    User(tmp_path, "cuda").call(PYTHON, PROGRAMS / "fusions.py", "thin_products")


@pytest.mark.parametrize("device", DEVICES)
def test_the_work_after_a_large_product_moves_into_its_epilogue(tmp_path, device):
    User(tmp_path, device).call(PYTHON, PROGRAMS / "epilogues.py", "regions")


@NO_GPU
def test_the_short_functions_of_epilogues_are_near_the_truth(tmp_path):
    User(tmp_path, "cuda").call(PYTHON, PROGRAMS / "epilogues.py", "functions")


def test_the_conformance_checks_catch_planted_faults(tmp_path):
    User(tmp_path).call(PYTHON, PROGRAMS / "conformance.py", "guards", 0)


@NO_GPU
@pytest.mark.parametrize("kernel", ["thin", "loss", "large"])
def test_a_fused_kernel_conforms(tmp_path, kernel):
    User(tmp_path, "cuda").call(PYTHON, PROGRAMS / "conformance.py", kernel, 0)
