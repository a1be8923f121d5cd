"""Decides when gradients are reduced, so that a program only ever sees the values that one process would have.

A round ends with the backward pass that completes `backward_passes_per_step`. Gradients that wait for further passes
are watched, and their first use starts a round at once. Before a step, the ranks make sure that none has a round to
come. Each parameter belongs to one exchange, which is that of the newest optimizer that has it.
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
from ringfuse.torch._gradient_plan import Groups, Slot
from ringfuse.torch._gradient_reducer import Census, GradientReducer
from ringfuse.torch._gradient_watch import GradientWatch
from ringfuse.torch._process_sets import size_of
from ringfuse.torch._reduced_gradients import ReducedGradients
from ringfuse.torch._reduction import Reduction, Sum
from ringfuse.torch._replica_check import ReplicaCheck

# After this many rounds without a step, the program updates the weights another way, and each round counts as one.
_ROUNDS_WITHOUT_STEP = 32


class GradientExchange:
    def __init__(
        self,
        name: str,
        how: Reduction,
        passes: int,
        groups: Groups,
        sparse_as_dense: bool,
        find_parameters: Callable[[], None],
    ) -> None:
        """`name` tells it from the job's others. `find_parameters` is a method that calls `add`, and is held weakly."""
        self.name = name
        self.how = how
        self.passes = passes
        self.rounds = 0
        self.replica_check = ReplicaCheck(name, how.process_set)
        self._reducer = GradientReducer(name, how, groups, sparse_as_dense)
        self._watch = GradientWatch(self._on_use)
        self._reduced = ReducedGradients()
        self._find_parameters = weakref.WeakMethod(find_parameters)
        self._successors: list[GradientExchange] = []
        self._hooks: dict[Slot, GradientHooks] = {}
        self._waits_in_backward = _settings.waits_in_backward()
        self._lock = threading.Lock()  # Autograd has a thread for each device.
        self._passes_taken = 0  # Since the last round.
        self._is_in_pass = False
        self._is_due = False
        self._was_late = False
        self._census = Census()
        self._rounds_without_step = 0
        exchanges.add(self)

    @property
    def slots(self) -> list[Slot]:
        return self._reducer.slots

    def add(self, slots: Sequence[Slot]) -> None:
        """Takes the parameters over from any older exchange. The next round gives buckets to those with gradients."""
        taken = {id(slot.parameter) for slot in slots}
        for other in sorted(exchanges, key=lambda exchange: exchange.name):
            if other is not self and any(id(slot.parameter) in taken for slot in other.slots):
                other._hand_over(taken, self)
        is_first = not self.slots and not self.rounds
        self.slots.extend(slots)
        before = _weak_hook(self._before_gradient)
        for slot in slots:
            if slot.parameter.is_floating_point():
                after = _weak_hook(self._on_gradient, weakref.ref(slot))
                self._hooks[slot] = GradientHooks(slot.parameter, before, after)
        if is_first:
            self._reducer.replan()
        self._refresh_hooks()

    def with_successors(self) -> set[GradientExchange]:
        """This one, and those that have taken parameters from it or from them."""
        found, unseen = {self}, [self]
        while unseen:
            further = set(unseen.pop()._successors) - found
            found |= further
            unseen.extend(further)
        return found

    def is_pending(self) -> bool:
        """Whether a backward pass has added to the gradients since the last round."""
        return self._passes_taken > 0 or self._is_in_pass

    def settle(self, is_stale: bool, is_late: bool = False) -> None:
        """Makes the gradients the same on all ranks, unless they are. `is_stale`: the last round is used up."""
        _after_backward.raise_failure()
        if is_stale or self.is_pending() or self._reduced.were_replaced():
            self._reduce(is_late)

    def prepare_step(self) -> None:
        _after_backward.raise_failure()
        with _advice_on_waiting():
            self._reducer.agree_to_step()
        if self._census.idle and self._census.late < self._census.ranks:
            self._copy_to_late_ranks()
        self._rounds_without_step = 0
        self.replica_check.before_step(self.slots)

    def note_step(self) -> None:
        self._reduced.note_step()

    def discard(self) -> None:
        """Before the gradients are cleared."""
        self._finish_what_is_in_flight()
        self._forget_passes()
        self._reduced, self._census = ReducedGradients(), Census()
        self._refresh_hooks()

    def restart(self) -> None:
        """After a join. The ranks that joined early have missed what the others have learnt."""
        self._finish_what_is_in_flight()
        self._reducer.replan()
        self._census, self._rounds_without_step = Census(), 0
        self.replica_check.doubts_gradients = False

    def _hand_over(self, taken: set[int], successor: GradientExchange) -> None:
        global _collects_garbage
        self._finish_what_is_in_flight()
        self._watch.stop()
        self._reduced.share_for_backward()
        self._reduced = ReducedGradients()
        for slot in [slot for slot in self._hooks if id(slot.parameter) in taken]:
            self._hooks.pop(slot).remove()
        self._reducer.slots = [slot for slot in self.slots if id(slot.parameter) not in taken]
        self._reducer.replan()
        if self._passes_taken:
            self._watch.start(slot.parameter for slot in self.slots)
        self._successors.append(successor)
        _collects_garbage = _collects_garbage or bool(self.slots)

    def _refresh_hooks(self) -> None:
        for hooks in self._hooks.values():
            hooks.refresh(wants_before=self._reduced.divisor != 1)

    def _before_gradient(self) -> None:
        with self._lock:
            if self._reduced.divisor != 1:
                self._reduced.share_for_backward()

    def _on_gradient(self, reference: weakref.ref[Slot]) -> None:
        slot = reference()
        assert slot is not None
        with self._lock:
            if not self._is_in_pass:
                if self._watch.were_cleared() and not self._reducer.is_in_flight():
                    self._forget_passes()
                self._watch.stop()
                self._is_in_pass = True
            _after_backward.request()
            self._is_due |= self._reducer.count_gradient(slot, self.passes)

    def _end_pass(self) -> bool:
        """Returns whether a round is due."""
        self._is_in_pass = False
        self._passes_taken += 1
        if self._waits_in_backward and (self._is_due or self._passes_taken >= self.passes):
            return True
        self._watch.start(slot.parameter for slot in self.slots)
        return False

    def _on_use(self) -> None:
        if self.is_pending():
            self._reduce()

    def _forget_passes(self) -> None:
        self._watch.stop()
        self._reducer.clear_round()
        self._passes_taken, self._is_in_pass, self._is_due = 0, False, False

    def _finish_what_is_in_flight(self) -> None:
        if self._reducer.is_in_flight():  # The engine is at work on the gradients.
            self._reduce()

    def _reduce(self, is_late: bool = False) -> None:
        self._start_round(is_late)
        self._finish_round()

    def _start_round(self, is_late: bool = False) -> None:
        has_changed, is_idle = self._watch.stop(), not self.is_pending()
        if is_idle:
            self._reduced.share_for_round()
        self._reducer.start_round(Census(late=is_late, idle=is_late and is_idle, changed=has_changed))
        self._was_late = is_late
        self._passes_taken, self._is_in_pass, self._is_due = 0, False, False

    def _finish_round(self) -> None:
        self._reduced = ReducedGradients()
        with _advice_on_waiting():
            self._census = self._reducer.finish_round()
        if self._census.changed:
            raise MismatchError(
                f"on {self._census.changed} of {self._census.ranks} ranks, gradients were changed before they were "
                "reduced, through a tensor that shares their memory. Call optimizer.synchronize() before changing them"
            )
        self.rounds += 1
        self._reduced = ReducedGradients(self.slots, self._weight_of(self._census.ranks))
        self._refresh_hooks()
        self._rounds_without_step += 1
        if self._rounds_without_step > _ROUNDS_WITHOUT_STEP:
            self.replica_check.before_step(self.slots)

    def _weight_of(self, ranks: int) -> float:
        """The factor by which a round multiplies a value that this many ranks send."""
        return ranks if self.how.op == Sum else ranks / size_of(self.how.process_set)

    def _copy_to_late_ranks(self) -> None:
        """A rank without a backward pass had nothing to clip. It takes the gradients as the others have left them."""
        weight = self._weight_of(self._census.ranks - self._census.late)
        for slot in self.slots if self._was_late else ():
            slot.parameter.grad = None
        self._reducer.start_round(Census())
        self._census = self._reducer.finish_round()
        for slot in self.slots:
            if slot.parameter.grad is not None:
                slot.parameter.grad.detach().div_(weight)
        self._reduced = ReducedGradients(self.slots, self._weight_of(self._census.ranks))
        for other in exchanges:  # A norm over several optimizers has lacked these gradients on the late ranks.
            if other is not self and other.how.process_set is self.how.process_set:
                other.replica_check.doubts_gradients = True


