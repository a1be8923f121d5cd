"""Training on fields, and predictions.h5: its values against NumPy, and its dimensions as netCDF4 sees them."""

from datetime import datetime, timedelta
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import numpy_mlp
import pytest
from command import read_json, read_json_lines, read_tensors, run
from field_files import decoded, fields, write_hdf5, write_netcdf
from files import write
from runs import snapshot, storage_fault

EXACT = "--device cpu --amp fp32"
GRID = "time lat lon"
U = fields(11)
FLOW = np.where(np.arange(7) < 2, np.nan, fields(11, (2, 5, 7), 1))
PRESSURE = 1e9 + fields(11, seed=2).astype("f8")


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """An mlp, since NumPy can run it."""
    folder = tmp_path_factory.mktemp("trained")
    variables = {"u": (GRID, U), "flow": ("time component lat lon", FLOW, {"units": "m/s"}), "p": (GRID, PRESSURE)}
    write_netcdf(folder / "known.nc", variables)
    data = f"--data {folder}/known.nc --inputs u --targets flow,p"
    run(f"train --model mlp {data} --steps 3 {EXACT} --no-checkpoints --out {folder}/run").with_status(0)
    return folder / "run"


def expected_from(trained, u):
    known = U.astype("f8")
    weights = numpy_mlp.load(trained / "model.safetensors")
    outputs = numpy_mlp.forward(weights, ((u - known.mean()) / known.std()).reshape(len(u), -1)).reshape(-1, 5, 7, 3)
    flow = FLOW.astype("f8").transpose(0, 2, 3, 1)
    flow = outputs[..., :2] * np.nanstd(flow, (0, 1, 2)) + np.nanmean(flow, (0, 1, 2))
    return {"flow": flow.transpose(0, 3, 1, 2), "p": outputs[..., 2] * PRESSURE.std() + PRESSURE.mean()}


def assert_predicted(trained, u, out="out"):
    for name, values in expected_from(trained, u).items():
        np.testing.assert_allclose(decoded(f"{out}/predictions.h5", name), values, rtol=0, atol=1e-3)


@pytest.mark.parametrize(("ranks", "batch"), [(None, 4), (3, 2)])
def test_predictions_have_the_order_the_units_and_the_coordinates(trained, ranks, batch):
    new = fields(9, seed=3)
    lat, height = np.linspace(-20, 20, 5), fields(1)[0]
    # Each file counts its times from its own start, as xarray does.
    for number, (rows, units) in enumerate(
        [(slice(4), "days since 2020-02-27"), (slice(4, 9), "hours since 2021-01-01 06:30:00")]
    ):
        variables = {
            "u": (GRID, new[rows], {"coordinates": "height"}),
            "time": ("time", np.arange(len(new[rows])), {"units": units}),
            "lat": ("lat", lat, {"units": "degrees_north"}),
            "height": ("lat lon", height),
        }
        write_netcdf(f"new_{number}.nc", variables, zlib=True)
    ended = run(f"predict --init {trained} --data new_*.nc {EXACT} --global-batch {batch} --out out", ranks)
    assert "coordinate" not in ended.with_status(0).errors
    assert_predicted(trained, new)
    assert read_json("out/summary.json")["samples"] == 9
    with netCDF4.Dataset("out/predictions.h5") as file:
        assert file.format_version == 1
        assert set(file.variables) == {"flow", "p", "time", "lat", "height"}
        assert file["flow"].dimensions == ("time", "component", "lat", "lon")
        assert (file["flow"].dtype, file["p"].dtype) == ("f4", "f8")
        assert (file["flow"].units, file["lat"].units, file["p"].coordinates) == ("m/s", "degrees_north", "height")
        np.testing.assert_array_equal(file["lat"], lat)
        np.testing.assert_array_equal(file["height"], height)
        times = netCDF4.num2date(file["time"][:], file["time"].units, only_use_cftime_datetimes=False)
    assert list(times[:4]) == [datetime(2020, 2, 27) + timedelta(days=day) for day in range(4)]
    assert list(times[4:]) == [datetime(2021, 1, 1, 6 + hour, 30) for hour in range(5)]


def test_times_are_joined_in_a_models_calendar(trained):
    dates = []
    for year in (1999, 2004):
        attributes = {"units": f"days since {year}-03-01", "calendar": "noleap"}
        write_netcdf(f"new_{year}.nc", {"u": (GRID, U[:2]), "time": ("time", np.array([0, 400.5]), attributes)})
        dates += list(netCDF4.num2date([0, 400.5], **attributes))
    run(f"predict --init {trained} --data new_*.nc {EXACT} --out out").with_status(0)
    with netCDF4.Dataset("out/predictions.h5") as file:
        assert list(netCDF4.num2date(file["time"][:], file["time"].units, file["time"].calendar)) == dates


