"""Which axes are the grid and which the channels, how fields are scaled, and what must match the weights."""

import numpy as np
import pytest
from field_files import assert_standardised, fields, stacked, write_hdf5, write_netcdf

UNET = "--model unet --inputs u --targets v"
U, V = fields(), fields(seed=1)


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
