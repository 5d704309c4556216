import sys

import numpy as np
import pytest

import discretemc as dmc
from discretemc import registry

MEAN = '''
import numpy as np

class Mean:
    """The mean of all entries.

    And more."""
    def fit(self, observations):
        self.mean_ = observations.values.mean()
        return self
    def predict(self, rows, cols):
        return np.full(len(rows), self.mean_)
    def partial_fit(self, observations):
        return self
'''


class Plain:
    def __init__(self, inner=None, random_state=None, progress=True):
        self.inner, self.random_state, self.progress = inner, random_state, progress

    def fit(self, observations):
        return self

    def predict(self, rows, cols):
        return np.zeros(len(rows))


@pytest.fixture
def install(tmp_path, monkeypatch):
    """install(package, source, **names) puts a distribution on the path, as pip would."""

    def write(package, source=MEAN, group="discretemc.completers", **names):
        module = package.replace("-", "_")
        (tmp_path / f"{module}.py").write_text(source)
        info = tmp_path / f"{module}-1.0.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n")
        lines = [f"{name} = {module}:{attribute}" for name, attribute in names.items()]
        (info / "entry_points.txt").write_text("\n".join([f"[{group}]", *lines]))
        monkeypatch.syspath_prepend(tmp_path)
        registry._installed.cache_clear()

    yield write
    for source in tmp_path.glob("*.py"):
        sys.modules.pop(source.stem, None)
    registry._installed.cache_clear()


@pytest.fixture(autouse=True)
def _forget_registrations(monkeypatch):
    monkeypatch.setattr(registry, "_REGISTERED", {})


def described(name):
    return [entry for entry in dmc.describe() if entry.name == name]


def test_built_ins_are_listed_by_kind():
    assert {"ordinal", "odmc", "rlmc", "softimpute"} <= set(dmc.available("completer"))
    assert {"round", "grid", "optimal"} <= set(dmc.available("threshold"))
    assert dmc.available() == sorted(dmc.available("completer") + dmc.available("threshold"))
    with pytest.raises(ValueError, match="kind must be one of"):
        dmc.available("imputer")


def test_a_plugin_is_imported_only_when_asked_for(install):
    install("acme-mean", mean="Mean")
    assert "mean" in dmc.available("completer")
    assert registry.name_of(type(dmc.create("doublemean"))) == "doublemean"
    with pytest.raises(ValueError, match="Plain is not registered"):
        registry.name_of(Plain)
    assert "acme_mean" not in sys.modules
    model = dmc.create("mean").fit(dmc.Observations([0, 1], [0, 0], [1, 4]))
    assert model.predict([0], [0]) == 2.5
    assert registry.name_of(type(model)) == "mean"


def test_description_gives_kind_package_and_abilities(install):
    install("acme-mean", group="discretemc.thresholds", mean="Mean")
    summary = "The mean of all entries."
    assert described("mean") == [
        registry.Description("mean", "threshold", "acme-mean", ("updates",), summary)
    ]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import no_such_module", "No module named 'no_such_module'"),
        ("def (", "SyntaxError"),
        ("raise SystemExit('no licence')", "SystemExit: no licence"),
        ("", "has no attribute 'Mean'"),
        ("class Mean: pass", "is no Completer"),
        ("Mean = 3", "is no Completer"),
    ],
)
def test_a_broken_plugin_is_explained_and_harms_no_other(install, source, cause):
    install("acme-broken", source, broken="Mean")
    install("acme-mean", mean="Mean")
    with pytest.raises(dmc.PluginError, match=f"'broken' of the package acme-broken.*{cause}"):
        dmc.create("broken")
    assert cause in described("broken")[0].problem
    assert registry.name_of(type(dmc.create("mean"))) == "mean"


@pytest.mark.parametrize("group", registry.GROUPS.values())
def test_a_built_in_name_cannot_be_taken(install, group):
    install("acme-mean", group=group, doublemean="Mean")
    assert type(dmc.create("doublemean")).__module__.startswith("discretemc.")
    assert "doublemean" not in dmc.available("threshold")
    built_in, intruder = described("doublemean")
    assert (built_in.package, built_in.problem) == ("discretemc", None)
    assert "acme-mean cannot take over" in intruder.problem
    with pytest.raises(ValueError, match="belongs to the package discretemc"):
        dmc.register("doublemean", Plain)


def test_two_packages_with_one_name_are_both_named(install):
    install("acme-one", mean="Mean", spare="Mean")
    install("acme-two", group="discretemc.thresholds", mean="Mean")
    with pytest.raises(dmc.PluginError, match="acme-one and acme-two both register 'mean'"):
        dmc.create("mean")
    assert dmc.available().count("mean") == 1
    assert sorted(entry.package for entry in described("mean")) == ["acme-one", "acme-two"]
    assert registry.name_of(type(dmc.create("spare"))) == "spare"


@pytest.mark.parametrize(("typed", "meant"), [("ordnial", "ordinal"), ("ODMC", "odmc")])
def test_a_mistyped_name_suggests_the_nearest(typed, meant):
    with pytest.raises(ValueError, match=f"Did you mean '{meant}'"):
        dmc.create(typed)


def test_registering_at_run_time():
    class Redefined(Plain):
        pass

    dmc.register("plain", Plain)
    assert dmc.create("plain", random_state=3).random_state == 3
    dmc.register("plain", Redefined, kind="threshold")
    assert "plain" in dmc.available("threshold")
    assert registry.name_of(Redefined) == "plain"
    dmc.unregister("plain")
    assert "plain" not in dmc.available()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: dmc.register("plain", Plain()), TypeError, "is no Completer"),
        (lambda: dmc.register("plain", dict), TypeError, "is no Completer"),
        (lambda: dmc.register("", Plain), ValueError, "some text"),
        (lambda: dmc.unregister("odmc"), ValueError, "not given to register"),
        (lambda: dmc.create(Plain), TypeError, "must be text"),
        (lambda: registry.resolve(3), TypeError, "fit and predict"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("method", ["plain", Plain, Plain()])
def test_resolve_passes_settings_only_where_accepted(method):
    dmc.register("plain", Plain)
    model = registry.resolve(method, random_state=7, n_jobs=2, progress=False)
    assert vars(model) == {"inner": None, "random_state": 7, "progress": False}


def test_resolve_copies_and_keeps_what_the_caller_chose():
    given = Plain(Plain(), random_state=1)
    model = registry.resolve(given, random_state=7, progress=None)
    assert (model.random_state, model.inner.random_state, model.progress) == (1, 7, True)
    assert given.inner.random_state is None


def test_resolve_drops_what_was_fitted():
    fitted = dmc.create("doublemean").fit(np.eye(3))
    assert not hasattr(registry.resolve(fitted), "observations_")
