"""An optimizer's buckets are those of the C++ planner, for each dtype and device."""

import ctypes
import random

import pytest
import torch

from ringfuse._library import BucketOptions, check, library
from ringfuse.torch._buckets import ParameterEntry, plan_buckets

KIB, MIB = 1 << 10, 1 << 20


def tensor_of(size, dtype=torch.float32):
    return torch.empty(size // torch.empty(0, dtype=dtype).element_size(), dtype=dtype, device="meta")


def plan(tensors, bucket_bytes, groups=None):
    """Each bucket as a list of indices into `tensors`."""
    entries = [ParameterEntry(str(index), tensor) for index, tensor in enumerate(tensors)]
    return [[int(entry.name) for entry in bucket.entries] for bucket in plan_buckets(entries, groups, bucket_bytes)]


@pytest.mark.parametrize("bucket_bytes", [4, 300 * KIB, 16 * MIB])
def test_the_plan_is_that_of_the_c_interface(bucket_bytes):
    draw = random.Random(1)
    sizes = [4 * draw.randrange(1 << draw.randrange(22)) for _ in range(200)]
    options, expected = BucketOptions(ctypes.sizeof(BucketOptions), bucket_bytes, MIB), (ctypes.c_int * 200)()
    check(library.ringfuse_plan_buckets(ctypes.byref(options), (ctypes.c_int64 * 200)(*sizes), 200, expected))
    buckets = plan(map(tensor_of, sizes), bucket_bytes)
    assert [number for number, bucket in enumerate(buckets) for _ in bucket] == list(expected)


def test_each_dtype_has_its_own_buckets_and_only_the_first_bucket_is_small():
    tensors = [tensor_of(512 * KIB, dtype) for dtype in 5 * (torch.float32, torch.bfloat16)]
    assert plan(tensors, 2 * MIB) == [[0, 2], [1, 3, 5, 7], [4, 6, 8], [9]]


def test_a_threshold_of_zero_gives_each_tensor_a_bucket():
    assert plan(map(tensor_of, [4, 0, 4]), 0) == [[0], [1], [2]]
    assert plan([], 0) == []


def test_groups_override_the_sizes():
    tensors = [tensor_of(8) for _ in range(5)]
    assert plan(tensors, 16, groups=[[tensors[4], tensors[1]]]) == [[1, 4], [0, 2], [3]]
    assert plan(tensors, 16, groups=2) == [[0, 1, 2], [3, 4]]
