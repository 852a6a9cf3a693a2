"""Targets, predictions and weights, from every container and in every shape."""

import array
import math
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from functools import partial

import astropy.units
import numpy as np
import pandas as pd
import pint
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from astropy.utils.masked import Masked

import runscore as rs
from runscore.inputs.slices import SLICE_ROWS

Y, P, W = [3, 100, 7], [35, 8, 7], [1, 2, 5]
MAE = (32 + 2 * 92) / 8
REAL_DTYPES = [np.dtype(letter) for letter in "bBhHiIlLqQefdg"]


def unaligned(values):
    packed = np.zeros(len(values), [("pad", "u1"), ("value", "f8")])
    packed["value"] = values
    return packed["value"]


def decimals(values):
    return [None if value is None else Decimal(value) for value in values]


def masked(values, dtype=float):
    return np.ma.array([value or 0 for value in values], dtype, mask=[v is None for v in values])


def arrow_dictionary(values):
    return pa.chunked_array([pa.array(values).dictionary_encode()])


NULLABLE = {
    "list": list,
    "tuple": tuple,
    "objects": lambda values: np.array(values, object),
    "decimals": decimals,
    "masked": masked,
    "masked integers": lambda values: masked(values, "u1"),
    "masked objects": lambda values: masked(values, object),
    "masked rows": lambda values: list(masked(values)[:, None]),
    "pandas": pd.Series,
    **{
        f"pandas {dtype}": lambda values, dtype=dtype: pd.Series(values, dtype=dtype)
        for dtype in ["Int64", "UInt8", "Float32", "category", "double[pyarrow]", "Sparse[float]"]
    },
    "pandas objects": lambda values: pd.Series(values, dtype="Int64").astype(object),
    "pandas index": pd.Index,
    "pandas array": pd.array,
    "pandas frame": lambda values: pd.DataFrame({"y": pd.array(values)}),
    **{
        f"polars {dtype}": lambda values, dtype=dtype: pl.Series(values).cast(dtype)
        for dtype in [pl.Float64, pl.Float32, pl.UInt8, pl.Int128, pl.Decimal(9, 2)]
    },
    "polars frame": lambda values: pl.DataFrame({"y": values}),
    "arrow": pa.array,
    "arrow slice": lambda values: pa.array([0, *values, 0])[1:-1],
    "arrow chunks": lambda values: pa.chunked_array([values[:1], [], values[1:]], pa.int16()),
    "arrow decimals": lambda values: pa.array(decimals(values)),
    "arrow dictionary": arrow_dictionary,
    "arrow table": lambda values: pa.table({"y": arrow_dictionary(values)}),
    "arrow scalars": lambda values: list(pa.array(values)),
}
CONTAINERS = NULLABLE | {
    **{
        f"{order}{dtype.char}": partial(np.array, dtype=dtype.newbyteorder(order))
        for dtype in REAL_DTYPES
        for order in "<>"
    },
    "strided": lambda values: np.repeat(np.array(values, float), 3)[::3],
    "reversed": lambda values: np.array(values[::-1], "f4")[::-1],
    "unaligned": unaligned,
    "read-only": lambda values: np.frombuffer(np.array(values, float).tobytes()),
    "column": lambda values: np.array(values, float)[:, None],
    "nested lists": lambda values: [[value] for value in values],
    "fractions": lambda values: list(map(Fraction, values)),
    "array module": lambda values: array.array("h", values),
}


@pytest.mark.parametrize("make", CONTAINERS.values(), ids=CONTAINERS)
def test_every_container_gives_the_same_result(make):
    assert rs.MAE()(make(Y), make(P), w=make(W)) == MAE
    assert rs.MAE()(np.array(Y, float), make(P), w=W) == MAE
    assert rs.GroupBy(rs.Rolling(rs.MAE(), 3))(make(Y), make(P), w=make(W), key=0) == {0: MAE}


@pytest.mark.parametrize("make", NULLABLE.values(), ids=NULLABLE)
def test_a_missing_value_is_an_invalid_row(make):
    with pytest.raises(ValueError, match=r"y_pred is missing .* in row 1"):
        rs.MAE()(Y, make([35, None, 7]))
    metric = rs.MAE(on_invalid="skip")
    metric.update(make([3, None, 7]), P)
    assert (metric.result(), metric.count, metric.skipped) == (16, 2, 1)


