"""Compile each kernel in discretemc/_kernels once for every CPU variant.

DISCRETEMC_CHECKS=bounds turns Cython's bounds checks on, and =address adds AddressSanitizer.
DISCRETEMC_OPENMP=0 builds without threads.
"""

import os
import platform
import re
import subprocess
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
OWN_OPENMP = "libgomp-d.so"  # as long as the name that it replaces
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
            depends=[*kernel.sources, *headers, "setup.py"],
            include_dirs=[str(KERNELS)],
            extra_compile_args=FLAGS + flags + SANITIZER,
            extra_link_args=list(SANITIZER),
        )
        for kernel in kernels
        for variant, flags in VARIANTS.items()
    ]


def renamed_libgomp(library: bytes) -> bytes:
    """A libgomp that the loader takes for another library, so that its threads are ours alone.

    The kernels can then choose how idle threads wait (discretemc/_utils/openmp.py), and do not
    wait for another library's threads after a fork. Wheels carry a renamed libgomp in any case.
    """
    library = library.replace(b"libgomp.so.1\0", OWN_OPENMP.encode() + b"\0")
    # With new symbol versions, a libgomp that is loaded globally, as PyTorch's is, cannot stand in.
    # "OMQO" has the ELF hash of "OMP_", so the hashes in the file stay right.
    return re.sub(rb"OMP_(?=\d[\d.]*\0)", b"OMQO", library)


class BuildKernels(build_ext):
    """Compile in parallel, with OpenMP where the compiler has it."""

    @property
    def own_openmp(self) -> Path:
        return Path(self.build_lib, KERNELS, OWN_OPENMP)

    def build_extensions(self) -> None:
        if link_flags := self.openmp_link_flags():
            for extension in self.extensions:
                extension.extra_compile_args.append("-fopenmp")
                extension.extra_link_args += link_flags
        self.parallel = self.parallel or True
        super().build_extensions()

    def copy_extensions_to_source(self) -> None:
        super().copy_extensions_to_source()
        (KERNELS / OWN_OPENMP).unlink(missing_ok=True)
        if self.own_openmp.exists():
            self.copy_file(str(self.own_openmp), str(KERNELS / OWN_OPENMP))

    def openmp_link_flags(self) -> list[str]:
        """For our own libgomp if the compiler's code calls that, or else the compiler's runtime."""
        self.own_openmp.unlink(missing_ok=True)
        if os.environ.get("DISCRETEMC_OPENMP") == "0":
            return []
        query = [*self.compiler.compiler_so, "-print-file-name=libgomp.so.1"]
        libgomp = Path(subprocess.run(query, capture_output=True, text=True).stdout.strip())
        if libgomp.is_file():
            self.own_openmp.parent.mkdir(parents=True, exist_ok=True)
            self.own_openmp.write_bytes(renamed_libgomp(libgomp.read_bytes()))
            flags = [str(self.own_openmp), "-pthread", "-Wl,-rpath,$ORIGIN:$ORIGIN/.."]
            if self.links_openmp(flags):
                return flags
            self.own_openmp.unlink()
        return ["-fopenmp"] if self.links_openmp(["-fopenmp"]) else []

    def links_openmp(self, flags: list[str]) -> bool:
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, "probe.c")
            source.write_text(
                "#include <omp.h>\n"
                "int main(void) {\n#pragma omp parallel\nomp_set_num_threads(1);\n}"
            )
            try:
                objects = self.compiler.compile([str(source)], folder, extra_postargs=["-fopenmp"])
                self.compiler.link_executable(objects, "probe", folder, extra_postargs=flags)
            except CompileError, LinkError:
                return False
        return True


setup(ext_modules=extensions(), cmdclass={"build_ext": BuildKernels})
