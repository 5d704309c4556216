"""Run the tests with Cython's bounds checks, then under AddressSanitizer, on both kernel builds.

Each check is compiled in a copy of the checkout. Needs gcc on Linux: `make test-memory` runs it.
Arguments go to pytest.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from discretemc._kernels import runnable_builds

ROOT = Path(__file__).parents[2]
# These spend their time in other programs, and reach no kernel that the rest do not.
SKIPPED = ["benchmarks", "docs", "papers", "plugin_guide"]


def runtime_library(name):
    return subprocess.check_output(["gcc", f"-print-file-name={name}"], text=True).strip()


def check(kind, folder):
    unwanted = shutil.ignore_patterns(".*", "build", "*.so", "__pycache__")
    shutil.copytree(ROOT, folder, ignore=unwanted)
    env = os.environ | {"DISCRETEMC_CHECKS": kind, "PYTHONPATH": str(folder)}
    subprocess.run(
        [sys.executable, "setup.py", "-q", "build_ext", "-i"], cwd=folder, env=env, check=True
    )
    if kind == "address":
        env["LD_PRELOAD"] = " ".join(map(runtime_library, ["libasan.so", "libstdc++.so"]))
        env["ASAN_OPTIONS"] = "detect_leaks=0:allocator_may_return_null=1"
    # A failed bounds check in a function that cannot raise is reported as unraisable.
    pytest = [sys.executable, "-m", "pytest", "-q", "-n", "auto", *sys.argv[1:]]
    pytest += ["-W", "error::pytest.PytestUnraisableExceptionWarning"]
    pytest += [f"--ignore=tests/test_{name}.py" for name in SKIPPED] + [
        "--ignore=tests/distributed"
    ]
    for build in runnable_builds():
        print(f"{kind} checks, {build} kernels", flush=True)
        yield subprocess.run(pytest, cwd=folder, env=env | {"DISCRETEMC_KERNELS": build}).returncode


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        codes = [
            code for kind in ("bounds", "address") for code in check(kind, Path(scratch, kind))
        ]
    sys.exit(any(codes))
