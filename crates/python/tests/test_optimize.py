"""`optimize` and `run` on real PyTorch programs."""

import fcntl
import json
import os
import re
import sqlite3
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from user import DEVICES, KERNSMITH, NO_GPU, PROGRAMS, PYTHON, User, assert_same, torch

HABITS = re.findall(r"@habit\ndef (\w+)", (PROGRAMS / "habits.py").read_text())
CPU_ONLY = pytest.mark.parametrize("device", ["cpu"], indirect=True)


@pytest.fixture(scope="module", params=DEVICES)
def device(request):
    return request.param


@pytest.fixture(scope="module")
def trained(tmp_path_factory, device):
    """A user who has optimized a training program."""
    user = User(tmp_path_factory.mktemp("trained"), device)
    user.optimized = user.optimize(PROGRAMS / "network.py")
    return user


@pytest.fixture(scope="module")
def habits(trained):
    for side, call in (("plain", lambda *words: trained.call(PYTHON, *words)), ("changed", trained.run)):
        (trained.folder / side).mkdir()
        if trained.device == "cpu":
            trained.said = call(PROGRAMS / "habits.py", side).stderr
        else:
            with ThreadPoolExecutor(8) as pool:
                runs = pool.map(lambda name, call=call, side=side: call(PROGRAMS / "habits.py", side, name), HABITS)
                trained.said = "".join(done.stderr for done in runs)
    return trained


def timed(optimized):
    """The names of the changes that were verified and raced."""
    return {change["name"] for change in optimized["changes"] if change["after_s"]}


def test_changes_are_verified_and_raced(trained):
    optimized = trained.optimized
    assert {"compile", "fused step", *["CUDA graphs"] * (trained.device == "cuda")} <= timed(optimized), optimized
    assert optimized["unit"] == "step" and optimized["startup_s"] is not None
    assert optimized["speedup"] == pytest.approx(optimized["plain_s"] / optimized["optimized_s"])


@pytest.mark.parametrize("name", HABITS)
def test_the_program_sees_no_difference_when_it(habits, name):
    assert (habits.folder / "changed" / f"{name}.pt").exists(), habits.said
    plain, changed = (torch.load(habits.folder / side / f"{name}.pt") for side in ("plain", "changed"))
    assert (plain["node"], changed["node"]) == ("AddBackward0", "CompiledRegionBackward")
    assert changed["traced"] == 0 and changed["defers"]
    assert_same(changed["seen"], plain["seen"])


@pytest.mark.parametrize("which", [0, 1], ids=["token", "label"])
def test_an_index_of_minus_one_is_an_error(trained, which):
    program = f"""if True:
        import runpy
        network = runpy.run_path({str(PROGRAMS / "network.py")!r})
        model, optimizer = network["start"]()
        print([network["step"](model, optimizer) for _ in range(4)][-1]["loss"].grad_fn, flush=True)
        batch = network["batch"]()
        batch[{which}][0] = -1
        model(*batch)["loss"].item()"""
    done = trained.run("-c", program, status=1)
    assert "CompiledRegion" in done.stdout and re.search("IndexError|device-side assert", done.stderr), done.stderr


def test_run_names_what_it_changed_and_warns_of_nothing(habits):
    assert "Network, training, 24" in habits.said and "AdamW" in habits.said
    assert "warning: " not in habits.said and "no loss was chosen" in habits.said


def test_no_line_of_the_programs_source_is_stored(habits):
    graphs = [path.read_bytes() for path in (habits.folder / "my cache").rglob("change-*/code/*.graph")]
    assert graphs and not any(b"network.py" in graph for graph in graphs)


@CPU_ONLY
def test_run_compiles_nothing_even_from_a_plan_file_on_a_new_machine(trained, tmp_path):
    trained.kernsmith("store", "pack", "-o", tmp_path / "shipped.plan")
    watch = "import runpy, sys; sys.addaudithook(lambda event, args: event == 'subprocess.Popen' and print(args[1]))"
    program = f"{watch}; runpy.run_path({str(PROGRAMS / 'network.py')!r}, run_name='__main__')"
    done = User(tmp_path).run("-c", program, KERNSMITH_PLAN="shipped.plan", STEPS="3")
    assert "Network, training" in done.stderr and "warning: " not in done.stderr
    # Inductor still asks the compiler for its version, but starts no Python to try an instruction set.
    started = done.stdout.splitlines()
    assert list(tmp_path.rglob("*.main.so")) and started
    assert all(re.search(r"'(--version|-dumpversion|-v)'\]$", words) for words in started), started


