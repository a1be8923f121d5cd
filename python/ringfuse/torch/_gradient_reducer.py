"""Decides when gradients are reduced, so that a program only ever sees the values that one process would have.

A round is one reduction of all gradients. It ends with the backward pass that completes `backward_passes_per_step`.
Gradients that wait for further passes are hooked, and the first access to one starts a round at once. Before a step,
the ranks verify that none has a round pending. A parameter belongs to the reducer of the newest optimizer that has it.
Within `no_sync`, passes are not counted and gradients are not hooked, so the program sees its own rank's.
"""

from __future__ import annotations

import contextlib
import gc
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ringfuse.errors import MismatchError
from ringfuse.torch import _settings
from ringfuse.torch._backward import AfterBackward, GradientHooks, uncompiled
from ringfuse.torch._buckets import Groups, ParameterEntry
from ringfuse.torch._gradient_access import GradientAccessHook
from ringfuse.torch._gradient_exchange import GradientExchange, RankCounts
from ringfuse.torch._process_sets import size_of
from ringfuse.torch._reduced_gradients import ReducedGradients
from ringfuse.torch._reduction import Adasum, Reduction, Sum
from ringfuse.torch._replica_check import ReplicaCheck

# After this many rounds without `step`, the program must be updating the weights by hand. The replica check then
# counts each round as a step.
_ROUNDS_WITHOUT_STEP = 32


