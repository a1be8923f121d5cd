"""`TorchState`, and the handlers by which it saves each kind of object."""

from __future__ import annotations

import copy
from typing import Any

import torch

from ringfuse.torch._objects import broadcast_object, broadcast_parameters
from ringfuse.torch._optimizer_state import copy_state, load_in_place
from ringfuse.torch._process_sets import global_process_set
from ringfuse.torch.elastic._attributes import is_stateful, pack, unpack
from ringfuse.torch.elastic._base import ObjectState
from ringfuse.torch.elastic.sampler import ElasticSampler


class StateHandler:
    """Saves, restores and synchronises one object, `value`, in place."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def save(self) -> None:
        raise NotImplementedError

    def restore(self) -> None:
        raise NotImplementedError

    def sync(self) -> None:
        raise NotImplementedError

    def set_value(self, value: Any) -> None:
        self.value = value
        self.save()


class StateDictHandler(StateHandler):
    """For anything with `state_dict` and `load_state_dict`, such as a scheduler or a GradScaler."""

    def __init__(self, value: Any) -> None:
        super().__init__(value)
        self.save()

    def save(self) -> None:
        self._saved = copy.deepcopy(self.value.state_dict())

    def restore(self) -> None:
        # An optimizer keeps the very tensors that it is given, and would then update the saved ones.
        self._load(copy.deepcopy(self._saved))

    def sync(self) -> None:
        self._broadcast()
        self.save()

    def _load(self, state: Any) -> None:
        self.value.load_state_dict(state)

    def _broadcast(self) -> None:
        self._load(broadcast_object(self.value.state_dict()))


class ModelStateHandler(StateDictHandler):
    def restore(self) -> None:
        self._load(self._saved)

    def _broadcast(self) -> None:
        state = self.value.state_dict()
        tensors = {name: value for name, value in state.items() if isinstance(value, torch.Tensor)}
        broadcast_parameters(tensors, root_rank=0)
        if len(tensors) < len(state):  # From a module's `get_extra_state`.
            state.update(broadcast_object({name: state[name] for name in state.keys() - tensors.keys()}))
            self._load(state)


class OptimizerStateHandler(StateDictHandler):
    def _load(self, state: Any) -> None:
        load_in_place(self.value, state)

    def _broadcast(self) -> None:
        copy_state(self.value, 0, global_process_set)


class SamplerStateHandler(StateDictHandler):
    """Loading the state divides the remaining samples among the ranks, so rank 0 loads it too."""


_Registry = list[tuple[type, type[StateHandler]]]
_registry: _Registry = [
    (torch.nn.Module, ModelStateHandler),
    (torch.optim.Optimizer, OptimizerStateHandler),
    (ElasticSampler, SamplerStateHandler),
]


def get_handler_registry() -> _Registry:
    """Pairs of a type and its handler's class. The first that fits an object is taken."""
    return _registry


def set_handler_registry(registry: _Registry) -> None:
    global _registry
    _registry = registry


def _handler_for(value: Any) -> StateHandler | None:
    for kind, handler in _registry:
        if isinstance(value, kind):
            return handler(value)
    return StateDictHandler(value) if is_stateful(value) else None


class TorchState(ObjectState):
    """A state of models, optimizers, samplers and plain objects, each of which becomes an attribute."""

    def __init__(
        self, model: torch.nn.Module | None = None, optimizer: torch.optim.Optimizer | None = None, **objects: Any
    ) -> None:
        objects = {"model": model, "optimizer": optimizer} | objects
        handlers = {name: handler for name, value in objects.items() if (handler := _handler_for(value))}
        vars(self).update({name: objects[name] for name in handlers})
        self._handlers = handlers
        super().__init__(**{name: value for name, value in objects.items() if name not in handlers})

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self).get("_handlers", ()):
            self._handlers[name].set_value(value)
        super().__setattr__(name, value)

    def save(self) -> None:
        for handler in self._handlers.values():
            handler.save()
        super().save()

    def restore(self) -> None:
        for handler in self._handlers.values():
            handler.restore()
        super().restore()

    def sync(self) -> None:
        for handler in self._handlers.values():
            handler.sync()
        super().sync()

    def _names(self) -> set[str]:
        return super()._names() | self._handlers.keys()

    def _position(self) -> str | None:
        samplers = [
            each.value.state_dict() for each in self._handlers.values() if isinstance(each, SamplerStateHandler)
        ]
        return f"{super()._position()} {samplers}" if samplers else super()._position()

    def _contents(self) -> dict[str, Any]:
        kept = {
            name: {key: pack(value) for key, value in vars(handler).items() if key != "value"}
            for name, handler in self._handlers.items()
        }
        return super()._contents() | {"handlers": kept}

    def _take(self, contents: dict[str, Any]) -> None:
        super()._take(contents)
        for name, handler in self._handlers.items():
            vars(handler).update(unpack(contents["handlers"][name], vars(handler)))