@CPU_ONLY
def test_a_missing_compiler_gives_one_warning_and_the_plain_program(trained):
    said = trained.run(PROGRAMS / "network.py", STEPS="3", CXX="/no/such/compiler").stderr
    assert said.count("warning: ") == 1 and "Network, training" not in said


@CPU_ONLY
def test_an_unknown_pytorch_gives_one_warning_and_the_plain_program(trained):
    program = "import torch; torch.__version__ = '9.0.0'; torch._import_device_backends(); print(torch.nn.Module._compiled_call_impl)"
    done = trained.run("-c", program, TORCH_DEVICE_BACKEND_AUTOLOAD="0")
    assert done.stdout == "None\n" and done.stderr.count("warning: PyTorch 9.0.0") == 1


@CPU_ONLY
def test_changes_are_listed_merged_and_removed_and_never_loaded_from_a_shared_file(trained, tmp_path):
    user = User(tmp_path)

    def listed():
        return {change["name"] for change in json.loads(user.kernsmith("store", "list", "--json").stdout)["changes"]}

    def is_hooked():
        done = user.kernsmith("run", "--always", "--", "printenv", "KERNSMITH_TORCH")
        return bool(json.loads(Path(done.stdout.rstrip("\n")).read_text())["records"]), "other users" in done.stderr

    assert "code" in user.kernsmith("store", "merge", trained.folder / "store.db").stderr
    assert listed() >= {"compile", "fused step"} and is_hooked() == (True, False)
    for name in ("store.db", "store.db.plan"):
        (tmp_path / name).chmod(0o666)
        assert is_hooked() == (False, True)
        (tmp_path / name).chmod(0o644)
    user.kernsmith("store", "remove", "--change", "adamw", "--yes")
    assert "compile" in listed() and "fused step" not in listed()
    user.kernsmith("store", "remove", "--all", "--yes")
    assert not listed() and is_hooked() == (False, False)


@CPU_ONLY
@pytest.mark.skipif("KERNSMITH_TEST_PYTHON" in os.environ, reason="kernsmith is not installed in that Python")
def test_enable_applies_what_run_would_in_a_running_process(trained):
    program = "import network, kernsmith; m, o = network.start(); network.step(m, o); kernsmith.enable(); print(network.step(m, o)['loss'].grad_fn)"
    is_kept = any(change["kept"] and change["name"].startswith("compile") for change in trained.optimized["changes"])
    found = f"import sys; sys.path.append({str(PROGRAMS)!r})"
    assert ("CompiledRegion" in trained.call(PYTHON, "-c", f"{found}; {program}").stdout) == is_kept


@CPU_ONLY
def test_an_optimize_that_runs_out_of_time_keeps_what_an_earlier_one_stored(trained, tmp_path):
    user = User(tmp_path)
    user.kernsmith("store", "merge", trained.folder / "store.db")
    with closing(sqlite3.connect(tmp_path / "store.db")) as store, store:
        # Whether a change won depends on the machine.
        store.execute("""UPDATE changes SET record = replace(record, '"kept":false', '"kept":true')""")
    before = user.kernsmith("store", "list", "--json").stdout
    slow = "import torch, runpy, kernsmith_torch.optimize.journal as journal; journal._COMPILE_S = (1e6, 1e6)"
    optimized = user.optimize("-c", f"{slow}; runpy.run_path({str(PROGRAMS / 'network.py')!r}, run_name='__main__')")
    assert any("no time" in change["reason"] for change in optimized["changes"]), optimized
    assert user.kernsmith("store", "list", "--json").stdout == before


