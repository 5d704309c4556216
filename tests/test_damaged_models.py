"""A file whose arrays do not fit each other is refused, with the name of the part.

A failure here after a change of fitted state asks for a line in discretemc/persistence/shapes.py.
"""

import io
import re
import zipfile
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from saved_models.questions import answers
from saved_models.write import STARS, local_models

import discretemc as dmc
from discretemc._utils.records import RECORDS
from discretemc.persistence import ArchiveError
from discretemc.persistence.checking import MismatchError, check_shapes, inner_parts
from discretemc.persistence.models import check_fitted_state
from discretemc.persistence.shapes import RECORD_SHAPES

FILES = sorted((Path(__file__).parent / "saved_models").glob("*/*.dmc"))
# Fewer positions, or fewer chains, are as valid as more, so only the checksum can tell.
OF_ANY_LENGTH = (".features_with_gaps_", ".mixtures.blocks")


@cache
def new_models():
    return list(local_models())


def with_last(array, value):
    changed = array.copy()
    changed.flat[-1] = value
    return changed


def damaged(array):
    """Each way to damage the array, and its result."""
    yield "retyped", np.zeros_like(array, np.int16 if array.dtype.kind == "f" else np.float16)
    if array.size:
        yield "halved", array[: len(array) // 2]
        yield "emptied", array[:0]
        yield "flattened", array.ravel() if array.ndim > 1 else array[None]
    if array.size and array.dtype.kind == "i":
        yield "negative", with_last(array, -7)
        yield "out of range", with_last(array, np.iinfo(array.dtype).max)


def arrays_in(owner, place):
    for inner_place, part in inner_parts(owner, place):
        if isinstance(part, np.ndarray) and not part.dtype.hasobject:
            yield owner, inner_place, part
        else:
            yield from arrays_in(part, inner_place)


@contextmanager
def swapped(owner, place, array, other):
    def put(value):
        if isinstance(owner, list | dict):
            owner[int(place.rpartition("[")[2][:-1])] = value
        else:
            object.__setattr__(owner, place.rpartition(".")[2], value)

    put(other)
    yield
    put(array)


def unnoticed_damage(model):
    check_fitted_state(model)
    unnoticed = []
    for owner, place, array in list(arrays_in(model, "model")):
        for damage, other in damaged(array):
            if place.endswith(OF_ANY_LENGTH) and damage in ("halved", "emptied"):
                continue
            with swapped(owner, place, array, other):
                try:
                    check_fitted_state(model)
                except MismatchError:
                    continue
            unnoticed.append(f"{place} {damage}")
    return unnoticed


@pytest.mark.usefixtures("short_chains")
def test_every_array_of_a_new_model_is_checked(tmp_path):
    unnoticed = {}
    for name, model in new_models():
        dmc.save(model, tmp_path / "model.dmc")
        unnoticed[name] = unnoticed_damage(dmc.load(tmp_path / "model.dmc"))
    assert not [f"{name}: {place}" for name, places in unnoticed.items() for place in places]


def with_member(members, name, array):
    content, file = io.BytesIO(), io.BytesIO()
    np.save(content, array)
    with zipfile.ZipFile(file, "w") as archive:
        for member, raw in (members | {name: content.getvalue()}).items():
            archive.writestr(member, raw)
    return file.getvalue()


def members_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_every_array_of_a_released_model_is_checked(path):
    assert not unnoticed_damage(dmc.load(path))


@pytest.mark.parametrize("name", ["features-ordinal", "mixed-odmc", "cluster-rlmc", "imputer"])
def test_an_old_file_with_a_halved_array_is_refused_unless_the_array_is_unused(name, tmp_path):
    """Format 1 has no list of checksums, and a migration meets the damage before the check."""
    source, path = FILES[0].with_name(f"{name}.dmc"), tmp_path / "model.dmc"
    members, expected = members_of(source), answers(name, dmc.load(source))
    for member in members.keys() - {"discretemc.json"}:
        array = np.load(io.BytesIO(members[member]))
        path.write_bytes(with_member(members, member, array[: len(array) // 2]))
        try:
            model = dmc.load(path)
        except ArchiveError:
            continue
        np.testing.assert_equal(answers(name, model), expected, err_msg=member)


def test_an_array_that_cannot_even_be_read_is_named(tmp_path):
    members, path = members_of(FILES[0].with_name("svd.dmc")), tmp_path / "model.dmc"
    path.write_bytes(with_member(members, "0.npy", np.zeros((2, 4))))
    with pytest.raises(ArchiveError, match="in observations_: in col_axis: in index: "):
        dmc.load(path)


def test_a_replaced_array_is_refused_even_if_it_fits(tmp_path):
    path = tmp_path / "model.dmc"
    dmc.save(dmc.create("svd", random_state=0).fit(STARS), path)
    members = members_of(path)
    name = max(members.keys() - {"discretemc.json"}, key=lambda name: int(name[:-4]))
    path.write_bytes(with_member(members, name, np.load(io.BytesIO(members[name])) * 2))
    with pytest.raises(ArchiveError, match=f"{name} is not the array that was saved"):
        dmc.load(path)


def test_the_error_names_the_part_and_what_it_disagrees_with(tmp_path):
    model = dmc.create("svd", random_state=0).fit(STARS)
    model.left_ = model.left_[:8]
    dmc.save(model, tmp_path / "model.dmc")
    message = "SVD.left_ has a size of 8 in place of 17 (rows + 1, going by SVD.observations_)"
    with pytest.raises(ArchiveError, match=re.escape(message)):
        dmc.load(tmp_path / "model.dmc")


@pytest.mark.parametrize("name", ["rlmc", "ordinal"])
def test_the_unknown_column_must_have_no_entries(name):
    """With a count of its own, code -1 would reach the kernels."""
    model = dmc.load(FILES[0].with_name(f"{name}.dmc"))
    columns = model.state_.columns if name == "rlmc" else model.posterior_.cols
    object.__setattr__(columns, "counts", with_last(columns.counts, 5))
    with pytest.raises(MismatchError, match="counts does not fit"):
        check_fitted_state(model)


def test_offsets_must_rise():
    scales = SimpleNamespace(levels=np.arange(4.0), offsets=np.array([0, 3, 2, 4]))
    shapes = {"levels": "float64[levels]", "offsets": "int64[4] offsets to levels"}
    with pytest.raises(MismatchError, match=r"scales\.offsets does not rise from 0 to 4"):
        check_shapes(scales, shapes, "scales")


class ColumnMedians(dmc.BaseCompleter):
    saved_shapes = {"observations_": "[rows, cols]", "medians_": "float64[cols]"}  # noqa: RUF012

    def fit_codes(self, observations):
        self.medians_ = np.nanmedian(observations.to_array(), axis=0)


def test_a_plugin_declares_its_own_shapes(tmp_path):
    model, path = ColumnMedians().fit(STARS), tmp_path / "model.dmc"
    dmc.register("medians", ColumnMedians)
    try:
        dmc.save(model, path)
        np.testing.assert_array_equal(dmc.load(path).medians_, model.medians_)
        model.medians_ = model.medians_[:3]
        dmc.save(model, path)
        with pytest.raises(ArchiveError, match=r"ColumnMedians\.medians_ has a size of 3"):
            dmc.load(path)
    finally:
        dmc.unregister("medians")


def test_the_models_of_a_release_hold_every_declared_record():
    """Otherwise a declaration would go untested, and a migration of that record too."""

    def kinds_in(value):
        return {type(value)}.union(*(kinds_in(part) for _, part in inner_parts(value, "")))

    models = [*(model for _, model in new_models()), *map(dmc.load, FILES)]
    held = kinds_in(models)
    assert not [name for name in RECORD_SHAPES if RECORDS[name] not in held]