def _weak_hook(method: Any, *arguments: object) -> Any:
    """Autograd must not keep an exchange alive, which would go on reducing after its optimizer has gone."""
    reference = weakref.WeakMethod(method)

    def hook(*_gradients: object) -> None:
        global _collects_garbage
        if _collects_garbage:
            # An optimizer that was replaced may be garbage, which the ranks would collect at different times.
            _collects_garbage = False
            gc.collect()
        if (bound := reference()) is not None:
            bound(*arguments)

    return uncompiled(hook)


@contextlib.contextmanager
def _advice_on_waiting() -> Iterator[None]:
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
    reached = sorted((exchange for exchange in exchanges if exchange._is_in_pass), key=lambda exchange: exchange.name)
    for exchange in reached:
        if (find_parameters := exchange._find_parameters()) is not None:
            find_parameters()
    due = [exchange for exchange in reached if exchange._is_in_pass and exchange._end_pass()]
    # All are started before any is waited for, since another rank may need them in another order.
    for exchange in due:
        exchange._start_round()
    with contextlib.ExitStack() as rounds:  # Each is finished, even if another fails.
        for exchange in reversed(due):
            rounds.callback(exchange._finish_round)


exchanges: weakref.WeakSet[GradientExchange] = weakref.WeakSet()
_after_backward = AfterBackward(_end_passes)
_collects_garbage = False
