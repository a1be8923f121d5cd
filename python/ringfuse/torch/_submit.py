"""Submits each kind of collective to the engine. Every function takes the full name, and returns a handle."""

import ctypes
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ringfuse._library import check, library
from ringfuse.errors import MismatchError
from ringfuse.torch._buffers import (
    Descriptor,
    buffer_of,
    buffers_of,
    concatenate,
    descriptor_of,
    pack_call,
    plain_descriptors_of,
    reducible,
    row_major,
    stream_of,
)
from ringfuse.torch._compression import Compression, wire_code
from ringfuse.torch._handles import Request, handle_for, handle_with, merge_handles
from ringfuse.torch._process_sets import ProcessSet, id_of, size_of
from ringfuse.torch._reduction import Reduction


def _write_back(tensors: Sequence[Tensor], results: Sequence[Tensor]) -> list[Tensor]:
    for tensor, result in zip(tensors, results):
        if result is not tensor:
            tensor.detach().copy_(result)
    return list(tensors)


def _handle_with_write_back(request: Request, tensor: Tensor, result: Tensor) -> int:
    return handle_for([request], lambda: _write_back([tensor], [result])[0])


def all_reduce(tensor: Tensor, name: str, reduction: Reduction, in_place: bool) -> int:
    sent = reducible(tensor)
    wire = wire_code(reduction.compression, sent.dtype)
    if wire is None:
        return merge_handles([all_reduce_group([tensor], name, reduction, in_place)], lambda results: results[0][0])
    descriptor = descriptor_of(sent)
    output = sent if in_place or sent is not tensor else torch.empty_like(sent)
    source = buffer_of(sent, descriptor)
    arguments = (
        reduction.call(descriptor.gpu, wire),
        source,
        source if output is sent else buffer_of(output, descriptor),
        1,
    )
    request = Request(library.ringfuse_all_reduce, name, arguments, descriptor.gpu, (sent, output))
    return (
        _handle_with_write_back(request, tensor, output)
        if in_place and sent is not tensor
        else handle_with(request, output)
    )


def all_reduce_group(tensors: Sequence[Tensor], name: str, reduction: Reduction, in_place: bool) -> int:
    """The tensors of each dtype are reduced as one collective."""
    tensors = list(tensors)
    if (descriptors := plain_descriptors_of(tensors)) and (
        wire := wire_code(reduction.compression, tensors[0].dtype)
    ) is not None:
        return handle_with(*_submit_group(tensors, descriptors, name, reduction.call(descriptors.gpu, wire), in_place))
    sent = [reducible(tensor) for tensor in tensors]
    if len({tensor.device for tensor in sent}) > 1:
        raise MismatchError(f"the tensors of {name!r} are on different devices. Make a group for each device")
    dtypes = list(dict.fromkeys(tensor.dtype for tensor in sent))
    if len(dtypes) != 1:
        return _all_reduce_by_type(tensors, dtypes, name, reduction, in_place)
    wire = wire_code(reduction.compression, dtypes[0])
    if wire is None:
        return _all_reduce_compressed(tensors, name, reduction, in_place)
    descriptors = concatenate([descriptor_of(tensor) for tensor in sent])
    request, outputs = _submit_group(sent, descriptors, name, reduction.call(descriptors.gpu, wire), in_place)
    return handle_for([request], lambda: _write_back(tensors, outputs) if in_place else outputs)


def _submit_group(
    sent: list[Tensor], descriptors: Descriptor, name: str, call: bytes, in_place: bool
) -> tuple[Request, list[Tensor]]:
    outputs = sent if in_place else list(map(torch.empty_like, sent))
    sources = buffers_of(sent, descriptors)
    arguments = (call, sources, sources if in_place else buffers_of(outputs, descriptors), len(sent))
    return Request(library.ringfuse_all_reduce, name, arguments, descriptors.gpu, (sent, outputs)), outputs


def _all_reduce_by_type(
    tensors: list[Tensor], dtypes: list[Any], name: str, reduction: Reduction, in_place: bool
) -> int:
    def in_order(groups: list[list[Tensor]]) -> list[Tensor]:
        results = dict(zip(dtypes, map(iter, groups)))
        return [next(results[tensor.dtype]) for tensor in tensors]

    groups = [[tensor for tensor in tensors if tensor.dtype == dtype] for dtype in dtypes]
    handles = [all_reduce_group(group, f"{name}.type{i}", reduction, in_place) for i, group in enumerate(groups)]
    return merge_handles(handles, in_order)


