"""Packed and missing values, against what netCDF4 makes of the same file."""

import netCDF4
import numpy as np
import pytest
from field_files import assert_standardised, decoded, fields, stacked, write_netcdf

GRID = "time lat lon"
UNET = "--model unet --inputs u --targets v"
U = fields()


def with_holes(values, *marks):
    values = values.copy()
    for number, mark in enumerate(marks):
        values[number::2, number, :3] = mark
    return values


def test_all_conventions_are_read_as_netcdf4_reads_them(ringfuse):
    shorts = np.random.default_rng(0).integers(-30000, 30000, U.shape).astype("i2")
    packing = {"scale_factor": 0.002, "add_offset": 280.0}
    variables = {
        "fill": (with_holes(U, -999), {"_FillValue": np.float32(-999)}),
        "nan": (with_holes(U, np.nan), {"_FillValue": np.float32("nan")}),
        "default": (with_holes(U, netCDF4.default_fillvals["f4"]), {}),
        "missing": (with_holes(U, 1e20, -1e20), {"missing_value": np.float32([1e20, -1e20])}),
        "both": (with_holes(U.astype("f8"), -1, -2), {"_FillValue": -1.0, "missing_value": -2.0}),
        "range": (U, {"valid_range": np.float32([260, 300])}),
        "least": (U, {"valid_min": np.float32(270)}),
        "packed": (with_holes(shorts, -32768), {"_FillValue": np.int16(-32768)} | packing),
        "packed_default": (with_holes(shorts, -32767), packing),
        "packed_range": (shorts, {"valid_max": np.int16(20000), "scale_factor": -0.5}),
        "zero": (with_holes(shorts, 0), {"_FillValue": np.int16(0)}),
        "unsigned": (with_holes(shorts, -1), {"_Unsigned": "true", "_FillValue": np.int16(-1)} | packing),
    }
    write_netcdf("a.nc", {name: (GRID, *rest) for name, rest in variables.items()}, zlib=True)
    expected = stacked(*(decoded("a.nc", name) for name in variables))
    assert np.isnan(expected).any((0, 1, 2)).all()
    found = ringfuse.read("a.nc", "--model unet --inputs {0} --targets {0}".format(",".join(variables)))
    assert found.format == "NetCDF-4"
    assert_standardised(found.training.inputs, expected, blank=0)
    assert_standardised(found.training.labels, expected)
    means = np.array(found.metadata["target_mean"].split(","), float)
    np.testing.assert_allclose(means, np.nanmean(expected, (0, 1, 2)), rtol=1e-9)


def test_each_file_has_its_own_packing(ringfuse):
    for year, (scale, offset) in enumerate([(0.01, 250.0), (0.004, 280.0)], 2020):
        stored = np.rint((fields(seed=year) - offset) / scale).astype("i2")
        packed = (GRID, stored, {"scale_factor": scale, "add_offset": offset})
        write_netcdf(f"era-{year}.nc", {"u": packed, "v": packed})
    expected = stacked(np.concatenate([decoded(f"era-{year}.nc", "v") for year in (2020, 2021)]))
    assert_standardised(ringfuse.read(".", UNET).training.labels, expected)


@pytest.mark.parametrize(
    ("values", "attributes", "pieces"),
    [
        (U, {"scale_factor": 0.0}, ["scale_factor"]),
        (U, {"add_offset": "warm"}, ["add_offset"]),
        (U, {"valid_range": np.float32([3, 1])}, ["valid range"]),
        (U, {"valid_max": np.float32(1)}, ["no value"]),
        (with_holes(U, -9999), {}, ["-9999", "missing"]),
        (with_holes(U, 1e20), {}, ["1e+20", "missing"]),
    ],
)
def test_attributes_that_are_wrong_or_absent(ringfuse, values, attributes, pieces):
    write_netcdf("a.nc", {"u": (GRID, U), "v": (GRID, values, attributes)})
    ringfuse.refuses("'v'", *pieces, data="a.nc", flags=UNET)
    ringfuse.refuses("'v'", *pieces, data="a.nc", flags="--model unet --inputs v --targets u")
