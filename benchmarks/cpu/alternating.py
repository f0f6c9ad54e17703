"""Times loops that go back and forth between NumPy and SciPy. It prints a line for each, and knows nothing of kernsmith."""

import time
import warnings
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, optimize
from scipy.sparse.linalg import lobpcg

Array = NDArray[np.float64]

random = np.random.default_rng(0)
inputs, targets = random.normal(size=(3000, 300)), random.normal(size=(3000, 6))
transition = random.normal(size=(200, 200)) / 20


def loss_and_gradient(weights: Array) -> tuple[float, Array]:
    outputs = np.tanh(inputs @ weights.reshape(300, 6))
    errors = outputs - targets
    return float((errors * errors).sum() / 2), (inputs.T @ (errors * (1 - outputs**2))).ravel()


def network() -> Array:
    options = {"maxiter": 60, "ftol": 0, "gtol": 0}
    return np.asarray(
        optimize.minimize(loss_and_gradient, np.zeros(1800), jac=True, method="L-BFGS-B", options=options).fun
    )


def kalman() -> Array:
    covariance = np.eye(200)
    for _ in range(60):
        covariance = transition @ covariance @ transition.T + np.eye(200)
        factor = linalg.cho_factor(covariance[:80, :80] + np.eye(80))
        covariance = covariance - covariance[:, :80] @ linalg.cho_solve(factor, covariance[:80])
    return covariance


def exponentials() -> Array:
    return np.array([linalg.expm(transition * step / 9) for step in range(20)])


def eigenvalues() -> Array:
    return np.asarray(lobpcg(inputs[:900] @ inputs[:900].T, random.normal(size=(900, 12)), maxiter=30)[0])


CASES: list[Callable[[], Array]] = [network, kalman, exponentials, eigenvalues]

# The iterations are fixed, so a solver may warn that it has not converged.
warnings.simplefilter("ignore")
for case in CASES:
    start, start_cpu = time.perf_counter(), time.process_time()
    checksum = np.abs(case()).sum()
    seconds, cpu = time.perf_counter() - start, time.process_time() - start_cpu
    print(f"{case.__name__} seconds {seconds:.4f} cpu {cpu:.4f} checksum {checksum:.10g}", flush=True)
