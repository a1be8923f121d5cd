"""How HDF5 stores values: types, chunks, filters and links, against what h5py was given. And files that are broken."""

import resource
import subprocess
import sys
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pytest
from command import read_json
from field_files import assert_standardised, decoded, fields, stacked, write_hdf5, write_netcdf
from files import samples, write
from PIL import Image

UNET = "--model unet --inputs u --targets v"
U, V = fields(), fields(seed=1)


def assert_holds(split, inputs=U, targets=V):
    assert_standardised(split.inputs, stacked(inputs))
    assert_standardised(split.labels, stacked(targets))


@pytest.mark.parametrize(("seed", "version"), [(0, "earliest"), (1, "latest"), (2, "earliest")])
def test_any_type_chunks_and_filters(ringfuse, seed, version):
    random = np.random.default_rng(seed)
    shape = (23, *random.integers(5, 9, seed + 1))
    written = {}
    with h5py.File("all.h5", "w", libver=version) as file:
        for number in range(60):
            dtype = np.dtype(random.choice(["<", ">"]) + random.choice("f2 f4 f8 i1 i2 i4 i8 u1 u2 u4 u8".split()))
            values = written[f"group/d{number}"] = random.uniform(-100 * (dtype.kind != "u"), 100, shape).astype(dtype)
            storage = {
                "chunks": tuple(random.integers(1, np.array(shape) + 1)),
                "compression": random.choice([None, "gzip", "lzf"]),
                "shuffle": bool(random.integers(2)),
                "fletcher32": bool(random.integers(2)),
                "maxshape": (None, *shape[1:]) if random.integers(2) else None,
            }
            if number % 10 == 1 and dtype.kind != "f" and dtype.isnative:
                storage |= {"scaleoffset": 0, "fletcher32": False}  # Only the library decodes this.
            file.create_dataset(f"group/d{number}", data=values, **(storage if number % 10 else {}))
    *inputs, target = written
    flags = f"--model unet --inputs {','.join(inputs)} --targets {target} --axes N{'DHW'[2 - seed :]} --workers 3"
    found = ringfuse.read("all.h5", flags).training
    assert_standardised(found.inputs, stacked(*(written[name] for name in inputs)))
    assert_standardised(found.labels, stacked(written[target]))


def test_unwritten_chunks_are_missing(ringfuse):
    with h5py.File("a.h5", "w") as file:
        file["u"] = U
        file.create_dataset("v", V.shape, "f4", chunks=(2, 2, 7), compression="gzip", fillvalue=-1)[:, :3] = V[:, :3]
    assert_holds(ringfuse.read("a.h5", UNET).training, U, np.where(np.arange(5)[:, None] < 3, V, np.nan))


def test_links_virtual_datasets_and_a_user_block(ringfuse):
    write_hdf5("data/parts/a.h5", {"u": U[:4], "v": V}, compression="gzip")
    write_hdf5("data/parts/b.h5", {"u": U[4:]})
    layout = h5py.VirtualLayout(U.shape, "f4")
    layout[:4] = h5py.VirtualSource("parts/a.h5", "u", U[:4].shape)
    layout[4:] = h5py.VirtualSource("parts/b.h5", "u", U[4:].shape)
    with h5py.File("data/all.h5", "w") as file:
        file.create_virtual_dataset("u", layout)
        file["v"] = h5py.ExternalLink("parts/a.h5", "v")
    assert_holds(ringfuse.read("data/all.h5", UNET).training)
    Path("data/parts/b.h5").unlink()
    ringfuse.refuses("'u'", "parts/b.h5", "missing", data="data/all.h5", flags=UNET)
    Path("data/parts/a.h5").unlink()
    ringfuse.refuses("'v'", "link", "parts/a.h5", data="data/all.h5", flags="--model unet --inputs v --targets u")

    with h5py.File("matlab.mat", "w", userblock_size=512) as file:
        file["u"] = U
        file.create_dataset("v", data=V, compression="gzip")
    assert_holds(ringfuse.read("matlab.mat", UNET).training)


