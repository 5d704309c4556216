"""Labels of every pandas and Arrow type come back from a file as they were."""

import datetime as dt
import re
import subprocess
import sys
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from dateutil import tz

import discretemc as dmc
from discretemc.core import archive

ZONES = [
    *(dt.UTC, ZoneInfo("UTC"), ZoneInfo("Europe/London"), dt.timezone(dt.timedelta(hours=-3.5))),
    *(dt.timezone(dt.timedelta(hours=1), "CET"), dt.timezone(dt.timedelta(seconds=3601))),
    *(tz.gettz("Europe/London"), tz.gettz("America/Argentina/Salta"), tz.gettz("Etc/GMT+5")),
    *(tz.gettz("UTC"), tz.tzutc(), tz.tzoffset(None, 19800), tz.tzoffset("BRT", -10800)),
    tz.tzlocal(),
]
# London's clocks show 01:30 at both of the last two.
INSTANTS = pd.to_datetime(["2020-07-01 12:00", "2020-10-25 00:30", "2020-10-25 01:30"], utc=True)
DECIMALS = [Decimal("1.10"), Decimal("2.25"), Decimal("30.00")]
ARROW = [
    *(pa.array(DECIMALS, kind(9, 2)) for kind in (pa.decimal128, pa.decimal256)),
    *(pa.array(["a", "b", "c"], kind) for kind in (pa.string(), pa.large_string())),
    *(pa.array([b"a", b"b", b"c"], kind) for kind in (pa.binary(), pa.binary(1))),
    *(pa.array([1, 2, 3], kind) for kind in (pa.int8(), pa.uint64(), pa.float32(), pa.date32())),
    *(pa.array([1, 2, 3], kind) for kind in (pa.duration("ns"), pa.time32("s"), pa.time64("us"))),
    *(pa.array([1, 2, 3], pa.timestamp("ns", zone)) for zone in (None, "Asia/Tokyo", "+05:30")),
    pa.array(["c", "a", "b"]).dictionary_encode(),
    pa.chunked_array([["a"], ["b", "c"]]),
]
LONDON = INSTANTS.tz_convert(tz.gettz("Europe/London"))
LABELS = [
    *(INSTANTS.tz_convert(zone) for zone in ZONES),
    *(pd.Index(pd.arrays.ArrowExtensionArray(cells)) for cells in ARROW),
    *(
        pd.Index(["a", "b", "c"], dtype=kind)
        for kind in ("str", "string[python]", "string[pyarrow]")
    ),
    *(pd.Index([1, 2, 3], dtype=kind) for kind in ("UInt8", "Float32", "complex128", "category")),
    pd.Index(DECIMALS),
    INSTANTS.as_unit("s"),
    pd.CategoricalIndex(LONDON),
    pd.MultiIndex.from_arrays([LONDON, pd.arrays.ArrowExtensionArray(ARROW[0])]),
    pd.IntervalIndex.from_arrays(LONDON, LONDON + pd.Timedelta(minutes=5)),
    pd.period_range("2020-01-06", periods=3, freq="W-MON"),
]
CELLS = np.array([[1.5, 2.25, 3.0], [2.5, np.nan, 4.25], [3.75, 4.5, np.nan]])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.dmc"


@pytest.mark.parametrize("labels", LABELS, ids=lambda labels: str(labels.dtype))
def test_a_loaded_model_knows_its_labels(labels, path):
    model = dmc.create("doublemean").fit(pd.DataFrame(CELLS, labels, labels))
    dmc.save(model, path)
    loaded = dmc.load(path)
    expected = model.observations_.row_labels
    pd.testing.assert_index_equal(loaded.observations_.row_labels, expected, exact=True)
    cells = labels, labels[::-1]
    np.testing.assert_array_equal(loaded.predict(*cells), model.predict(*cells))


@pytest.mark.parametrize("labels", LABELS, ids=lambda labels: str(labels.dtype))
def test_a_loaded_imputer_accepts_its_own_table(labels, path):
    table = pd.DataFrame(CELLS, columns=labels)
    imputer = dmc.Imputer("doublemean").fit(table)
    dmc.save(imputer, path)
    np.testing.assert_array_equal(dmc.load(path).transform(table), imputer.transform(table))


@pytest.mark.parametrize("zone", ZONES, ids=repr)
def test_single_times_keep_their_zone_and_its_rules(zone, path):
    stamp = INSTANTS[2].tz_convert(zone)
    times = [stamp, stamp.to_pydatetime(), stamp.timetz()]
    archive.write(path, "model", times)
    for loaded, time in zip(archive.read(path, "model"), times, strict=True):
        assert (type(loaded), loaded.isoformat()) == (type(time), time.isoformat())
        assert loaded.tzinfo == zone
        assert loaded == time


def test_a_zone_with_no_name_is_refused_when_saving(path):
    with pytest.raises(TypeError, match=r"time zone tzstr.* cannot be saved"):
        archive.write(path, "model", dt.datetime(2020, 1, 1, tzinfo=tz.tzstr("EST5EDT")))


def test_arrow_labels_name_the_package_that_they_need(path):
    archive.write(path, "model", pd.arrays.ArrowExtensionArray(ARROW[0]))
    # In a process of its own, since here the library has long since imported pyarrow.
    code = (
        "import sys; sys.modules['pyarrow'] = None\n"
        "from discretemc.core import archive; archive.read(sys.argv[1], 'model')"
    )
    result = subprocess.run([sys.executable, "-c", code, path], capture_output=True, text=True)
    assert re.search(r"ArchiveError: .*needs a package that is missing.*pyarrow", result.stderr)