def _all_reduce_compressed(tensors: list[Tensor], name: str, reduction: Reduction, in_place: bool) -> int:
    packed, contexts = zip(*(reduction.compression.compress(tensor.detach()) for tensor in tensors))

    def unpacked(groups: list[list[Tensor]]) -> list[Tensor]:
        results = list(map(reduction.compression.decompress, groups[0], contexts))
        return _write_back(tensors, results) if in_place else results

    return merge_handles(
        [all_reduce_group(packed, name, reduction._replace(compression=Compression.none), in_place)], unpacked
    )


def broadcast(tensor: Tensor, root: int, name: str, process_set: ProcessSet, in_place: bool) -> int:
    sent = row_major(tensor)
    descriptor = descriptor_of(sent)
    output = sent if in_place or sent is not tensor else torch.empty_like(sent)
    arguments = (
        pack_call(descriptor.gpu, id_of(process_set)),
        buffer_of(sent, descriptor),
        buffer_of(output, descriptor),
        root,
    )
    request = Request(library.ringfuse_broadcast, name, arguments, descriptor.gpu, (sent, output))
    return (
        _handle_with_write_back(request, tensor, output)
        if in_place and sent is not tensor
        else handle_with(request, output)
    )


def _rows_of(request: Request, sent: Tensor, members: int) -> tuple[Tensor, list[int]]:
    """The result of a collective along the first dimension, and how many rows came from each member."""
    rows, by_member = ctypes.c_int64(), (ctypes.c_int64 * members)()
    check(library.ringfuse_result_rows(request.pointer, ctypes.byref(rows), by_member))
    output = sent.new_empty((rows.value, *sent.shape[1:]))
    descriptor = descriptor_of(output)
    check(library.ringfuse_copy_result(request.pointer, buffer_of(output, descriptor), stream_of(descriptor.gpu)))
    return output, list(by_member)


def all_gather(tensor: Tensor, name: str, process_set: ProcessSet) -> int:
    """Its result is the tensor, and each member's count of rows. A scalar counts as one row."""
    sent = row_major(tensor)
    if sent.dim() == 0:
        sent = sent.detach().reshape(1)
    descriptor, members = descriptor_of(sent), size_of(process_set)
    arguments = (pack_call(descriptor.gpu, id_of(process_set)), buffer_of(sent, descriptor))
    request = Request(library.ringfuse_all_gather, name, arguments, descriptor.gpu, sent)
    return handle_for([request], lambda: _rows_of(request, sent, members))


def all_to_all(tensor: Tensor, splits: Sequence[int], name: str, process_set: ProcessSet) -> int:
    """Its result is the tensor, and how many rows came from each member."""
    sent = row_major(tensor)
    descriptor, members = descriptor_of(sent), size_of(process_set)
    counts = (ctypes.c_int64 * len(splits))(*splits)
    arguments = (pack_call(descriptor.gpu, id_of(process_set)), buffer_of(sent, descriptor), counts, len(counts))
    request = Request(library.ringfuse_all_to_all, name, arguments, descriptor.gpu, sent)
    return handle_for([request], lambda: _rows_of(request, sent, members))


def reduce_scatter(tensor: Tensor, name: str, reduction: Reduction) -> int:
    sent = row_major(tensor)
    wire = wire_code(reduction.compression, sent.dtype)
    if wire is None:
        packed, context = reduction.compression.compress(sent.detach())
        handle = reduce_scatter(packed, name, reduction._replace(compression=Compression.none))
        return merge_handles([handle], lambda results: reduction.compression.decompress(results[0], context))
    descriptor, members = descriptor_of(sent), size_of(reduction.process_set)
    arguments = (reduction.call(descriptor.gpu, wire), buffer_of(sent, descriptor))
    request = Request(library.ringfuse_reduce_scatter, name, arguments, descriptor.gpu, sent)
    return handle_for([request], lambda: _rows_of(request, sent, members)[0])