@pytest.mark.parametrize(
    "number",
    [int, float, Decimal, Fraction, np.array, pa.scalar, *(dtype.type for dtype in REAL_DTYPES)],
)
def test_one_row_of_any_type(number):
    metric = rs.MAE()
    for y, p, w in zip(Y, P, W, strict=True):
        assert metric.update(number(y), number(p), w=number(w)) is None
    assert metric.result() == MAE
    assert type(metric.result()) is float


@pytest.mark.parametrize(
    "value",
    [None, math.nan, -math.inf, 10**400, pd.NA, np.ma.masked, Decimal("sNaN"), pa.scalar(None)],
    ids=lambda value: type(value).__name__,
)
def test_one_invalid_row_of_any_type(value):
    with pytest.raises(ValueError, match=r"y_true is .* in row 0"):
        rs.MAE().update(value, 1.0)
    metric = rs.MAE(on_invalid="skip")
    metric.update(1.0, value)
    metric.update([1.0], [2.0], w=[value] if value is None else value)
    assert (metric.count, metric.skipped) == (0, 2)


def test_booleans_are_zero_and_one():
    assert rs.MBE()(np.array([True, False]), np.array([True, True])) == -0.5
    assert rs.MBE()(False, np.True_) == -1


def test_arithmetic_is_float64_whatever_the_type():
    assert rs.MBE()(np.int64([-(2**63)]), np.int64([2**63 - 1])) == -(2.0**64)
    assert rs.MBE()(np.uint64([0]), np.uint64([2**64 - 1])) == -(2.0**64)
    assert rs.MSE()(np.float16([60_000]), np.float16([-60_000])) == 120_000**2
    assert rs.MAE()(np.float32([2**24]), np.float32([-1])) == 2**24 + 1


def test_inputs_are_neither_changed_nor_kept():
    given = {"w": np.ones(3), "t": np.arange(3).astype("M8[ns]"), "key": np.intc([5, 6, 5])}
    y, before = np.array([1.0, 2, 3]), {name: each.copy() for name, each in given.items()}
    window = rs.GroupBy(rs.Decayed(rs.MAE(), pd.Timedelta("1h")))
    window.update(y, np.zeros(3), **given)
    assert all((given[name] == before[name]).all() for name in given)
    rolling = rs.Rolling(rs.MAE(), 3)
    rolling.update(y, np.zeros(3))
    y[:] = 100
    assert rolling.result() == 2


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "bfloat16", "int64", "uint8"])
def test_tensors(dtype):
    torch = pytest.importorskip("torch")
    y, p, w = (torch.tensor(values, dtype=getattr(torch, dtype)) for values in (Y, P, W))
    p.requires_grad_(p.is_floating_point())
    assert rs.MAE()(y[:, None], p, w=w) == MAE
    assert rs.MAE()(y[0], p[0]) == 32
    assert rs.MAE()(list(y), list(p), w=w) == MAE
    assert rs.GroupBy(rs.MAE())(y, p, key=w) == {1: 32, 2: 92, 5: 0}
    with pytest.raises(TypeError, match="real numbers"):
        rs.MAE()(torch.tensor([1j]), [1])


@pytest.mark.parametrize(
    "column",
    [
        ["1", "2"],
        [1, "2"],
        [None, "2"],
        [1, 2j],
        np.array([1, 2], complex),
        np.array([b"1", b"2"]),
        np.array([1, 2], "M8[s]"),
        np.array([1, 2], "m8[s]"),
        [None, np.timedelta64(1, "s")],
        pd.Series(["1", "2"]),
        pl.Series(["1", "2"]),
        pa.array(["1", "2"]),
        "12",
        {1, 2},
        iter([1, 2]),
    ],
    ids=lambda column: type(column).__name__,
)
@pytest.mark.parametrize("name", ["y_true", "y_pred", "w"])
def test_what_is_not_a_real_number_is_a_type_error_even_when_skipping(column, name):
    with pytest.raises(TypeError, match=f"{name} must hold real numbers"):
        rs.MAE(on_invalid="skip").update(**{"y_true": [1, 2], "y_pred": [1, 2], name: column})


