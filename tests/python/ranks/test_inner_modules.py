"""Horovod's inner modules, used as libraries use them."""

import importlib
import os
import pkgutil
import sys
from pathlib import Path

import pytest
import torch
from model_pair import ModelPair, mlp, sgd

import ringfuse
import ringfuse.torch as hvd
from ringfuse.common import basics, exceptions, process_sets, util


@pytest.mark.parametrize(
    ("module", "names"),
    [
        (hvd.mpi_ops, "allreduce_async_ allgather_async synchronize poll Sum Adasum init size join ProcessSet"),
        (hvd.compression, "Compression"),
        (hvd.functions, "allgather_object broadcast_object broadcast_optimizer_state broadcast_parameters"),
        (hvd.optimizer, "DistributedOptimizer"),
        (hvd.sync_batch_norm, "SyncBatchNorm"),
        (exceptions, "HorovodInternalError"),
        (process_sets, "ProcessSet add_process_set global_process_set remove_process_set"),
        (basics.HorovodBasics(__file__, "mpi_lib_v2"), "init rank local_size is_homogeneous nccl_built Average"),
    ],
)
def test_they_hold_the_packages_own_objects(module, names):
    assert [name for name in names.split() if getattr(module, name) is not getattr(hvd, name)] == []


def test_a_compressor_that_extends_the_interface():
    class Doubling(hvd.compression.Compressor):
        compress = staticmethod(lambda tensor: (2 * tensor, 2))
        decompress = staticmethod(lambda tensor, factor: tensor / factor)

    assert isinstance(Doubling(), hvd.compression.Compressor)
    assert issubclass(hvd.Compression.fp16, hvd.compression.Compressor)
    ModelPair(mlp(), compression=Doubling).train().check()


def test_the_optimizers_class_can_be_tested_for_but_not_extended():
    kind = hvd.optimizer._DistributedOptimizer
    assert isinstance(ModelPair(mlp()).optimizer, kind) and not isinstance(sgd(mlp().parameters()), kind)
    with pytest.raises(ringfuse.UnsupportedError, match="Pass a plain optimizer"):
        type("Mine", (kind,), {})(mlp().parameters(), None)


def test_what_the_build_has():
    assert [util.extension_available(name) for name in ("torch", "tensorflow", "os")] == [True, False, False]
    assert (util.gpu_available("torch"), util.gpu_available("mxnet")) == (torch.cuda.is_available(), False)
    assert (util.mpi_built(), util.gloo_built(verbose=True), util.nccl_built()) == (True, False, hvd.nccl_built())


def test_the_small_helpers(monkeypatch):
    assert util.split_list([1, 2, 3, 4, 5, 6, 7], 3) == [[1, 2, 3], [4, 5], [6, 7]]
    assert util.split_list([1], 2) == [[1], []]
    with pytest.raises(ValueError, match="Give 1 or more"):
        util.split_list([1], 0)
    assert list(filter(util.num_rank_is_power_2, range(-2, 17))) == [1, 2, 4, 8, 16]
    assert util.is_iterable(range(2)) and not util.is_iterable(2)
    monkeypatch.setenv("KEPT", "old")
    monkeypatch.setenv("CHANGED", "old")
    with pytest.raises(KeyError), util.env(KEPT=None, CHANGED="new", ADDED="new"):
        assert list(map(os.environ.get, ("KEPT", "CHANGED", "ADDED"))) == ["old", "new", "new"]
        raise KeyError
    assert list(map(os.environ.get, ("KEPT", "CHANGED", "ADDED"))) == ["old", "old", None]


def test_the_opt_in_package_gives_them_horovods_names(monkeypatch):
    monkeypatch.setenv("RINGFUSE_AS_HOROVOD", "1")
    monkeypatch.syspath_prepend(Path(__file__).parents[3] / "python/ringfuse-horovod")
    importlib.import_module("ringfuse_horovod")
    public = [each.name for each in pkgutil.iter_modules(hvd.__path__, "torch.") if "._" not in each.name]
    public += [each.name for each in pkgutil.iter_modules(ringfuse.common.__path__, "common.")]
    assert {"torch.mpi_ops", "common.basics"} < set(public)
    for name in ("torch", *public):
        assert importlib.import_module(f"horovod.{name}") is sys.modules[f"ringfuse.{name}"]
    with pytest.raises(ModuleNotFoundError, match="has no horovod.torch._context"):
        importlib.import_module("horovod.torch._context")  # A second copy would have no engine.