@pytest.mark.parametrize("chunks", [(16, 20, 64), (80, 8, 8)])
def test_wide_chunks_that_outgrow_the_cache_are_unpacked_once(ringfuse, chunks):
    u, v = fields(80, (64, 64)), fields(80, (64, 64), 1)
    write_hdf5("a.h5", {"u": u, "v": v}, chunks=chunks, compression="gzip", compression_opts=1)
    found = ringfuse.read("a.h5", f"{UNET} --chunk-cache-mib 1")
    assert any("unpacked 2 MiB" in note and "CHUNK=1x64x64" in note for note in found.notes)
    assert_holds(found.training, u, v)


def test_wide_chunks_that_outgrow_the_disk(ringfuse):
    with h5py.File("a.h5", "w") as file:
        for name in "uv":
            file.create_dataset(name, (1 << 26, 2048, 2048), "f4", chunks=(64, 64, 64), compression="gzip")
    ringfuse.refuses("chunks of 64 samples", "TMPDIR", "h5repack", data="a.h5", flags=UNET)


def test_memory_does_not_follow_the_size_of_a_file(ringfuse):
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("u", (1 << 20, 32, 32), "f4")[-1] = 1  # 4 GiB, most of it a hole in the file.
    ringfuse.job("train --model unet --width 2 --data a.h5 --inputs u --targets u --steps 2 --amp fp32 --out run")
    assert read_json("run/summary.json")["peak_rss_mib"] < 1024


def test_ranks_share_many_files(ringfuse):
    u, v = fields(40, (64, 64)), fields(40, (64, 64), 1)
    for number, rows in enumerate(np.split(np.arange(40), [1, 2, 2, 3, 4, 5, 6, 7, 8, 20]), 1):
        write_hdf5(f"train_{number}.h5", {"u": u[rows], "v": v[rows].astype("f8")}, compression="lzf", chunks=True)
    assert_holds(ringfuse.read(".", UNET).training, u, v)
    write_hdf5("one/all.h5", {"u": u, "v": v})
    alone = ringfuse.read("one/all.h5", UNET, ranks=1)
    shared = ringfuse.read("train_*.h5", f"{UNET} --chunk-cache-mib 1", ranks=3)
    np.testing.assert_array_equal(shared.training.inputs, alone.training.inputs)
    np.testing.assert_array_equal(shared.training.labels, alone.training.labels)
    assert shared.training.fingerprint == alone.training.fingerprint


def test_images_and_classes_in_one_file_with_both_splits(ringfuse):
    images, labels = samples()
    write_hdf5(
        "set.h5",
        {"train/images": images, "train/labels": labels, "test/images": images[::2], "test/labels": labels[::2]},
    )
    found = ringfuse.read("set.h5", "--model cnn")
    assert found.training.holds(images, labels)
    assert found.held_out.holds(images[::2], labels[::2])


@pytest.mark.parametrize("form", ["{}_{}", "{1}-{0}", "{1}/{0}", "{}_{}_set"])
def test_names_keep_their_spelling_in_a_file_with_both_splits(ringfuse, form):
    variables = {"t2m": U, "T": V, "t": U + V, "u10.Max": U - V}
    parts = {"train": slice(4), "test": slice(4, 6)}
    datasets = {form.format(name, part): variables[name][rows] for name in variables for part, rows in parts.items()}
    write_hdf5("a.h5", datasets)
    found = ringfuse.read("a.h5", "--model unet --inputs t2m,T,t --targets u10.max")
    for split, rows in [(found.training, slice(4)), (found.held_out, slice(4, 6))]:
        assert_standardised(split.inputs, stacked(U, V, U + V)[rows], stacked(U, V, U + V)[:4])
        assert_standardised(split.labels, stacked(U - V)[rows], stacked(U - V)[:4])


def test_a_table_beside_the_splits_is_not_the_data(ringfuse):
    images, labels = samples()
    write_hdf5("train.h5", {"images": images, "labels": labels})
    write_hdf5("test.h5", {"images": images[::2], "labels": labels[::2]})
    write("params.csv", "a,b,label\n1,2,0\n3,4,1\n")
    for flags in ("", "--inputs images --targets labels"):
        found = ringfuse.read(".", flags)
        assert found.training.holds(images, labels)
        assert found.held_out.holds(images[::2], labels[::2])