def test_a_type_error_names_the_item():
    with pytest.raises(TypeError, match="row 2 is 'n/a'"):
        rs.MAE()([1, 2, "n/a"], P)


@pytest.mark.parametrize(
    ("y", "p", "w", "message"),
    [
        (Y, 1.0, None, "y_pred has 1 rows?, but y_true has 3"),
        (1.0, P, None, "y_pred has 3 rows, but y_true has 1"),
        (np.ones(3), np.ones(1), None, "y_pred has 1 rows?, but y_true has 3"),
        (np.ones(3), np.ones(3), np.ones(1), "w has 1 rows?, but y_true has 3"),
        (1.0, 1.0, W, "w has 3 rows, but y_true has 1"),
        ([], P, None, "y_pred has 3 rows, but y_true has 0"),
        ([Y], [P], None, r"y_true has the shape \(1, 3\).*PerOutput"),
        (Y, np.ones((3, 1, 1)), None, r"y_pred has the shape \(3, 1, 1\)"),
        (Y, P, np.ones((3, 3)), r"w has the shape \(3, 3\)"),
        ([1, [2], 3], P, None, "y_true is not a rectangular array"),
    ],
)
def test_shapes_never_broadcast(y, p, w, message):
    with pytest.raises(ValueError, match=message):
        rs.MAE()(y, p, w=w)


@pytest.mark.parametrize(
    "nothing", [[], np.empty(0), np.empty((0, 1)), pl.Series([]), pa.array([])]
)
def test_an_empty_batch_is_no_rows(nothing):
    metric = rs.MAE()
    metric.update(nothing, nothing, w=nothing)
    assert metric.count == 0
    assert math.isnan(metric.result())


def test_one_weight_serves_the_whole_batch():
    metric = rs.MAE()
    metric.update([2, 2], [0, 0], w=1.5)
    metric.update(np.array([6.0]), np.array([0.0]), w=np.array(1))
    assert metric.result() == 3


@pytest.mark.parametrize("name", ["y_pred", "w", "t", "key"])
def test_pandas_indexes_must_agree(name):
    arguments = dict.fromkeys(
        ["y_true", "y_pred", "w", "t", "key"], pd.Series(W, index=list("abc"))
    )
    groups = rs.GroupBy(rs.Timeline(rs.MAE(), "day"))
    groups.update(**arguments)
    with pytest.raises(ValueError, match=f"y_true and {name} have different pandas indexes"):
        groups.update(**arguments | {name: pd.Series(W, index=list("cba"))})


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_outputs_pair_by_position_but_not_against_their_names(frame):
    outputs, y = rs.PerOutput(rs.MAE()), frame({"a": [1], "b": [2.5]})
    assert outputs(y, frame({"guess a": [0], "guess b": [0]})).tolist() == [1, 2.5]
    with pytest.raises(ValueError, match="the same columns in different orders"):
        outputs(y, frame({"b": [2.5], "a": [1]}))


@pytest.mark.parametrize(
    "make",
    [
        np.ma.masked_invalid,
        np.ndarray.tolist,
        lambda values: pd.Series(values, dtype="Float64"),
        lambda values: pl.Series(values, nan_to_null=True),
        lambda values: pa.chunked_array(np.array_split(values, 7)),
    ],
)
def test_long_columns_read_in_slices_behave_as_whole_ones(make):
    n = SLICE_ROWS + 5
    y = np.arange(n, dtype=float)
    y[-2] = np.nan
    column, metric = make(y), rs.MBE(on_invalid="skip")
    metric.update(column, np.arange(n) - 2, w=3)
    assert (metric.result(), metric.count, metric.skipped) == (2, n - 1, 1)
    strict = rs.MBE()
    with pytest.raises(ValueError, match=f"in row {n - 2}:"):
        strict.update(column, np.zeros(n))
    with pytest.raises(ValueError, match=f"y_pred has {n + 1} rows"):
        strict.update(column, np.zeros(n + 1))
    assert strict.count == 0


def on_latitudes(values, dim="lat"):
    return xr.DataArray(values, {dim: [10, 20, 30]})


