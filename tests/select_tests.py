"""Prints a regular expression, for `ctest -R`, that matches the tests of the given files and folders.

Usage: select_tests.py BUILD_FOLDER PATH...

tests/ mirrors the sources. The tests of core/ops/loss.cpp are tests/core/ops/loss_test.cpp or test_loss.py if there is
one, else those that ELSEWHERE names, else all in the nearest folder with tests. A test file stands for itself.
"""

import json
import re
import subprocess
import sys
from pathlib import Path

TESTS = Path(__file__).resolve().parent
# Sources whose tests lie in another folder, or are only some of a slow folder's.
ELSEWHERE = {
    "comm/backends/nccl": "gpu/collectives_test.cpp",
    "comm/c": "library/test_c_interface.py",
    "comm/profile": "launch/profile",
    "comm/recording": "launch/tools/study/test_commands.py",
    "comm/watchdog/job_record": "launch/tools/run/test_run.py",
    "comm/ringfuse.h": "library/test_c_interface.py",
    "core/cpu": "core/ops",
    "core/cpu/token_sampler": "launch/tools/test_generate.py",
    "core/cuda": "gpu/paths_test.cpp",
    "core/cuda/inference": "gpu/test_decoding.py",
    "core/data/datasets/regression_dataset": "core/data/datasets/test_target_scale.py",
    "core/data/datasets/text_corpus": "launch/tools/test_tokenize.py",
    "core/data/discovery/prediction_files": "core/data/datasets/test_stored_splits.py",
    "core/data/formats/hdf5_coordinates": "launch/train/test_fields.py",
    "core/data/formats/table_cells": "core/data/formats/test_table_header.py",
    "core/data/formats/table_top_rows": "core/data/formats/test_table_header.py",
    "core/data/formats/targets": "core/data/datasets/test_target_scale.py",
    "core/data/formats/time_units": "launch/train/test_fields.py",
    "core/data/formats/token_pieces": "launch/tools/test_tokenize.py",
    "core/data/resize_spec": "core/data/datasets/test_image_processor.py",
    "core/image": "core/data/formats/test_images.py",
    "core/image/exact_resample": "core/data/datasets/test_image_processor.py",
    "core/io/hdf5_module": "core/data/formats/test_hdf5.py",
    "examples": "library/test_installed.py",
    "examples/train_keras": "python/test_keras.py",
    "launch/c": "library/test_c_trainer.py",
    "launch/checkpoint": "launch/checkpoint/test_resuming.py",
    "launch/checkpoint/disk_full_handler": "launch/checkpoint/test_faults.py",
    "launch/checkpoint/loss_history": "launch/checkpoint/test_divergence.py",
    "launch/checkpoint/manifest": "launch/checkpoint/test_formats.py",
    "launch/checkpoint/store": "launch/checkpoint/test_faults.py",
    "launch/checkpoint/validation_history": "launch/train/test_validator.py",
    "launch/cli/generate_flags": "launch/tools/test_generate.py",
    "launch/cli/tokenize_flags": "launch/tools/test_tokenize.py",
    "launch/cli/trainer_flags": "library/test_c_trainer.py",
    "launch/config": "launch/cli/flags_test.cpp",
    "launch/fortran": "library/test_fortran.py",
    "launch/output/best_weights": "launch/train/test_validator.py",
    "launch/output/evaluation_file": "launch/train/test_regression.py",
    "launch/output/netcdf_dimensions": "launch/train/test_fields.py",
    "launch/output/predictions_file": "launch/train/test_predict.py",
    "launch/output/predictions_hdf5": "launch/train/test_fields.py",
    "launch/output/restarts": "launch/tools/run/test_run.py",
    "launch/program": "library/test_own_program.py",
    "launch/setup/generation_settings": "launch/tools/test_generate.py",
    "launch/setup/image_processor": "core/data/datasets/test_image_processor.py",
    "launch/setup/language_model": "launch/tools/test_generate.py",
    "launch/setup/loss": "launch/train/test_regression.py",
    "launch/setup/loss_plan": "library/test_own_losses.py",
    "launch/setup/pretrained": "models/test_transformers_config.py",
    "launch/setup/prompt": "launch/tools/test_generate.py",
    "launch/setup/text_encoding": "launch/tools/test_tokenize.py",
    "launch/setup/tokenizer": "launch/setup/test_token_data.py",
    "launch/setup/trainer_data": "library/test_c_trainer.py",
    "launch/setup/transformers_files": "models/test_transformers_config.py",
    "launch/tools/scale": "launch/tools/study/test_scale.py",
    "launch/tools/text_stream": "launch/tools/test_generate.py",
    "launch/train": "launch/train/training_test.cpp",
    "launch/train/checkpointer": "launch/checkpoint/test_resuming.py",
    "launch/train/global_loss": "library/test_own_losses.py",
    "launch/train/host_array": "library/test_c_trainer.py",
    "launch/train/host_batches": "library/test_trainer.py",
    "launch/train/metrics": "launch/train/test_regression.py",
    "launch/train/program_run": "library/test_trainer*.py",
    "launch/train/program_session": "library/test_fortran.py",
    "launch/train/resume": "launch/checkpoint/test_resuming.py",
    "launch/train/run_checks": "launch/train/test_failed_runs.py",
    "launch/train/stop_signals": "launch/checkpoint/test_stopping.py",
    "launch/trainer": "library/test_trainer*.py",
    "models/decoder": "launch/tools/test_generate.py",
    "models/families": "models/test_families.py",
    "models/layers": "models/weights_test.cpp",
    "models/llama": "models/test_families.py",
    "models/unet": "models/test_unet.py",
    "models/vit": "models/test_families.py",
    "python": "python/test_ranks.py",
    "python/ringfuse/torch/_distributed": "python/test_distributed.py",
    "python/ringfuse/torch/_recording": "python/test_studies.py",
    "tests/python/recording_ranks": "python/test_studies.py",
    "tests/python/distributed_ranks": "python/test_distributed.py",
    "python/ringfuse/keras": "python/test_keras.py",
    "tests/python/keras_ranks": "python/test_keras.py",
    "python/ringfuse-horovod": "python/test_horovod_package.py",
    "tests/python/ranks": "python/test_ranks.py",
}


