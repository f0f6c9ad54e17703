"""f32 products that are computed from bf16 pieces."""

import pytest
from user import NO_GPU, PROGRAMS, PYTHON, User, torch


@NO_GPU
def test_bf16x6_is_as_exact_as_cublas_over_the_whole_range_of_f32(tmp_path):
    if torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("only Hopper has the family")
    user, program = User(tmp_path, "cuda"), PROGRAMS / "precision.py"
    user.kernsmith("record", "-o", "calls.csv", "--", PYTHON, program, "plain.pt")
    calls = [line for line in (tmp_path / "calls.csv").read_text().splitlines() if "f64" not in line]
    (tmp_path / "f32.csv").write_text("\n".join(calls))
    user.kernsmith("tune", "f32.csv", "--vendor", "none", "--fix", "kernel=bf16x6", "--evaluations", 1)
    said = user.run(program, "served.pt").stderr
    plain, served = (torch.load(tmp_path / f"{side}.pt") for side in ("plain", "served"))
    assert served != plain, said
    for case, error in served.items():
        # Huge values are summed one by one, where cuBLAS may split the sum.
        assert error <= max(plain[case], torch.finfo(torch.float32).eps * (8 if "huge" in case else 1)), case
