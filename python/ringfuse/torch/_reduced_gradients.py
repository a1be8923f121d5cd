"""Remembers which gradients hold the result of a round, so that the next round counts them once.

A sum that every rank holds would count once for each rank, and an average would shrink if some ranks have joined.
So such a gradient is divided into the ranks' shares before it is added to or reduced again.
"""

from __future__ import annotations

from collections.abc import Sequence

from torch import Tensor

from ringfuse.torch._buckets import ParameterEntry

# Reduced gradients are marked by this attribute. A list of them would keep their memory after the model's `zero_grad`.
_MARK = "_ringfuse_reduced"


class ReducedGradients:
    def __init__(self, entries: Sequence[ParameterEntry] = (), divisor: float = 1) -> None:
        """Create this after a round. `divisor` turns the result into a rank's share."""
        self.divisor = divisor
        self._entries = list(entries)
        self._exist = [entry.parameter.grad is not None for entry in entries]
        self._versions_at_step: list[int] | None = None
        self._mark()

    def were_replaced(self) -> bool:
        """Whether they need another round, since a gradient that was assigned may be this rank's own."""
        if self.divisor != 1:  # One that was computed from the result must not be summed again.
            return any(self._exist) and not self._gradients()
        gradients = (entry.parameter.grad for entry in self._entries)
        return any(not hasattr(g, _MARK) if exists else g is not None for g, exists in zip(gradients, self._exist))

    def record_step(self) -> None:
        if self.divisor != 1:
            self._mark()  # The step may have taken gradients that were computed from the result.
            self._versions_at_step = [gradient._version for gradient in self._gradients()]

    def rescale_for_backward(self) -> None:
        self._divide(self._gradients() if self._versions_at_step is None else self._marked())

    def rescale_for_round(self) -> None:
        """Prepares a round that follows no backward pass. After a step, the program has written new gradients."""
        if self._versions_at_step is None:
            self._divide(self._marked())
        elif self.divisor != 1 and (kept := self._marked()) and [g._version for g in kept] == self._versions_at_step:
            raise RuntimeError(
                "the gradients were summed for the last step, and have not been cleared, so they would be summed "
                "twice. Call optimizer.zero_grad() before writing new ones, or use them again within "
                "optimizer.skip_synchronize()"
            )

    def _gradients(self) -> list[Tensor]:
        return [gradient for entry in self._entries if (gradient := entry.parameter.grad) is not None]

    def _mark(self) -> None:
        for gradient in self._gradients():
            setattr(gradient, _MARK, True)

    def _marked(self) -> list[Tensor]:
        return [gradient for gradient in self._gradients() if hasattr(gradient, _MARK)]

    def _divide(self, gradients: list[Tensor]) -> None:
        for gradient in gradients if self.divisor != 1 else ():
            gradient.detach().div_(self.divisor)
        self.divisor = 1