class GradientReducer:
    def __init__(
        self,
        name: str,
        reduction: Reduction,
        passes: int,
        groups: Groups,
        sparse_as_dense: bool,
        find_parameters: Callable[[], None],
    ) -> None:
        """`name` is unique in the process set. `find_parameters` is a method that calls `add`, and is held weakly."""
        self.name = name
        self.reduction = reduction
        self.passes = passes
        self.rounds = 0
        self.replica_check = ReplicaCheck(name, reduction.process_set, has_local_gradients=reduction.op == Adasum)
        self._exchange = GradientExchange(name, reduction, groups, sparse_as_dense)
        self._access_hook = GradientAccessHook(self._on_access)
        self._reduced = ReducedGradients()
        self._find_parameters = weakref.WeakMethod(find_parameters)
        self._successors: list[GradientReducer] = []
        self._hooks: dict[ParameterEntry, GradientHooks] = {}
        self._waits_in_backward = _settings.waits_in_backward()
        self._lock = threading.Lock()  # Autograd has a thread for each device.
        self._passes_taken = 0  # Since the last round, and outside `no_sync`.
        self._has_accumulated = False  # Whether any pass has ended since the last round.
        self._no_sync_depth = 0
        self._is_in_pass = False
        self._is_due = False
        self._was_late = False
        self._counts = RankCounts()
        self._rounds_without_step = 0
        reducers.add(self)

    @property
    def entries(self) -> list[ParameterEntry]:
        return self._exchange.entries

    def add(self, entries: Sequence[ParameterEntry]) -> None:
        """Takes the parameters over from any older reducer. The next round gives buckets to those with gradients."""
        taken = {id(entry.parameter) for entry in entries}
        for other in sorted(reducers, key=lambda reducer: reducer.name):
            if other is not self and any(id(entry.parameter) in taken for entry in other.entries):
                other._transfer_parameters(taken, self)
        is_first = not self.entries and not self.rounds
        self.entries.extend(entries)
        before = _weak_hook(self._before_gradient)
        for entry in entries:
            if entry.parameter.is_floating_point() and self.reduction.op != Adasum:  # Adasum reduces no gradients.
                after = _weak_hook(self._on_gradient, weakref.ref(entry))
                self._hooks[entry] = GradientHooks(entry.parameter, before, after)
        if is_first:
            self._exchange.replan()
        self._refresh_hooks()

    def with_successors(self) -> set[GradientReducer]:
        """This reducer, and all that have taken over its parameters, directly or not."""
        found, pending = {self}, [self]
        while pending:
            further = set(pending.pop()._successors) - found
            found |= further
            pending.extend(further)
        return found

    def is_pending(self) -> bool:
        """Whether a backward pass has added to the gradients since the last round."""
        return self._has_accumulated or self._is_in_pass

    def enter_no_sync(self) -> None:
        self._forget_cleared_passes()
        if self._is_round_due():  # RINGFUSE_WAIT_IN_STEP has put it off, and the engine may be at work.
            self._reduce()
        self._access_hook.remove()
        self._no_sync_depth += 1

    def exit_no_sync(self) -> None:
        self._no_sync_depth -= 1
        if self._no_sync_depth or not self.is_pending():
            return
        if all(entry.parameter.grad is None for entry in self.entries):
            self._reset_passes()
        else:
            self._hook_gradients()

    def ensure_reduced(self, is_stale: bool, is_late: bool = False) -> None:
        """Runs a round if one is needed. `is_stale`: a step has consumed the last one. `is_late`: see RankCounts."""
        _after_backward.raise_failure()
        if is_stale or self.is_pending() or self._reduced.were_replaced():
            self._reduce(is_late)

    def prepare_step(self) -> None:
        _after_backward.raise_failure()
        with _explain_wait_mismatch():
            self._exchange.check_all_ranks_step()
        if self._counts.had_no_backward and self._counts.reduced_in_step < self._counts.ranks:
            self._copy_to_late_ranks()
        self._rounds_without_step = 0
        self.replica_check.before_step(self.entries)

    def record_step(self) -> None:
        self._reduced.record_step()

    def discard(self) -> None:
        """Called before the gradients are cleared."""
        self._finish_in_flight()
        self._reset_passes()
        self._reduced, self._counts = ReducedGradients(), RankCounts()
        self._refresh_hooks()

    def restart(self) -> None:
        """Called after a join, since the ranks that joined early have missed any change to the buckets."""
        self._finish_in_flight()
        self._exchange.replan()
        self._counts, self._rounds_without_step = RankCounts(), 0
        self.replica_check.must_compare_gradients = False

    def _transfer_parameters(self, taken: set[int], successor: GradientReducer) -> None:
        global _must_collect_garbage
        self._finish_in_flight()
        self._access_hook.remove()
        self._reduced.rescale_for_backward()
        self._reduced = ReducedGradients()
        for entry in [entry for entry in self._hooks if id(entry.parameter) in taken]:
            self._hooks.pop(entry).remove()
        self._exchange.entries = [entry for entry in self.entries if id(entry.parameter) not in taken]
        self._exchange.replan()
        if self._has_accumulated:
            self._hook_gradients()
        self._successors.append(successor)
        _must_collect_garbage = _must_collect_garbage or bool(self.entries)

    def _refresh_hooks(self) -> None:
        for hooks in self._hooks.values():
            hooks.refresh(wants_before=self._reduced.divisor != 1)

    def _before_gradient(self) -> None:
        with self._lock:
            if self._reduced.divisor != 1:
                self._reduced.rescale_for_backward()

    def _on_gradient(self, reference: weakref.ref[ParameterEntry]) -> None:
        entry = reference()
        assert entry is not None
        with self._lock:
            if not self._is_in_pass:
                self._forget_cleared_passes()
                self._access_hook.remove()
                self._is_in_pass = True
            _after_backward.request()
            if not self._no_sync_depth:
                self._is_due |= self._exchange.count_gradient(entry, self.passes)

    def _end_pass(self) -> bool:
        """Returns whether a round is due."""
        self._is_in_pass, self._has_accumulated = False, True
        if self._no_sync_depth:
            return False
        self._passes_taken += 1
        if self._waits_in_backward and self._is_round_due():
            return True
        self._hook_gradients()
        return False

    def _is_round_due(self) -> bool:
        return self._is_due or self._passes_taken >= self.passes

    def _hook_gradients(self) -> None:
        if not self._no_sync_depth:
            self._access_hook.install(entry.parameter for entry in self.entries)

    def _forget_cleared_passes(self) -> None:
        if self._access_hook.were_cleared() and not self._exchange.is_in_flight():
            self._reset_passes()

    def _on_access(self) -> None:
        if self.is_pending():
            self._reduce()

    def _reset_passes(self) -> None:
        self._access_hook.remove()
        self._exchange.clear_round()
        self._restart_count()

    def _restart_count(self) -> None:
        self._passes_taken, self._has_accumulated, self._is_in_pass, self._is_due = 0, False, False, False

    def _finish_in_flight(self) -> None:
        if self._exchange.is_in_flight():  # The engine is at work on the gradients.
            self._reduce()

    def _reduce(self, is_late: bool = False) -> None:
        self._start_round(is_late)
        self._finish_round()

    def _start_round(self, is_late: bool = False) -> None:
        has_changed, is_idle = self._access_hook.remove(), not self.is_pending()
        if is_idle:
            self._reduced.rescale_for_round()
        self._exchange.start_round(
            RankCounts(reduced_in_step=is_late, had_no_backward=is_late and is_idle, changed_early=has_changed)
        )
        self._was_late = is_late
        self._restart_count()

    def _finish_round(self) -> None:
        self._reduced = ReducedGradients()
        with _explain_wait_mismatch():
            self._counts = self._exchange.finish_round()
        if self._counts.changed_early:
            raise MismatchError(
                f"on {self._counts.changed_early} of {self._counts.ranks} ranks, gradients were changed before they "
                "were reduced, through a tensor that shares their memory. Call optimizer.synchronize() before "
                "changing them"
            )
        self.rounds += 1
        self._reduced = ReducedGradients(self.entries, self._weight_of(self._counts.ranks))
        self._refresh_hooks()
        self._rounds_without_step += 1
        if self._rounds_without_step > _ROUNDS_WITHOUT_STEP:
            self.replica_check.before_step(self.entries)

    def _weight_of(self, ranks: int) -> float:
        """The factor by which a round multiplies a value that this many ranks send."""
        return ranks if self.reduction.op == Sum else ranks / size_of(self.reduction.process_set)

    def _copy_to_late_ranks(self) -> None:
        """A rank without a backward pass had nothing to clip. It takes the other ranks' clipped gradients."""
        weight = self._weight_of(self._counts.ranks - self._counts.reduced_in_step)
        for entry in self.entries if self._was_late else ():
            entry.parameter.grad = None
        self._exchange.start_round(RankCounts())
        self._counts = self._exchange.finish_round()
        for entry in self.entries:
            if entry.parameter.grad is not None:
                entry.parameter.grad.detach().div_(weight)
        self._reduced = ReducedGradients(self.entries, self._weight_of(self._counts.ranks))
        # Ranks that skipped backward computed any norm over several optimizers without these gradients.
        for other in reducers:
            if other is not self and other.reduction.process_set is self.reduction.process_set:
                other.replica_check.must_compare_gradients = True


