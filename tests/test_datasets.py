import hashlib
import io
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from zipfile import ZipFile

import numpy as np
import pytest

from discretemc import datasets
from discretemc.datasets import movielens


@pytest.mark.parametrize(("density", "skew"), [(0.05, 0), (0.05, 1), (0.6, 1), (1, 0)])
def test_generators_reach_the_density_and_plant_the_truth(density, skew):
    planted = datasets.make_low_rank(density=density, skew=skew, noise=0.2, random_state=0)
    assert (len(planted.train) + len(planted.test)) / 60000 == pytest.approx(density, rel=0.06)
    errors = planted.train.values - planted.truth(planted.train)
    assert errors.std() == pytest.approx(0.2, rel=0.06)


def test_ratings_are_the_scores_cut_at_the_thresholds():
    planted = datasets.make_ratings(levels=[0, 1, 5], thresholds=[0.2, 0.75], noise=0)
    scores = planted.truth(planted.test)
    assert planted.test.values.tolist() == np.select([scores > 4, scores > 0.2], [5, 1]).tolist()


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A release on loopback; gives its address, the folder served and the requests made."""
    served, requests = tmp_path / "served", []
    served.mkdir()
    with ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("ml-1m/ratings.dat", "1::10::5::978300760\n2::11::3::978302109\n")
    (served / "ml-1m.zip").write_bytes(content.getvalue())
    release = movielens.RELEASES["1m"]._replace(md5=hashlib.md5(content.getvalue()).hexdigest())
    monkeypatch.setitem(movielens.RELEASES, "1m", release)
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=served)) as http:
        threading.Thread(target=http.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{http.server_port}", served, requests
        http.shutdown()


def test_a_download_is_checked_and_cached(server, tmp_path):
    source, _, requests = server
    load = partial(datasets.load_movielens, "1m", cache=tmp_path / "cache", source=source)
    assert load().to_frame().values.tolist() == [[1, 10, 5], [2, 11, 3]]
    assert len(load()) == 2
    assert requests == ["/ml-1m.zip"]
    (tmp_path / "cache/ml-1m.zip").write_bytes(b"damaged")
    assert len(load()) == 2
    assert len(requests) == 2


def test_a_wrong_or_absent_download_is_not_kept(server, tmp_path):
    source, served, _ = server
    (served / "ml-1m.zip").write_bytes(b"something else")
    with pytest.raises(OSError, match="checksum"):
        datasets.load_movielens("1m", cache=tmp_path / "cache", source=source)
    with pytest.raises(OSError, match=r"cannot download .*404"):
        datasets.load_movielens("100k", cache=tmp_path / "cache", source=source)
    assert not (tmp_path / "cache").exists()


def test_unpacked_releases(data_folder):
    small = datasets.load_movielens(folder=data_folder / "originals/ml-100k")
    assert (small.shape, len(small)) == ((943, 1682), 100_000)
    latest = datasets.load_movielens(folder=data_folder / "originals/ml-latest-small")
    assert latest.levels.tolist() == (np.arange(1, 11) / 2).tolist()
    with pytest.raises(FileNotFoundError, match=r"u\.data"):
        datasets.load_movielens(folder=data_folder)