@pytest.mark.parametrize("name", ["best_val_loss.h5", "after_training.h5", "model.h5"])
def test_a_keras_model_beside_class_folders_is_not_the_data(ringfuse, name):
    for kind, image in zip(["cat", "dog"], samples()[0], strict=False):
        Path(kind).mkdir()
        Image.fromarray(image).save(f"{kind}/1.png")
    write_hdf5(name, {"model_weights/dense/dense/kernel:0": U[0]})
    assert ringfuse.read().class_names == ["cat", "dog"]


def test_files_without_a_known_ending(ringfuse):
    for day in (1, 2):
        rows = slice(3 * day - 3, 3 * day)
        write_hdf5(f"wrfout_d01_2020-01-0{day}_00:00:00", {"u": U[rows], "v": V[rows]})
    write("wrfout_d01_notes", "Not data.")
    for data, model in [("wrfout_d01_*", "unet"), ("wrfout_d01_*", "mlp"), (".", "unet")]:
        assert_holds(ringfuse.read(data, f"{UNET} --model {model}").training)


@pytest.mark.parametrize("compressed", [False, True])
def test_records_that_were_not_written_are_missing(ringfuse, compressed):
    with netCDF4.Dataset("a.nc", "w") as file:
        for name, size in {"time": None, "y": 5, "x": 7}.items():
            file.createDimension(name, size)
        for name, values in {"u": U, "v": U[1:], "w": V[:2]}.items():
            file.createVariable(name, "f4", ("time", "y", "x"), zlib=compressed)[: len(values)] = values
        file.createVariable("drag", "f4", ("time",))[:4] = U[:4, 0, 0]
    u, v, w, drag = (decoded("a.nc", name) for name in ("u", "v", "w", "drag"))
    found = ringfuse.read("a.nc", f"{UNET} --inputs w,u").training
    assert_standardised(found.inputs, stacked(w, u), blank=0)
    assert_standardised(found.labels, stacked(v))
    assert_standardised(ringfuse.read("a.nc", "--inputs u --targets drag").training.labels, stacked(drag))


def test_more_files_than_may_be_open(ringfuse):
    u, drag = fields(300), fields(300, (), 1)
    layouts = {"u": h5py.VirtualLayout(u.shape, "f4"), "drag": h5py.VirtualLayout(drag.shape, "f4")}
    for number in range(300):
        part = {"u": u[number : number + 1], "drag": drag[number : number + 1]}
        write_hdf5(f"parts/{number}.h5", part)
        for name, values in part.items():
            layouts[name][number : number + 1] = h5py.VirtualSource(f"parts/{number}.h5", name, values.shape)
    with h5py.File("all.h5", "w") as file:
        for name, layout in layouts.items():
            file.create_virtual_dataset(name, layout)
    limit = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))}
    for data in ("parts", "all.h5"):
        assert_holds(ringfuse.read(data, "--model unet --inputs u --targets u", **limit).training, u, u)
    assert_standardised(ringfuse.read("all.h5", "--inputs u --targets drag", **limit).training.labels, stacked(drag))


def test_classes_may_be_text(ringfuse):
    images, labels = samples()
    write_hdf5("set.h5", {"x": images, "kind": np.array(["ash", "elm", "é"], h5py.string_dtype())[labels]})
    found = ringfuse.read("set.h5", "--inputs x --targets kind")
    assert found.class_names == ["ash", "elm", "é"]
    assert found.training.holds(images, labels)


