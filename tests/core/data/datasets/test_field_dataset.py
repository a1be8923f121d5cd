"""Which axes are the grid and which the channels, how fields are scaled, and what must match the weights."""

import numpy as np
import pytest
from field_files import assert_standardised, fields, stacked, write_hdf5, write_netcdf

UNET = "--model unet --inputs u --targets v"
U, V = fields(), fields(seed=1)
RARE = 20002  # Among 40,000 samples, the statistics do not draw this one.


@pytest.mark.parametrize(
    ("dimensions", "shape", "flags", "channel_axis"),
    [
        ("", (9,), "", None),
        ("", (1, 5, 7), "", 1),
        ("", (5, 7, 1), "", 3),
        ("", (2, 5, 7), "--axes NCHW", 1),
        ("", (5, 7, 6), "--axes NHWC", 3),
        ("", (5, 6, 7), "--axes NDHW", None),
        ("", (3, 5, 6, 7), "--axes NCDHW", 1),
        ("time z y x", (2, 5, 7), "", None),
        ("time y x component", (5, 7, 6), "", 3),
    ],
)
def test_axes(ringfuse, dimensions, shape, flags, channel_axis):
    u, v = fields(4, shape), fields(4, shape, 1)
    if dimensions:
        write_netcdf("a.nc", {"u": (dimensions, u), "v": (dimensions, v)})
    else:
        write_hdf5("a.h5", {"u": u, "v": v})
    found = ringfuse.read(".", f"{UNET} {flags}").training
    for given, values in [(found.inputs, u), (found.labels, v)]:
        assert_standardised(given, np.moveaxis(values, channel_axis, -1) if channel_axis else stacked(values))


def test_axes_that_could_be_either(ringfuse):
    write_hdf5("a.h5", {"u": fields(4, (3, 5, 7)), "v": fields(4, (3, 5, 7))})
    ringfuse.refuses("--axes", "NDHW", "NCHW", flags=UNET)
    ringfuse.refuses("--axes NHW", flags=f"{UNET} --axes NHW")
    ringfuse.refuses("cnn", "two axes", "unet", flags=f"{UNET} --model cnn --axes NDHW")
    ringfuse.refuses("--augment", flags=f"{UNET} --axes NCHW --augment flip")


def test_a_parameter_is_repeated_over_the_grid(ringfuse):
    speed = np.arange(6) / 4
    write_hdf5("a.h5", {"u": U, "speed": speed, "v": V})
    found = ringfuse.read(".", f"{UNET} --inputs speed,u").training
    assert_standardised(found.inputs, stacked(np.broadcast_to(speed[:, None, None], U.shape), U))


@pytest.mark.parametrize("count", [5, 6])
def test_an_input_without_samples_is_the_same_for_all(ringfuse, count):
    u, v, height = U[:count], V[:count], fields(1, seed=2)[0]
    grid = "time lat lon"
    write_netcdf("a.nc", {"height": ("lat lon", height), "u": (grid, u), "v": (grid, v)}, zlib=True)
    write_hdf5("a.h5", {"height": height, "u": u, "v": v})
    flags, expected = f"{UNET} --inputs height,u", stacked(np.broadcast_to(height, u.shape), u)
    found = ringfuse.read("a.nc", flags)
    assert_standardised(found.training.inputs, expected)
    predicted = ringfuse.read("a.h5", f"--model unet {found.as_weights()}", job="predict")
    assert_standardised(predicted.held_out.inputs, expected)
    if count == len(height):
        ringfuse.refuses("'height'", "one field for all", data="a.h5", flags=flags)
    else:
        assert_standardised(ringfuse.read("a.h5", flags).training.inputs, expected)


def test_a_number_from_a_volume(ringfuse):
    volumes, drag = fields(6, (5, 6, 7)), np.array([0.5, np.nan, 1.25, 2.5, 0.1, 3.3])
    write_hdf5("a.h5", {"u": volumes, "drag": drag})
    found = ringfuse.read(".", "--inputs u --targets drag --axes NDHW").training
    assert_standardised(found.inputs, stacked(volumes))
    assert_standardised(found.labels, stacked(drag))