def is_test(path):
    return path.match("*_test.cpp") or path.match("test_*.py")


def tests_in(places):
    """The test files among the places, and directly in those that are folders."""
    files = [each for place in places for each in (place.iterdir() if place.is_dir() else [place])]
    return sorted(filter(is_test, files))


def files_for(path):
    source = path.resolve().relative_to(TESTS.parent)
    mirror = TESTS.parent / source if source.parts[0] == "tests" else TESTS / source
    prefixes = [str(each) for each in (source, source.with_suffix(""), *source.parents)]
    elsewhere = [ELSEWHERE[each] for each in prefixes if each in ELSEWHERE]
    same_name = tests_in(mirror.parent.glob(f"{source.stem}_test.cpp")) + tests_in(
        mirror.parent.glob(f"test_{source.stem}.py")
    )
    other = tests_in(TESTS.glob(elsewhere[0])) if elsewhere else []
    if path.is_dir() and mirror.is_dir():
        return sorted({*other, *filter(is_test, mirror.rglob("*"))})
    if same_name or other:
        return same_name or other
    if is_test(mirror):
        return [mirror]
    return next(found for folder in mirror.parents if folder.is_dir() and (found := tests_in([folder])))


def patterns_for(file, commands):
    """`commands` has the command line of each test that ctest knows."""
    if file.suffix == ".py":
        return [f"^{re.escape(name)}$" for name, words in commands.items() if any(str(file) in w for w in words)]
    tests = re.findall(r"^TEST(?:_[FP])?\((\w+),\s+(\w+)\)", file.read_text(), re.MULTILINE)
    return [rf"{suite}\.{name}" for suite, name in tests]


def main(build, *paths):
    listing = subprocess.check_output(["ctest", "--test-dir", build, "--show-only=json-v1"])
    commands = {test["name"]: test.get("command", []) for test in json.loads(listing)["tests"]}
    for path in paths:
        if not Path(path).exists() or TESTS.parent not in Path(path).resolve().parents:
            sys.exit(f"{path} is not a file or a folder of this project")
    files = sorted({file for path in paths for file in files_for(Path(path))})
    print("Running", *(file.relative_to(TESTS.parent) for file in files), file=sys.stderr)
    print("|".join(pattern for file in files for pattern in patterns_for(file, commands)) or "^$")


if __name__ == "__main__":
    main(*sys.argv[1:])
