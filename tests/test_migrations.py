"""How the fields of a file become those of today's records."""

from dataclasses import dataclass, field

import pytest

from discretemc._utils.records import RECORDS, build_record
from discretemc.persistence import migrations


@dataclass(frozen=True)
class Point:
    x: float
    y: float = 0.0
    tags: list = field(default_factory=list)


@pytest.fixture(autouse=True)
def _own_records(monkeypatch):
    monkeypatch.setitem(RECORDS, "point", Point)
    monkeypatch.setattr(migrations, "_RECORD_STEPS", [])


def test_an_absent_field_gets_its_default():
    assert build_record("point", {"x": 1.0}) == Point(1.0, 0.0, [])


@pytest.mark.parametrize(
    ("fields", "cause"), [({"y": 1.0}, "lacks its field 'x'"), ({"x": 1, "z": 2}, "no field 'z'")]
)
def test_other_differences_need_a_step(fields, cause):
    with pytest.raises(ValueError, match=cause):
        build_record("point", fields)


@pytest.mark.parametrize(("version", "fields"), [(1, {"u": 1}), (2, {"x": 1}), (3, {"x": 10})])
def test_a_file_takes_the_steps_since_its_format(version, fields):
    migrations.record_step("point")(lambda old: {"x": old["u"]})
    migrations.record_step("point", until=2)(lambda old: {"x": 10 * old["x"]})
    assert migrations.upgraded_record("point", fields, version) == {"x": 10}
