"""The earlier home of these names, until the last imports have moved."""

from discretemc._utils.memory import require_memory as require_memory
from discretemc._utils.progress import with_progress as with_progress
from discretemc._utils.seeds import RandomState as RandomState
from discretemc._utils.seeds import seed_from as seed_from
from discretemc._utils.threads import run_in_threads as run_in_threads
from discretemc._utils.threads import single_threaded_blas as single_threaded_blas
from discretemc._utils.threads import thread_count as thread_count