@pytest.mark.parametrize(
    ("datasets", "pieces"),
    [
        ({"u": U, "w": V}, ["no dataset 'v'", "'w' [6, 5, 7]", "--targets"]),
        ({"u": U, "v/w": V}, ["no dataset 'v'", "'v/w'"]),
        ({"u": U, "v": V[:5]}, ["6 samples in 'u'", "5 in 'v'"]),
        ({"u": U[:0], "v": V[:0]}, ["no samples"]),
        ({"u": U, "v": 1.5}, ["'v'", "single value"]),
        ({"u": U, "v": V[:, 0, 0]}, ["'v'", "predict fields"]),
        ({"u": U, "v": fields(6, (6, 7))}, ["[N, 5, 7]", "[N, 6, 7]", "one grid"]),
        ({"u": U, "v": V * 1j}, ["'v'", "complex"]),
        ({"u": np.full(U.shape, b"a"), "v": V}, ["text in 'u'"]),
        ({"u": np.where(np.arange(6)[:, None, None] == 3, np.inf, U), "v": V}, ["sample 3", "infinity in 'u'"]),
    ],
)
def test_unusable_datasets(ringfuse, datasets, pieces):
    write_hdf5("a.h5", datasets)
    ringfuse.refuses("a.h5", *pieces, data="a.h5", flags=UNET)


def test_the_datasets_are_listed_if_none_is_named(ringfuse):
    write_hdf5("a.h5", {"u": U, "v": V})
    ringfuse.refuses("'u' [6, 5, 7]", "--inputs", "--targets", data="a.h5", flags="--model unet")
    assert_holds(ringfuse.read("a.h5", "--model unet --targets v").training)


def test_an_unknown_filter(ringfuse):
    with h5py.File("a.h5", "w") as file:
        file["u"] = U
        packed = file.create_dataset("v", V.shape, "f4", chunks=V.shape, compression=300, allow_unknown_filter=True)
        packed.id.write_direct_chunk((0, 0, 0), V.tobytes())
    ringfuse.refuses("'v'", "filter 300", "HDF5_PLUGIN_PATH", data="a.h5", flags=UNET)


@pytest.mark.parametrize("storage", [{"compression": "gzip"}, {"fletcher32": True}])
def test_a_corrupt_chunk(ringfuse, storage):
    write_hdf5("a.h5", {"u": U, "v": V}, chunks=(1, 5, 7), **storage)
    with h5py.File("a.h5") as file:
        place = file["v"].id.get_chunk_info(4).byte_offset + 40
    contents = bytearray(Path("a.h5").read_bytes())
    contents[place] ^= 1
    write("a.h5", bytes(contents))
    ringfuse.refuses("'v'", "corrupt chunk at [4, 0, 0]", data="a.h5", flags=UNET)


def test_files_that_are_not_whole_hdf5(ringfuse):
    write_hdf5("a.h5", {"u": U, "v": V})
    write("cut.h5", Path("a.h5").read_bytes()[:-100])
    ringfuse.refuses("cut.h5", "truncated", data="cut.h5", flags=UNET)
    write("page.nc", "<html>Not found</html>")
    ringfuse.refuses("page.nc", "not an HDF5 or NetCDF-4 file", data="page.nc", flags=UNET)
    write_netcdf("old.nc", {"u": ("time y x", U), "v": ("time y x", V)}, "NETCDF3_CLASSIC")
    ringfuse.refuses("old.nc", "NetCDF-3", "nccopy", data="old.nc", flags=UNET)


@pytest.mark.parametrize(("signature", "piece"), [(b"OHDR", "checksum"), (b"GCOL", "damaged heap")])
def test_zeroed_metadata(ringfuse, signature, piece):
    write_netcdf("a.nc", {"u": ("time y x", U), "v": ("time y x", V)})
    contents = Path("a.nc").read_bytes()
    place = contents.index(signature) + 16
    write("a.nc", contents[:place] + bytes(32) + contents[place + 32 :])
    ringfuse.refuses("a.nc", piece, "download it again", data="a.nc", flags=UNET)


def test_a_file_that_is_still_being_written(ringfuse, monkeypatch):
    monkeypatch.delenv("HDF5_USE_FILE_LOCKING", raising=False)
    write_hdf5("a.h5", {"u": U, "v": V})
    holding = "import h5py; file = h5py.File('a.h5', 'a'); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", holding], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        ringfuse.refuses("a.h5", "still open", data="a.h5", flags=UNET)
        writer.communicate(b"\n")