def _weak_hook(method: Any, *arguments: object) -> Any:
    """Autograd must not keep a reducer alive, which would go on reducing after its optimizer has gone."""
    reference = weakref.WeakMethod(method)

    def hook(*_gradients: object) -> None:
        global _must_collect_garbage
        if _must_collect_garbage:
            # An optimizer that was replaced may be garbage, which the ranks would collect at different times.
            _must_collect_garbage = False
            gc.collect()
        if (bound := reference()) is not None:
            bound(*arguments)

    return uncompiled(hook)


@contextlib.contextmanager
def _explain_wait_mismatch() -> Iterator[None]:
    try:
        yield
    except MismatchError as error:
        if "wait for different collectives" not in str(error):
            raise
        raise MismatchError(
            f"{error}. All ranks must take each optimizer's backward passes and steps together. For a gradient on one "
            "rank alone, use torch.autograd.grad. If a rank's backward pass may miss an optimizer, set "
            "RINGFUSE_WAIT_IN_STEP=1, and call synchronize() on each optimizer before using `.grad`"
        ) from None


def _end_passes() -> None:
    reached = sorted((reducer for reducer in reducers if reducer._is_in_pass), key=lambda reducer: reducer.name)
    for reducer in reached:
        if (find_parameters := reducer._find_parameters()) is not None:
            find_parameters()
    due = [reducer for reducer in reached if reducer._is_in_pass and reducer._end_pass()]
    # All are started before any is waited for, since another rank may need them in another order.
    for reducer in due:
        reducer._start_round()
    with contextlib.ExitStack() as rounds:  # Each is finished, even if another fails.
        for reducer in reversed(due):
            rounds.callback(reducer._finish_round)


reducers: weakref.WeakSet[GradientReducer] = weakref.WeakSet()
_after_backward = AfterBackward(_end_passes)
_must_collect_garbage = False