def test_an_endless_program_is_stopped_and_what_it_compiles_itself_is_left_alone(tmp_path):
    program = (
        "import torch\nmodel = torch.compile(torch.nn.Linear(4, 4), backend='eager')\nwhile True: model(torch.ones(4))"
    )
    optimized = User(tmp_path).optimize("-c", program)
    reasons = [change["reason"] for change in optimized["changes"] if change["name"] != "tuned kernels"]
    assert reasons == ["the program compiles it by itself"]
    assert (optimized["unit"], optimized["speedup"]) == ("step", 1)


def test_a_survey_that_the_budget_cuts_short_says_so(tmp_path):
    program = "import time, torch\nmodel = torch.nn.Linear(4, 4)\nwhile True: model(torch.ones(4)), time.sleep(0.5)"
    done = User(tmp_path).kernsmith("optimize", "--budget", "30s", "--vendor", "none", "--", PYTHON, "-c", program)
    assert "no time to see it" in done.stdout


def test_a_wait_for_the_device_is_not_counted_against_the_budget(tmp_path):
    program = "import torch\nmodel = torch.nn.Linear(4, 4)\nfor _ in range(9): model(torch.ones(4))"
    with open(tmp_path / "kernsmith-cpu.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        # The survey may take half of the budget.
        threading.Timer(25, lock.close).start()
        words = ("optimize", "--json", "--budget", "40s", "--vendor", "none", "--", PYTHON, "-c", program)
        optimized = json.loads(User(tmp_path).kernsmith(*words, TMPDIR=str(tmp_path)).stdout)
    assert optimized["elapsed_s"] > 25 and optimized["unit"] == "step", optimized


def test_a_change_that_the_last_race_never_reaches_is_said_to_be_unused(tmp_path):
    program = """if True:
        import os, time, torch
        class Slow(torch.nn.Linear):
            def forward(self, x):
                if not torch.compiler.is_compiling():
                    time.sleep(0.02)
                return super().forward(x).relu()
        with open("runs", "a") as runs:
            runs.write(".")
        model = Slow(64, 64).train(os.path.getsize("runs") < 3)
        for _ in range(9):
            model(torch.ones(64, 64))"""
    (change,) = User(tmp_path).optimize("-c", program)["changes"]
    assert change["reason"] == "the program did not use it"


def test_a_first_call_that_fills_a_table_does_not_keep_later_ones_from_their_code(tmp_path):
    program = """if True:
        import torch
        from torch.distributions import Normal, kl_divergence
        torch.distributions.Distribution.set_default_validate_args(False)
        class Encoder(torch.nn.Linear):
            def forward(self, x):
                return kl_divergence(Normal(super().forward(x), 1.0), Normal(x, 2.0))
        class Block(torch.nn.Sequential):
            table = None
            def forward(self, x):
                if self.table is None:
                    self.table = torch.arange(64.0).cos()
                return (self[0](x) * self.table).relu()
        model = Encoder(64, 64).requires_grad_(False)
        blocks = torch.nn.Sequential(*[Block(torch.nn.Linear(64, 64)) for _ in range(3)], torch.nn.ReLU())
        blocks.requires_grad_(False)[-1].register_forward_hook(lambda *_: None)
        for _ in range(40):
            model(torch.ones(64, 64)), blocks(torch.ones(64, 64))
        torch.compile(model, backend="eager", fullgraph=True)(torch.ones(3, 64))"""
    user = User(tmp_path)
    assert {"compile", "compile blocks"} <= timed(user.optimize("-c", program))
    said = user.run("-c", program).stderr
    assert "Encoder" in said and "Sequential" in said and "warning: " not in said, said


def test_planted_faults_are_rejected_by_a_run_that_is_interrupted_and_resumed(tmp_path):
    user, words = User(tmp_path), ["optimize", "--json", "--vendor", "none", "--", PYTHON, PROGRAMS / "planted.py"]
    with subprocess.Popen(
        [*KERNSMITH, *words], cwd=tmp_path, env=user.environment, stderr=subprocess.PIPE, text=True
    ) as first:
        next(line for line in first.stderr if "on wrong_gradient" in line)
        first.terminate()
        first.communicate()
    resumed = user.kernsmith(*words)
    assert "on wrong_output" not in resumed.stderr and "on slower" in resumed.stderr
    optimized = json.loads(resumed.stdout)
    changes = {change["target"].split(",")[0]: change for change in optimized["changes"] if change["name"] == "compile"}
    reasons = {
        "wrong_output": "wrong: output 0 is off",
        "wrong_gradient": "wrong: the gradient of",
        "wrong_buffer": "wrong: the buffer norm.running_mean",
        "unrepeatable": "wrong: the bits of output 0 differ",
        "crashes": "crashed",
        "slower": "not faster",
    }
    for name, reason in reasons.items():
        assert not changes[name]["kept"] and changes[name]["reason"].startswith(reason), changes
    assert optimized["speedup"] == 1


def test_generate_and_varying_lengths_give_the_plain_answers(tmp_path, device):
    pytest.importorskip("transformers")
    user = User(tmp_path, device)
    optimized = user.optimize(PROGRAMS / "language.py")
    assert {"static cache", "compile"} <= timed(optimized), optimized
    user.call(PYTHON, PROGRAMS / "language.py", "plain.pt")
    said = user.run(PROGRAMS / "language.py", "changed.pt").stderr
    targets = ("Qwen2ForCausalLM, decoding", "Qwen2ForCausalLM, inference, 2x8", "Encoder, inference, 3x5..20x16")
    assert all(target in said for target in targets) and "warning: " not in said, said
    assert_same(torch.load(tmp_path / "changed.pt"), torch.load(tmp_path / "plain.pt"))
    if device == "cpu":
        assert "Qwen2ForCausalLM, decoding" in user.run(PROGRAMS / "stopping_late.py", "late.pt").stderr
        assert_same(torch.load(tmp_path / "late.pt"), torch.load(tmp_path / "plain.pt"))


def test_requests_in_threads_of_their_own_are_compiled_and_served(tmp_path):
    user = User(tmp_path)
    optimized = user.optimize(PROGRAMS / "threads.py")
    assert sum(it["name"] == "compile" and bool(it["after_s"]) for it in optimized["changes"]) == 2, optimized
    said = user.run(PROGRAMS / "threads.py", "overlap").stderr
    assert "64x16" in said and "64x24" in said and "warning: " not in said, said


def test_code_for_the_cpu_does_not_start_cuda(tmp_path):
    user, program = User(tmp_path), PROGRAMS / "starts_cuda_late.py"
    # With a toolkit, PyTorch asks for a GPU in one more place.
    user.environment.setdefault("CUDA_HOME", str(tmp_path))
    changes = user.optimize(program)["changes"]
    assert sum(it["name"] == "compile" and bool(it["after_s"]) for it in changes) == 2, str(changes)
    said = user.run(program, "cuda" if torch.cuda.is_available() else "cpu").stderr
    assert "Sequential" in said and "Asking" in said and "kernsmith: warning" not in said, said
    assert "CUDA runtime" not in said


@NO_GPU
@pytest.mark.parametrize("way", ["trainer", "lightning", "ranks"])
def test_a_framework_trains_the_same_weights_and_saves_them_plainly(tmp_path, way):
    pytest.importorskip("lightning" if way == "lightning" else "accelerate")
    launcher = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
    user, program = User(tmp_path, "cuda"), [*launcher * (way == "ranks"), PROGRAMS / "frameworks.py", way]
    optimized = user.optimize(*program, "tried.pt")
    print(way, json.dumps({key: value for key, value in optimized.items() if key != "results"}))
    assert {"compile", "CUDA graphs"} <= timed(optimized), optimized
    user.call(PYTHON, *program, "plain.pt")
    said = user.run(*program, "changed.pt").stderr
    assert "BertForSequenceClassification, training" in said and "kernsmith: warning" not in said
    changed, plain = (torch.load(tmp_path / f"{side}.pt") for side in ("changed", "plain"))
    torch.testing.assert_close(changed.get("state_dict", changed), plain.get("state_dict", plain), rtol=0, atol=2e-4)
