"""Writes fields with h5py and netCDF4."""

from pathlib import Path

import h5py
import netCDF4
import numpy as np


def fields(count=6, shape=(5, 7), seed=0):
    """Like temperatures in kelvin, and exact in fp32."""
    return (280 + 15 * np.random.default_rng(seed).normal(size=(count, *shape))).astype(np.float32)


def write_hdf5(path, datasets, **storage):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        for name, values in datasets.items():
            file.create_dataset(name, data=values, **storage)


def write_netcdf(path, variables, file_format="NETCDF4", **storage):
    """Each variable is (dimensions, stored values) or (dimensions, stored values, attributes). Time is unlimited."""
    with netCDF4.Dataset(path, "w", format=file_format) as file:
        for name, (dimensions, values, *rest) in variables.items():
            attributes = dict(*rest)
            for dimension, size in zip(dimensions.split(), values.shape, strict=True):
                if dimension not in file.dimensions:
                    file.createDimension(dimension, None if dimension == "time" else size)
            fill = attributes.pop("_FillValue", None)
            variable = file.createVariable(name, values.dtype, dimensions.split(), fill_value=fill, **storage)
            variable.setncatts(attributes)
            variable.set_auto_maskandscale(False)
            variable[:] = values


def decoded(path, name):
    """As netCDF4 unpacks and masks it, with NaN for a missing value."""
    with netCDF4.Dataset(path) as file:
        return file[name][:].astype(np.float64).filled(np.nan)


def stacked(*variables):
    """[samples, grid..., channels], of variables that have no channels."""
    return np.stack(variables, -1).astype(np.float64)


def assert_standardised(found, values, training=None, blank=np.nan):
    """By each channel of `training`, which is `values` unless it is given."""
    training = (values if training is None else training).reshape(-1, values.shape[-1])
    expected = (values - np.nanmean(training, 0)) / np.nanstd(training, 0)
    np.testing.assert_allclose(found, np.where(np.isnan(expected), blank, expected), rtol=0, atol=1e-5)
