import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import joblib
import psutil
import pytest
from threadpoolctl import ThreadpoolController, threadpool_limits

from discretemc._utils import memory, openmp
from discretemc._utils.blas import OneThreadLimit
from discretemc._utils.threads import single_threaded_blas, thread_count

CORES = min(joblib.cpu_count(), openmp.n_processors())
needs_cores = pytest.mark.skipif(CORES < 2, reason="needs two cores and a build with OpenMP")
needs_own_runtime = pytest.mark.skipif(
    not Path(openmp.OWN_RUNTIME).exists(), reason="only a gcc build has a runtime of its own"
)


def run(program, **variables):
    env = {k: v for k, v in os.environ.items() if not k.startswith(("OMP_", "GOMP_"))}
    result = subprocess.run(
        [sys.executable, "-c", program],
        env=env | variables,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert result.returncode == 0, result.stderr
    return result


def spin_counts(program, **variables):
    """What each libgomp reports as it loads."""
    lines = run(program, OMP_DISPLAY_ENV="verbose", **variables).stderr.splitlines()
    return [int(line.split("'")[1]) for line in lines if "GOMP_SPINCOUNT" in line]


LOAD_SHARED_RUNTIME = "import ctypes; gomp = ctypes.CDLL('libgomp.so.1', ctypes.RTLD_GLOBAL)\n"


@needs_own_runtime
def test_our_idle_threads_spin_briefly_and_those_of_others_as_before():
    ours = "import os, discretemc; assert 'GOMP_SPINCOUNT' not in os.environ\n"
    [usual] = spin_counts(LOAD_SHARED_RUNTIME)
    assert spin_counts(ours + LOAD_SHARED_RUNTIME) == [1000, usual]
    assert spin_counts(LOAD_SHARED_RUNTIME + ours) == [usual, 1000]
    assert spin_counts(ours, OMP_WAIT_POLICY="passive") == [0]


def test_importing_the_package_loads_no_large_library():
    modules = run("import sys, discretemc; print(*sys.modules)").stdout.split()
    assert not {"numpy", "joblib", "threadpoolctl"} & set(modules)


COUNT = "from discretemc._utils.threads import thread_count; print(thread_count(None))\n"


@needs_cores
def test_a_limit_holds_even_if_set_before_the_first_kernel_is_used():
    program = f"import discretemc, threadpoolctl\nwith threadpoolctl.threadpool_limits(1): {COUNT}"
    assert run(program + COUNT).stdout.split() == ["1", str(CORES)]


@needs_cores
def test_a_limit_lowers_the_default_but_not_a_stated_number():
    with threadpool_limits(1), single_threaded_blas():
        assert (thread_count(None), thread_count(-2), thread_count(2)) == (1, 1, 2)
    assert run(COUNT, OMP_NUM_THREADS="1").stdout == "1\n"


@needs_cores
def test_the_cores_are_those_that_joblib_allows():
    assert run(COUNT, LOKY_MAX_CPU_COUNT="1").stdout == "1\n"


@needs_cores
@needs_own_runtime
@pytest.mark.parametrize("before", ["", LOAD_SHARED_RUNTIME], ids=["ours first", "ours second"])
def test_bound_threads_keep_all_cores(before):
    program = f"""{before}import os
own_cores = os.sched_getaffinity(0)
import discretemc
assert os.sched_getaffinity(0) == own_cores
{LOAD_SHARED_RUNTIME}{COUNT}"""
    assert int(run(program, OMP_PROC_BIND="true").stdout) == CORES


OTHERS_THREADS = f"""{LOAD_SHARED_RUNTIME}
gomp.GOMP_parallel(ctypes.CDLL(None).getpid, None, 2, 0)
"""
LOOP = """
import numpy as np
from discretemc._kernels import tangent
from discretemc._utils.threads import thread_count
ones = np.ones((2, 1, 1), np.uint64)
tangent.invert_each(ones, thread_count(2))
print(ones.sum())
"""
FORK = """
import os, signal
if os.fork():
    raise SystemExit(os.waitstatus_to_exitcode(os.wait()[1]))
signal.alarm(120)
"""


@needs_own_runtime
@pytest.mark.parametrize(
    "before",
    ["import discretemc\n" + OTHERS_THREADS, OTHERS_THREADS, LOOP],
    ids=["another library's threads", "first import in the child", "our own threads"],
)
def test_a_parallel_loop_runs_after_a_fork(before):
    assert run(before + FORK + LOOP).stdout.split()[-1] == "2"


def counts(user_api):
    return {lib["num_threads"] for lib in ThreadpoolController().select(user_api=user_api).info()}


def in_thread(thread, function, *arguments):
    return thread.submit(function, *arguments).result()


# OpenMP keeps a limit for each thread, as MKL does; OpenBLAS on pthreads has one for the process.
@needs_cores
@pytest.mark.parametrize("user_api", ["blas", "openmp"])
def test_overlapping_threads_are_each_limited_and_leave_no_limit_behind(user_api):
    limit = OneThreadLimit(user_api)
    with limit.applied():
        pass  # loads the libraries

    def set_count(count):
        limit._swap(dict.fromkeys(limit._libraries[0] + limit._libraries[1], count))

    original = max(counts(user_api))
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        blocks = {first: ExitStack(), second: ExitStack()}
        for thread in blocks:
            in_thread(thread, set_count, 2)
        for thread, block in blocks.items():
            in_thread(thread, block.enter_context, limit.applied())
        for thread, block in blocks.items():
            assert in_thread(thread, counts, user_api) == {1}
            in_thread(thread, block.close)
        assert [in_thread(thread, counts, user_api) for thread in blocks] == [{2}, {2}]
    set_count(original)


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/jobs/7/step", {"jobs/7/step/memory.max": "max", "jobs/memory.max": "5000"}),
        ("0::/jobs/7", {"jobs/7/memory.max": "5000\n", "memory.max": "9000\n"}),
        ("0::/", {"memory.max": "5000"}),
        ("5:cpu:/a\n4:memory:/a/b\n0::/", {"memory/a/b/memory.limit_in_bytes": "5000"}),
        ("4:memory:/docker/unseen", {"memory/memory.limit_in_bytes": "5000"}),
    ],
)
def test_the_tightest_control_group_limits_the_memory(tmp_path, membership, files):
    texts = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (texts | {"proc/self/cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert memory._memory_limit(tmp_path) == 5000


def test_without_control_groups_the_limit_is_the_machines_memory(tmp_path):
    assert memory._memory_limit(tmp_path) == psutil.virtual_memory().total
