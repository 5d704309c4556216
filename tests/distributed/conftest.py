import dask
import pytest
from distributed import Client, LocalCluster


@pytest.fixture(scope="session")
def start_cluster():
    """Clusters that listen on the loopback interface only."""

    def start(n_workers, **settings):
        local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
        return LocalCluster(n_workers=n_workers, threads_per_worker=1, **local, **settings)

    return start


@pytest.fixture(scope="module")
def client(start_cluster):
    """Two workers, each of which starts again however often it is killed."""
    # Dask gives a worker up if it is away 15 s after a death, even if a later kill is the cause.
    with (
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"}),
        start_cluster(2) as cluster,
        Client(cluster) as client,
    ):
        yield client
