"""An asv environment for a plugin's commits, which borrows the library from where asv runs.

asv's own environments install everything from an index, where the library is not, and would have
to compile it. A plugin's ``asv.conf.json`` asks for this one with::

    "plugins": [".discretemc.testing.asv_environment"],
    "environment_type": "discretemc",
"""

import os
import sys
import sysconfig
import venv
from pathlib import Path
from typing import Any

from asv.environment import Environment
from asv.util import UserError

from discretemc import __version__

# A module that the commit lacks would be borrowed too, from whichever copy its author installed.
_REFUSE_BORROWED_MODULES = """
import importlib.metadata, importlib.util, sys
for point in importlib.metadata.distribution(sys.argv[1]).entry_points:
    found = importlib.util.find_spec(point.module.partition(".")[0])
    if found and found.origin and not found.origin.startswith(sys.prefix):
        sys.exit(f"{point.module} is not in this commit: was it added to git?")
"""


class BorrowingEnvironment(Environment):
    """Holds the commit being measured, ahead of every package that asv itself can import."""

    tool_name = "discretemc"
    matches_python_fallback = False

    def __init__(self, conf: Any, python: str, requirements: dict, tagged_env_vars: dict) -> None:
        if requirements or python != sysconfig.get_python_version():
            raise UserError(
                'the environment "discretemc" uses the Python and the packages that run asv: '
                'install what you need there, and give no "pythons" or "req" in asv.conf.json'
            )
        # Results from two versions of the library get a line each, so that an upgrade does not
        # look like a step in the plugin.
        self._requirements = {"discretemc": __version__}
        super().__init__(conf, python, self._requirements, tagged_env_vars)

    def check_presence(self) -> bool:
        """Never, so that each run starts afresh: nothing is left over, and it takes no time."""
        return False

    def _setup(self) -> None:
        venv.create(self._path, symlinks=True)
        packages = sysconfig.get_path("purelib", "venv", {"base": self._path})
        # Unlike a bare path, addsitedir also finds what was installed with --editable.
        lines = [f"import site; site.addsitedir({os.path.abspath(path)!a})" for path in sys.path]
        Path(packages, "borrowed.pth").write_text("\n".join(lines))

    def _install_project(self, repo: Any, commit_hash: str, build_dir: str) -> None:
        super()._install_project(repo, commit_hash, build_dir)
        self.run(["-c", _REFUSE_BORROWED_MODULES, self._project], cwd=self._path)

    def run(self, args: list[str], **options: Any) -> Any:
        return self.run_executable("python", args, **options)
