import re

import pytest
from select_tests import TESTS, files_for, patterns_for


@pytest.mark.parametrize(
    "path, expected",
    [
        ("optim/schedule.cpp", ["optim/schedule_test.cpp"]),
        (
            "optim/adam.cpp",
            ["optim/distributed_optimizer_test.cpp", "optim/schedule_test.cpp", "optim/sharding_test.cpp"],
        ),
        ("core/data/formats/tables.cpp", ["core/data/formats/test_tables.py"]),
        ("core/cpu/combine.hpp", ["core/cpu/combine_test.cpp"]),
        ("models/layers/linear.cpp", ["models/weights_test.cpp"]),
        ("comm/c/buffers.cpp", ["library/test_c_interface.py"]),
        ("launch/trainer.cpp", ["library/test_trainer.py", "library/test_trainer_checkpoints.py"]),
        ("tests/core/half_test.cpp", ["core/half_test.cpp"]),
        ("python/ringfuse/keras/callbacks.py", ["python/test_keras.py"]),
        ("tests/python/keras_ranks/twins.py", ["python/test_keras.py"]),
        ("core/cuda", ["gpu/paths_test.cpp"]),
        ("comm/negotiation", ["comm/negotiation/negotiator_test.cpp"]),
    ],
)
def test_a_path_finds_its_tests(path, expected):
    assert files_for(TESTS.parent / path) == [TESTS / each for each in expected]


def test_a_folder_has_its_own_tests_and_those_that_lie_elsewhere():
    assert {"cores_test.cpp", "ops_test.cpp"} <= {each.name for each in files_for(TESTS.parent / "core/cpu")}


def test_every_source_has_tests_nearer_than_the_top_folder():
    for layer in ("core", "comm", "optim", "models", "launch", "python"):
        for source in (TESTS.parent / layer).rglob("*.[chp][puy]*"):
            found = files_for(source)
            assert found and all(each.parent != TESTS for each in found), source


def test_patterns_name_the_tests_of_a_file():
    pattern = "|".join(patterns_for(TESTS / "layering_test.cpp", {}))
    assert re.search(pattern, "Layering.VendorHeadersStayInTheirFolders") and not re.search(pattern, "Flags.Layering")
    file = TESTS / "docs/test_tutorial.py"
    assert patterns_for(file, {"A.b": ["pytest", f"{file}::one"], "C": ["other"]}) == [r"^A\.b$"]