def test_a_file_for_each_sample(ringfuse):
    for number in range(6):
        write_hdf5(f"case_{5 * number + 5}.h5", {"u": U[number], "v": V[number]})
    found = ringfuse.read("case_*.h5", f"{UNET} --axes HW").training
    assert_standardised(found.inputs, stacked(U))
    assert_standardised(found.labels, stacked(V))


def test_numpy_arrays(ringfuse):
    np.savez("a.npz", x=U, y=V)
    found = ringfuse.read("a.npz", "--model unet").training
    assert_standardised(found.inputs, stacked(U))
    assert_standardised(found.labels, stacked(V))


def test_only_the_training_split_gives_the_scale(ringfuse):
    far = 1e9 + U.astype("f8") / 1000  # fp32 could not tell these apart.
    write_hdf5("train.h5", {"u": far[:4], "v": V[:4]})
    write_hdf5("val.h5", {"u": far[4:], "v": V[4:]})
    found = ringfuse.read(".", UNET)
    evaluated = ringfuse.read("val.h5", f"--model unet {found.as_weights()}", job="eval")
    for split in (found.held_out, evaluated.held_out):
        assert_standardised(split.inputs, stacked(far[4:] - 1e9), stacked(far[:4] - 1e9))
        assert_standardised(split.labels, stacked(V[4:]), stacked(V[:4]))


@pytest.mark.parametrize(
    ("variable", "pieces"),
    [
        (("time lat lon", U - 273.15, {"units": "degC"}), ["'degC'", "'K'"]),
        (("time lat lon", U - 273.15), ["mean of", "units"]),
        (("time lon lat", U.transpose(0, 2, 1)), ["lon=7, lat=5", "Transpose"]),
        (("time z lat lon", fields(6, (6, 5, 7))), ["6x5x7", "5x7"]),
    ],
)
def test_new_data_must_mean_the_same(ringfuse, variable, pieces):
    write_netcdf("known.nc", {"u": ("time lat lon", U, {"units": "K"}), "v": ("time lat lon", V)})
    weights = ringfuse.read("known.nc", UNET).as_weights()
    write_netcdf("new.nc", {"u": variable})
    ringfuse.refuses("new.nc", *pieces, data="new.nc", flags=f"--model unet {weights}", job="predict")


def test_files_on_different_grids(ringfuse):
    write_hdf5("a_1.h5", {"u": U, "v": V})
    write_hdf5("a_2.h5", {"u": U[..., :6], "v": V[..., :6]})
    ringfuse.refuses("a_2.h5", "[N, 5, 6]", "a_1.h5", "[N, 5, 7]", flags=UNET)


def test_inputs_are_repeated_along_the_dimensions_that_they_lack(ringfuse):
    def variables(grid):
        u, random = fields(6, grid), np.random.default_rng(1)
        lat, lon, zonal = random.normal(size=grid[1]), random.normal(size=grid[2]), random.normal(size=(6, grid[1]))
        stored = {"lat": ("lat", lat), "u": ("time z lat lon", u), "lon": ("lon", lon), "zonal": ("time lat", zonal)}
        stored["surface"] = ("time lat lon", u[:, 0])
        return stored, stacked(*np.broadcast_arrays(lat[:, None], u, lon, zonal[:, None, :, None], u[:, :1]))

    stored, known = variables((2, 5, 7))
    write_netcdf("known.nc", stored)
    found = ringfuse.read("known.nc", f"--model unet --inputs {','.join(stored)} --targets u")
    assert_standardised(found.training.inputs, known)
    stored, new = variables((3, 6, 8))
    write_netcdf("new.nc", stored)
    predicted = ringfuse.read("new.nc", f"--model unet {found.as_weights()}", job="predict")
    assert_standardised(predicted.held_out.inputs, new, known)


def test_latitudes_beside_levels_as_channels(ringfuse):
    u, lat, profile = fields(6, (2, 5, 7)), np.linspace(-60, 60, 5), fields(6, (2,))
    variables = {"u": ("time lev lat lon", u), "lat": ("lat", lat), "profile": ("time lev", profile)}
    write_netcdf("a.nc", variables | {"v": ("time lat lon", V)})
    found = ringfuse.read("a.nc", f"{UNET} --inputs u,lat,profile").training
    channels = np.broadcast_arrays(u[:, 0], u[:, 1], lat[:, None], *profile.T[..., None, None])
    assert_standardised(found.inputs, stacked(*channels))


