"""Builds the command, both libraries and the native module with one run of cargo, and puts them in the package."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

ROOT = Path(__file__).resolve().parent
PACKAGES = ["kernsmith", "kernsmith-blas", "kernsmith-cublas", "kernsmith-operators", "kernsmith-python"]


class CargoBuild(build_ext):
    def run(self) -> None:
        if not shutil.which("cargo"):
            sys.exit("building kernsmith needs Rust 1.94 or later, and cargo is not on the PATH")
        profile = os.environ.get("KERNSMITH_BUILD_PROFILE", "release")
        command = ["cargo", "build", "--locked", f"--profile={profile}", "--message-format=json-render-diagnostics"]
        command += [f"--package={package}" for package in PACKAGES]
        messages = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, encoding="utf-8", check=True).stdout

        module = Path(self.get_ext_fullpath("kernsmith._native"))
        module.parent.mkdir(parents=True, exist_ok=True)
        for message in map(json.loads, messages.splitlines()):
            if message["reason"] != "compiler-artifact":
                continue
            name, kinds = message["target"]["name"], message["target"]["kind"]
            if "bin" in kinds:
                (module.parent / "bin").mkdir(exist_ok=True)
                shutil.copy(message["executable"], module.parent / "bin")
            elif "cdylib" in kinds and name.startswith("kernsmith_"):
                library = next(file for file in message["filenames"] if file.endswith((".so", ".dylib", ".dll")))
                if name == "kernsmith_python":
                    shutil.copy(library, module)
                elif sys.platform == "linux":
                    # The command looks for its libraries in `../lib`. Elsewhere they export nothing.
                    (module.parent / "lib").mkdir(exist_ok=True)
                    shutil.copy(library, module.parent / "lib")
        shutil.copytree(ROOT / "crates/blas/include", module.parent / "include", dirs_exist_ok=True)


setup(
    version=tomllib.loads((ROOT / "Cargo.toml").read_text(encoding="utf-8"))["workspace"]["package"]["version"],
    ext_modules=[Extension("kernsmith._native", sources=[], py_limited_api=True)],
    cmdclass={"build_ext": CargoBuild},
    options={"bdist_wheel": {"py_limited_api": "cp310"}, "build": {"build_base": "target/python"}},
)
