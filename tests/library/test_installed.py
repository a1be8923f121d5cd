"""The build as a user gets it: packed, unpacked somewhere else, and found by CMake."""

import os
import shutil
import subprocess
from pathlib import Path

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
    flags = "-DCMAKE_CXX_FLAGS=-Wall -Wextra -Wpedantic -Werror"
    output_of(
        "cmake", "-S", prefix / "share/doc/ringfuse/examples", "-B", build, f"-DCMAKE_PREFIX_PATH={prefix}", flags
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
