"""The build as a user gets it: packed, unpacked somewhere else, and found by CMake."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from command import BIN, read_json, run

SOURCE = Path(__file__).resolve().parents[2]


def output_of(*command, **options):
    ended = subprocess.run(command, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options)
    assert ended.returncode == 0, ended.stdout
    return ended.stdout


def packed(generator, folder):
    output_of("cpack", "--config", BIN.parent / "CPackConfig.cmake", "-G", generator, "-B", folder)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    packed("TGZ", folder)
    (archive,) = folder.glob("*.tar.gz")
    shutil.rmtree(folder / "_CPack_Packages")
    output_of("tar", "-xf", archive, "-C", folder)
    return (folder / archive.name.removesuffix(".tar.gz")).rename(folder / "a moved prefix")


@pytest.fixture(scope="module")
def examples(prefix):
    build = prefix.parent / "examples"
    strict = "-Wall -Wextra -Wpedantic -Werror"
    flags = [f"-DCMAKE_C_FLAGS={strict}", f"-DCMAKE_CXX_FLAGS={strict}", f"-DCMAKE_Fortran_FLAGS=-std=f2018 {strict}"]
    output_of(
        "cmake", "-S", prefix / "share/doc/ringfuse/examples", "-B", build, f"-DCMAKE_PREFIX_PATH={prefix}", *flags
    )
    output_of("cmake", "--build", build)
    return build


def test_nothing_points_back_to_the_checkout(prefix):
    for file in (prefix / "lib/cmake/ringfuse").iterdir():
        assert str(SOURCE) not in file.read_text()
    for binary in (prefix / "bin/ringfuse", *prefix.glob("lib/**/*.so*")):
        assert str(BIN.parent) not in output_of("readelf", "-d", binary).replace(str(prefix), "")
    modules = output_of(BIN / "ringfuse", "--version").splitlines()[-1]
    assert output_of(prefix / "bin/ringfuse", "--version").splitlines()[-1] == modules
    assert os.access(prefix / "share/ringfuse/job.sh", os.X_OK)


def test_each_header_compiles_alone_without_other_libraries(prefix):
    headers = sorted(prefix.glob("include/**/*.h*"))
    assert len(headers) > 20
    output_of("c++", "-std=c++20", "-fsyntax-only", "-I", prefix / "include", "-x", "c++", *headers)
    for header in headers:
        included = [line.split()[1] for line in header.read_text().splitlines() if line.startswith("#include")]
        assert [name for name in included if "/" in name and not name.startswith("<ringfuse/")] == []


def test_the_own_model_learns_its_spirals(examples, tmp_path):
    run(f"train --device cpu --out {tmp_path}", 2, program=examples / "spirals").with_status(0)
    assert read_json(tmp_path / "summary.json")["test_accuracy"] > 0.98


def test_the_simulation_learns_its_stencil(examples):
    output = run("--device cpu", 3, program=examples / "heat").with_status(0).output
    assert list(map(float, output.split()[-3:])) == pytest.approx([0.2, 0.6, 0.2], abs=0.005)


def test_the_c_example(examples):
    assert run("", 2, program=examples / "average").with_status(0).output == "0.5 8\n"


def numbers_on_one_and_three_ranks(program):
    """Checks that the first loss is the same on both, and returns the last two numbers of each."""
    outputs = [run("--device cpu --amp fp32", ranks, program=program).with_status(0).output for ranks in (1, 3)]
    one, three = ([float(word) for word in re.findall(r"-?\d+\.\d+(?:[Ee][-+]\d+)?", each)] for each in outputs)
    assert three[0] == pytest.approx(one[0], rel=1e-3)
    return one[-2:], three[-2:]


def test_the_c_simulation_learns_its_solver(examples):
    fuel = 0.6
    for _ in range(100):
        fuel -= 0.5 * fuel * np.exp(-5000 / (1200 + 300 * (0.6 - fuel)))
    for solved, predicted in numbers_on_one_and_three_ranks(examples / "chemistry"):
        assert solved == pytest.approx(0.6 - fuel, abs=1e-5)
        assert predicted == pytest.approx(0.6 - fuel, abs=0.02)


@pytest.mark.skipif(not shutil.which("gfortran"), reason="no gfortran")
def test_the_fortran_simulation_learns_its_time_step(examples):
    member, y, x = np.ogrid[1:6, 1:9, 1:17]
    is_water = np.broadcast_to((abs(x - 8) > 1) | (y < 4) | (y > 5), (5, 8, 16))
    after = np.zeros((5, 8, 16))
    for time in range(1, 82):
        before = after + 4 * np.sin(x * (time + member) + y * y * time)
        halo = np.pad(before, [(0, 0), (1, 1), (1, 1)])
        west, others = halo[:, 1:-1, :-2], halo[:, 1:-1, 2:] + halo[:, :-2, 1:-1] + halo[:, 2:, 1:-1]
        after = is_water * (before - 0.1 * member * (before - west) + 0.1 * (west + others - 4 * before))
    change = np.sqrt(np.mean((after - before)[is_water] ** 2))
    for surrogate_error, last_error in numbers_on_one_and_three_ranks(examples / "plume"):
        assert last_error == pytest.approx(change, abs=1e-5)
        assert surrogate_error < change / 3


@pytest.mark.skipif(not shutil.which("dpkg-shlibdeps") or "CONDA_PREFIX" in os.environ, reason="no Debian build")
def test_the_debian_package_names_its_needs_and_trains(tmp_path):
    packed("DEB", tmp_path)
    (package,) = tmp_path.glob("ringfuse_*.deb")
    needs = output_of("dpkg-deb", "--field", package, "Depends")
    assert "libdnnl" in needs and "mpi" in needs and "cuda" not in needs
    output_of("dpkg-deb", "--extract", package, tmp_path / "root")
    flags = f"train --model mlp --data synthetic --steps 2 --out {tmp_path}/run"
    run(flags, 2, program=tmp_path / "root/usr/bin/ringfuse").with_status(0)
    assert read_json(tmp_path / "run/summary.json")["ranks"] == 2