@pytest.mark.parametrize(("count", "dimension", "flags"), [(3, "", ""), (3, "", "--axes NW"), (20, "parameter", "")])
def test_parameters_beside_a_grid_of_one_axis(ringfuse, count, dimension, flags):
    u, v, p = fields(6, (20,)), fields(6, (20,), 1), fields(6, (count,), 2)
    if dimension:
        write_netcdf("a.nc", {"p": (f"time {dimension}", p), "u": ("time x", u), "v": ("time x", v)})
    else:
        write_hdf5("a.h5", {"p": p, "u": u, "v": v})
    found = ringfuse.read(".", f"{UNET} --inputs p,u {flags}")
    expected = stacked(*np.broadcast_arrays(*p.T[..., None], u))
    assert_standardised(found.training.inputs, expected)
    predicted = ringfuse.read(".", f"--model unet {found.as_weights()}", job="predict")
    assert_standardised(predicted.held_out.inputs, expected)


def test_a_staggered_line_is_not_parameters(ringfuse):
    write_hdf5("a.h5", {"u": fields(6, (20,)), "w": fields(6, (19,)), "v": fields(6, (20,))})
    ringfuse.refuses("grids differ", flags=f"{UNET} --inputs u,w")


@pytest.mark.parametrize(
    ("dimensions", "axes", "one_sample"),
    [("y x", "HW", True), ("lat lon time", "NHW", False), ("lev y x", "DHW", True)],
)
def test_a_first_dimension_that_does_not_count_samples(ringfuse, dimensions, axes, one_sample):
    u = U if dimensions.count(" ") == 2 else U[0]
    write_netcdf("a.nc", {"u": (dimensions, u), "v": (dimensions, u)})
    ringfuse.refuses("'u'", dimensions.replace(" ", ", "), "--axes", flags=UNET)
    found = ringfuse.read(".", f"{UNET} --axes {axes}")
    expected = stacked(u[None] if one_sample else u)
    assert_standardised(found.training.inputs, expected)
    assert_standardised(ringfuse.read(".", f"--model unet {found.as_weights()}", job="eval").held_out.inputs, expected)


@pytest.mark.parametrize(("name", "mark"), [("u", -9999), ("v", 1e20), ("u", -8888e2), ("v", 99999)])
def test_a_fill_value_in_a_sample_that_is_not_measured(ringfuse, name, mark):
    variables = {"u": fields(40000, (2,)), "v": fields(40000, (2,), 1)}
    variables[name][RARE, 1] = mark
    write_hdf5("a.h5", variables)
    pieces = f"sample {RARE} ", f"{mark:g}", f"'{name}'", "usual values", "--normalize data"
    ringfuse.refuses(*pieces, flags=f"{UNET} --global-batch 4096")
    if mark != -9999:
        return
    found = ringfuse.read(".", f"{UNET} --global-batch 4096 --normalize data")
    assert found.training.inputs[RARE, 1, 0] == pytest.approx((mark - 280) / 15, rel=0.05)
    ringfuse.refuses(*pieces, flags=f"--model unet --global-batch 4096 {found.as_weights()}", job="predict")


def test_a_storm_is_not_a_fill_value(ringfuse):
    random = np.random.default_rng(0)
    rain = random.gamma(0.1, size=(40000, 2)) * (random.random((40000, 2)) < 0.1)
    rain[RARE, 1] = 1000 * rain.max()
    write_hdf5("a.h5", {"u": rain, "v": rain})
    ringfuse.refuses("too large for fp16", "--amp fp32", flags=f"{UNET} --global-batch 4096 --amp fp16")
    found = ringfuse.read(".", f"{UNET} --global-batch 4096 --amp fp32")
    mean, deviation = float(found.metadata["target_mean"]), float(found.metadata["target_std"])
    np.testing.assert_allclose(found.training.labels[..., 0] * deviation + mean, rain, rtol=1e-6, atol=1e-6)
