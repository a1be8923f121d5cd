"""Builds a graph of ops twice, in PyTorch's fp64 and for run_ops, and compares the results and the gradients."""

import json
import random
from dataclasses import dataclass

import numpy as np
import torch

FLOATING = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}
INTEGER = {"int32": torch.int32, "uint8": torch.uint8}
# One rounding. That of fp32 also covers the error of short sums and of the functions.
ROUNDING = {"fp32": 2.0**-20, "fp16": 2.0**-11, "bf16": 2.0**-8, "int32": 0, "uint8": 0}


@dataclass
class Node:
    index: int
    expected: torch.Tensor

    @property
    def shape(self):
        return list(self.expected.shape)


class Case:
    """One seeded graph. Draw its sizes and options from `random`."""

    def __init__(self, runner, seed):
        self.random = random.Random(seed)
        self.generator = torch.Generator().manual_seed(seed)
        self._runner, self._seed, self._nodes, self._bytes, self._leaves = runner, seed, [], b"", []

    def floating_type(self):
        return self.random.choice(list(FLOATING))

    def input(self, shape, dtype="fp32", low=-2, high=2, role=None):
        """Uniform values that `dtype` holds exactly. Integers stay below `high`."""
        if dtype in INTEGER:
            return self.given(torch.randint(low, high, shape, generator=self.generator), dtype)
        return self.given(low + (high - low) * torch.rand(shape, generator=self.generator), dtype, role)

    def given(self, values, dtype="fp32", role=None):
        """The role is constant, parameter (its gradient is fp32) or activation (its gradient has its type)."""
        values = values.to((FLOATING | INTEGER)[dtype])
        role = "constant" if dtype in INTEGER else role or self.random.choice(["parameter", "activation"])
        self._bytes += (values if dtype in INTEGER else values.float()).contiguous().numpy().tobytes()
        expected = values.long() if dtype in INTEGER else values.double().requires_grad_(role != "constant")
        if role != "constant":
            self._leaves.append(expected)
        return self._add({"shape": list(values.shape), "type": dtype, "role": role}, expected)

    def apply(self, op, reference, *inputs, **arguments):
        """`op` is a name in the OpTable. `reference` gets the same inputs and arguments; None is for `refused`."""
        node = {"op": op, "inputs": [each and each.index for each in inputs], "arguments": arguments}
        return self._add(node, reference and reference(*(each and each.expected for each in inputs), **arguments))

    def check(self, result, dtype, roundings=2, gradient_roundings=None, autocast=None):
        """Each value may be off by some roundings of the largest one, in the graph's narrowest type."""
        seed = torch.randint(-16, 17, result.shape, generator=self.generator) / 16
        expected = [result.expected.detach()]
        if result.expected.requires_grad:
            expected += torch.autograd.grad(result.expected, self._leaves, seed.double(), materialize_grads=True)
        else:
            expected += map(torch.zeros_like, self._leaves)
        types = [node["type"] for node in self._nodes if "type" in node] + [dtype, autocast or dtype]
        narrowest = max(ROUNDING[each] for each in types)
        first = narrowest if autocast or dtype != "fp32" else ROUNDING["fp32"]
        bounds = [roundings * first] + [(gradient_roundings or roundings) * narrowest] * len(self._leaves)

        answers, values = self._run(result, seed, autocast)
        for device, answer in answers.items():
            where = f"on {device}, seed {self._seed}: {self._nodes}"
            assert answer == {"shape": result.shape, "type": dtype, "tracks": result.expected.requires_grad}, where
            for index, (wanted, bound) in enumerate(zip(expected, bounds)):
                found, values = np.split(values, [wanted.numel()])
                wanted = wanted.double().flatten().numpy()
                scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=2.0**-4)
                what = f"the gradient of input {index - 1}" if index else "the result"
                np.testing.assert_allclose(found, wanted, rtol=0, atol=bound * scale, err_msg=f"{what} {where}")

    def refused(self, result, *pieces):
        """Asserts an Error that contains all the pieces."""
        for answer in self._run(result, torch.zeros([]), None)[0].values():
            for piece in pieces:
                assert piece in answer["error"]

    def _add(self, node, expected):
        self._nodes.append(node)
        return Node(len(self._nodes) - 1, expected)

    def _run(self, result, seed, autocast):
        data = self._bytes + seed.float().numpy().tobytes()
        request = {"nodes": self._nodes, "result": result.index, "seed": list(seed.shape), "autocast": autocast}
        self._runner.stdin.write(json.dumps(request | {"bytes": len(data)}).encode() + b"\n" + data)
        self._runner.stdin.flush()
        line = self._runner.stdout.readline()
        assert line, f"run_ops ended on seed {self._seed}: {self._nodes}"
        reply = json.loads(line)
        return reply["answers"], np.frombuffer(self._runner.stdout.read(4 * reply["values"]), np.float32)
