# shellcheck shell=bash
# Installs the Python package as a user does, in the profile that the other steps have built, and tests it.
venv="$PYTHON_TOOLS"
KERNSMITH_BUILD_PROFILE=dev "$venv/bin/pip" install -q --force-reinstall --no-deps .
"$venv/bin/ruff" format --no-cache --check .
"$venv/bin/ruff" check --no-cache .
"$venv/bin/mypy" --cache-dir=/dev/null crates/python/kernsmith
"$venv/bin/mypy" --cache-dir=/dev/null --allow-subclassing-any crates/torch/kernsmith_torch
# ONNX and timm are not installed here, so what the scripts take from them has no type.
for scripts in benchmarks/* examples crates/workload/checks; do
    "$venv/bin/mypy" --cache-dir="$venv/mypy-cache" --ignore-missing-imports --allow-subclassing-any \
        --allow-untyped-decorators "$scripts"
done
# Without PyTorch, its tests would only be skipped.
"$venv/bin/python" -c 'import torch, transformers'
# Most of this time goes into compiling, on one core, so the tests run in two halves, side by side.
regions=(crates/python/tests/test_{attributes,bad_inputs,checkpoints,copies,cpu_code,flat_indices,fused_step,inner_outputs,non_finite,routing,trials}.py)
{
    KERNSMITH_TEST_PYTHON="$OLDEST_PYTORCH/bin/python" "$venv/bin/pytest" -q -rs -p no:cacheprovider \
        crates/python/tests/test_{operators,optimize}.py -k 'not generate'
    "$OLDEST_PYTORCH/bin/pytest" -q -rs -p no:cacheprovider --noconftest "${regions[@]}" -k 'not transformers'
    "$venv/bin/pytest" -q -rs -p no:cacheprovider "${regions[@]}"
} &
"$venv/bin/pytest" -q -rs -p no:cacheprovider crates/python/tests "${regions[@]/#/--ignore=}"
wait $!
