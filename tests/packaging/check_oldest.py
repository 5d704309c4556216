"""Build and test a copy of the checkout on the lowest versions that pyproject.toml allows.

`make test-oldest` runs it. Arguments go to pytest. DISCRETEMC_OLDEST names a folder to keep the
copy and its environment in, for another run.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[2]
TOOLS = {"test", "docs", "dev"}  # extras that users do not install


def check(folder):
    source, python = folder / "source", folder / "env/bin/python"

    def uv(*arguments):
        command = [sys.executable, "-m", "uv", "--quiet", *arguments]
        subprocess.run(command, cwd=source, check=True)

    unwanted = shutil.ignore_patterns(".*", "build", "*.so", "*.egg-info", "__pycache__")
    shutil.copytree(ROOT, source, ignore=unwanted, dirs_exist_ok=True)
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    extras = settings["project"]["optional-dependencies"]
    bounded = settings["build-system"]["requires"] + settings["project"]["dependencies"]
    for name in extras.keys() - TOOLS:
        bounded += extras[name]
    bounds, pins = folder / "bounds.in", folder / "pins.txt"
    bounds.write_text("\n".join(bounded))
    pins.unlink(missing_ok=True)  # uv would prefer the versions that it finds there

    uv("venv", "--allow-existing", "--python", sys.executable, folder / "env")
    lowest = ["--resolution", "lowest-direct", "--only-binary", ":all:"]
    uv("pip", "compile", "--python", python, *lowest, bounds, "--output-file", pins)
    uv("pip", "install", "--python", python, "--requirement", pins, "pip", *extras["test"])
    projects = [source, *(path.parent for path in source.glob("plugins/*/pyproject.toml"))]
    editable = [f"--editable={project}" for project in projects]
    uv("pip", "install", "--python", python, "--no-build-isolation", "--no-deps", *editable)

    env = os.environ | {"PATH": f"{python.parent}{os.pathsep}{os.environ['PATH']}"}
    env.pop("PYTHONPATH", None)
    arguments = sys.argv[1:] or ["-n", "auto", "--dist", "loadgroup"]
    return subprocess.run(
        [python, "-m", "pytest", "-q", *arguments], cwd=source, env=env
    ).returncode


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(check(Path(os.environ.get("DISCRETEMC_OLDEST", scratch)).resolve()))