@pytest.mark.parametrize("metric", [rs.MAE(), rs.Rolling(rs.MAE(), 3)], ids=repr)
def test_xarray_coordinates_must_agree(metric):
    y = on_latitudes([1.0, 2.0, 6.0])
    assert metric(y, y + 1, w=y) == metric(y, y.to_series() + 1) == metric(y, [2, 3, 7]) == 1
    for other in y[::-1], y[::-1].to_series():
        with pytest.raises(ValueError, match="y_true and y_pred have different coordinates"):
            metric(y, other)
    with pytest.raises(ValueError, match="y_true and w have different coordinates"):
        metric(y, y, w=y[::-1])
    with pytest.raises(ValueError, match="different dimensions"):
        metric(y, on_latitudes([1, 2, 6], "lon"))


def test_xarray_outputs_must_agree():
    outputs = rs.PerOutput(rs.MAE())
    y = xr.DataArray([[1, 2], [3, 4]], {"day": [0, 1], "city": ["a", "b"]})
    for aligned in y, y.to_pandas():
        assert outputs(y, aligned + 1, w=y["day"]).tolist() == [1, 1]
    for other, problem in [
        (y.T, "dimensions"),
        (y[:, ::-1], "coordinates"),
        (y.to_pandas()[["b", "a"]], "orders"),
    ]:
        with pytest.raises(ValueError, match=f"different {problem}"):
            outputs(y, other)


def test_a_shared_column_keeps_its_place():
    with pytest.raises(ValueError, match="different orders"):
        rs.PerOutput(rs.MAE())(pl.DataFrame({"a": [1], "b": [2]}), pa.table({"b": [2], "c": [1]}))


QUANTITIES = {
    "pint": lambda values, unit: pint.Quantity(np.array(values, float), unit),
    "pint in a list": lambda values, unit: [pint.Quantity(value, unit) for value in values],
    "pint in xarray": lambda values, unit: on_latitudes(pint.Quantity(np.array(values), unit)),
    "astropy": astropy.units.Quantity,
    "xarray": lambda values, unit: on_latitudes(values).assign_attrs(units=unit),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("metric", [rs.MAE(), rs.Rolling(rs.MAE(), 3)], ids=repr)
@pytest.mark.parametrize("quantity", QUANTITIES.values(), ids=QUANTITIES)
def test_units_must_agree(quantity, metric):
    assert metric(quantity(Y, "m"), quantity(P, "m"), w=quantity(W, "kg")) == MAE
    with pytest.raises(ValueError, match="y_true and y_pred have different units"):
        metric(quantity(Y, "m"), quantity(P, "km"))
    with pytest.raises(ValueError, match="y_true and upper have different units"):
        rs.Coverage(0.8)(quantity(Y, "m"), lower=quantity(P, "m"), upper=quantity(P, "km"))


@pytest.mark.parametrize("quantity", [pint.Quantity, astropy.units.Quantity])
def test_units_of_single_values(quantity):
    metre, kilometre = quantity(1.0, "m"), quantity(1.0, "km")
    assert rs.MAE()(metre, 3 * metre) == 2
    with pytest.raises(ValueError, match="different units"):
        rs.MAE()(metre, kilometre)
    with pytest.raises(ValueError, match="other units"):
        rs.MAE()([metre, kilometre], [0, 0])
    with pytest.raises(TypeError, match="t must hold"):
        rs.Timeline(rs.MAE(), "day")(1, 0, t=quantity(48.0, "hour"))


def test_astropy_masks_are_missing_values():
    assert rs.MAE(on_invalid="skip")(Masked([1.0, 9.0], mask=[False, True]), np.zeros(2)) == 1


@pytest.mark.parametrize(
    "value",
    [date(2026, 1, 1), datetime(2026, 1, 1), time(12), timedelta(1), pd.Categorical(["7"])],
    ids=lambda value: type(value).__name__,
)
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.from_pandas, pa.table])
@pytest.mark.parametrize("number", [1, 1.5])
def test_a_frame_of_outputs_holds_only_numbers(frame, number, value):
    table = frame(pd.DataFrame({"a": [number], "b": value}))
    with pytest.raises(TypeError, match="y_true must hold real numbers"):
        rs.PerOutput(rs.MAE())(table, [[0, 0]])
