"""Compile each kernel in discretemc/_kernels once for every CPU variant.

DISCRETEMC_CHECKS=bounds turns Cython's bounds checks on, and =address adds AddressSanitizer.
DISCRETEMC_OPENMP=0 builds without threads.
"""

import os
import platform
import sysconfig
import tempfile
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError

PACKAGE = "discretemc._kernels"
KERNELS = Path("discretemc/_kernels")
CHECKS = os.environ.get("DISCRETEMC_CHECKS", "")
GENERATED = Path("build") / f"cython-{CHECKS or 'release'}"

DIRECTIVES = {
    "language_level": 3,
    "boundscheck": CHECKS == "bounds",
    "initializedcheck": CHECKS == "bounds",
    "wraparound": False,
    "cdivision": True,
}
# No -ffast-math: kernels rely on NaN, infinity and a fixed order of summation.
FLAGS = ["-O3", "-g0", "-fno-math-errno", "-fno-trapping-math", "-fopenmp-simd", "-Wno-psabi"]
SANITIZER = ["-fsanitize=address", "-fno-omit-frame-pointer", "-g"] if CHECKS == "address" else []
VARIANTS = {"baseline": []}
if platform.machine().lower() in {"x86_64", "amd64"} and "arm64" not in sysconfig.get_platform():
    VARIANTS["avx2"] = ["-mavx2", "-mfma"]


def variant_source(generated: str, variant: str) -> str:
    """Give each variant a C file of its own, since object files are named after their source."""
    path = GENERATED / variant / Path(generated).name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f'#include "{Path(os.path.relpath(generated, path.parent)).as_posix()}"\n')
    return str(path)


def extensions() -> list[Extension]:
    runtime_name = f"{PACKAGE}._cython_runtime"
    runtime, *kernels = cythonize(
        [Extension(runtime_name, [str(KERNELS / "_cython_runtime.c")], extra_compile_args=["-g0"])]
        + [Extension(f"{PACKAGE}.{p.stem}", [str(p)]) for p in sorted(KERNELS.glob("*.pyx"))],
        build_dir=str(GENERATED),
        compiler_directives=DIRECTIVES,
        shared_utility_qualified_name=runtime_name,
    )
    headers = [str(path) for path in KERNELS.glob("*.h")]
    return [runtime] + [
        Extension(
            f"{PACKAGE}.{variant}.{kernel.name.rpartition('.')[2]}",
            [variant_source(kernel.sources[0], variant)],
            depends=kernel.sources + headers,
            include_dirs=[str(KERNELS)],
            extra_compile_args=FLAGS + flags + SANITIZER,
            extra_link_args=list(SANITIZER),
        )
        for kernel in kernels
        for variant, flags in VARIANTS.items()
    ]


class BuildKernels(build_ext):
    """Compile in parallel, with OpenMP where the compiler has it."""

    def build_extensions(self) -> None:
        if os.environ.get("DISCRETEMC_OPENMP") != "0" and self.has_openmp():
            for extension in self.extensions:
                extension.extra_compile_args.append("-fopenmp")
                extension.extra_link_args.append("-fopenmp")
        self.parallel = self.parallel or True
        super().build_extensions()

    def has_openmp(self) -> bool:
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, "probe.c")
            source.write_text("#include <omp.h>\nint main(void) { return !omp_get_max_threads(); }")
            try:
                objects = self.compiler.compile([str(source)], folder, extra_postargs=["-fopenmp"])
                self.compiler.link_executable(objects, "probe", folder, extra_postargs=["-fopenmp"])
            except (CompileError, LinkError):
                return False
        return True


setup(ext_modules=extensions(), cmdclass={"build_ext": BuildKernels})