@pytest.mark.parametrize("written", [2, 5])
def test_times_with_another_number_of_records(trained, written):
    write_netcdf("new.nc", {"u": (GRID, U[:3])})
    with netCDF4.Dataset("new.nc", "a") as file:
        file.createVariable("time", "f8", ("time",))[:written] = 10 + np.arange(written)
    ended = run(f"predict --init {trained} --data new.nc {EXACT} --out out").with_status(0)
    assert_predicted(trained, U[:3])
    with netCDF4.Dataset("out/predictions.h5") as file:
        if written > 3:
            assert list(file["time"][:]) == [10, 11, 12]
        else:
            assert "time" not in file.variables
            assert "only 2 of its 3 samples" in ended.errors


def test_a_file_for_each_sample_is_named(trained):
    for number, name in enumerate(["case_2.h5", "case_10.h5"]):
        write_hdf5(f"new/{name}", {"u": U[number]})
    run(f"predict --init {trained} --data new --axes HW {EXACT} --out out").with_status(0)
    assert_predicted(trained, U[:2])
    with netCDF4.Dataset("out/predictions.h5") as file:
        assert list(file["file"][:]) == ["case_2.h5", "case_10.h5"]


def test_nothing_is_overwritten_and_a_failed_write_is_tried_again(trained):
    write_hdf5("new.h5", {"u": U})
    job = f"predict --init {trained} --data new.h5 {EXACT} --out out"
    write("out/predictions.h5", "mine")
    run(job).refused("predictions.h5", "will not be overwritten")
    Path("out/predictions.h5").unlink()
    run(job, None, storage_fault("once", "0 pwrite ./out/predictions.h5.ringfuse.partial", 2)).with_status(0)
    assert "injected" in Path("../calls").read_text()
    assert_predicted(trained, U)
    before = snapshot()
    write("out/predictions.h5", "edited")
    assert "predictions.1.h5" in run(job).with_status(0).errors
    assert snapshot() == before | {Path("out/predictions.1.h5"): b"edited"}


def test_a_bad_sample_leaves_no_file(trained):
    write_hdf5("new.h5", {"u": np.where(np.arange(11)[:, None, None] == 9, np.nan, U)})
    run(f"predict --init {trained} --data new.h5 {EXACT} --global-batch 2 --out out").refused("sample 9", "missing")
    assert not list(Path("out").glob("predictions*"))


def test_eval_and_report_leave_missing_targets_out(trained):
    run(f"eval --init {trained} --data {trained.parent}/known.nc {EXACT} --out out").with_status(0)
    expected = expected_from(trained, U)
    errors = {"flow": expected["flow"] - FLOW, "p": expected["p"] - PRESSURE}
    rmse = {name: np.sqrt(np.nanmean(values**2)) for name, values in errors.items()}
    assert read_json("out/summary.json")["test_rmse"] == pytest.approx(rmse, rel=1e-5)
    assert [each["count"] for each in read_json("out/evaluation.json")["targets"]] == [11 * 2 * 5 * 5, 11 * 5 * 7]
    run("report out").with_status(0)
    assert ">Values<" in Path("out/report.html").read_text()


def test_a_unet_with_uneven_masks_on_any_ranks_resumed_and_on_another_grid():
    v = np.where(np.arange(7) < np.arange(11)[:, None, None], np.nan, U / 2)  # Four samples have no targets at all.
    write_hdf5("known.h5", {"u": U, "out/v": v}, compression="gzip")
    job = f"train --model unet --width 4 --depth 1 --data known.h5 --inputs u --targets out/v --holdout 0.3 {EXACT}"
    job += " --global-batch 3 --optimizer sgd --lr 0.05 --schedule constant --warmup-steps 0 --log-every 1"
    run(f"{job} --steps 6 --out one").with_status(0)
    run(f"{job} --steps 2 --out two", 2).with_status(0)
    assert "resum" in run(f"{job} --steps 6 --out two", 2).with_status(0).output
    one, two = (read_tensors(f"{out}/model.safetensors") for out in ("one", "two"))
    for name, values in one.items():
        np.testing.assert_allclose(two[name], values, rtol=0, atol=1e-5, equal_nan=False)
    losses = [[line["loss"] for line in read_json_lines(f"{out}/metrics.jsonl")] for out in ("one", "two")]
    assert losses[1] == pytest.approx(losses[0], rel=1e-4)

    write_hdf5("new.h5", {"u": fields(2, (9, 6))})
    run(f"predict --init two --data new.h5 {EXACT} --out out").with_status(0)
    with h5py.File("out/predictions.h5") as file:
        assert file["out/v"].shape == (2, 9, 6)
