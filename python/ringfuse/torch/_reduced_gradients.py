"""Remembers which gradients a round has left behind, so that the next round counts them once.

A sum that every rank holds would count once for each rank, and an average would shrink if some ranks have joined.
So such a gradient is divided into the ranks' shares before it is added to or reduced again.
"""

from __future__ import annotations

from collections.abc import Sequence

from torch import Tensor

from ringfuse.torch._gradient_plan import Slot

# An attribute of the gradient. A reference to it would keep its memory after the model's `zero_grad`.
_MARK = "_ringfuse_reduced"


class ReducedGradients:
    def __init__(self, slots: Sequence[Slot] = (), divisor: float = 1) -> None:
        """Call it after a round. `divisor` turns the result into a rank's share."""
        self.divisor = divisor
        self._slots = list(slots)
        self._exist = [slot.parameter.grad is not None for slot in slots]
        self._versions_at_step: list[int] | None = None
        self._mark()

    def were_replaced(self) -> bool:
        """Whether they need another round, since a gradient that was assigned may be this rank's own."""
        if self.divisor != 1:  # One that was computed from the result must not be summed again.
            return any(self._exist) and not self._gradients()
        gradients = (slot.parameter.grad for slot in self._slots)
        return any(not hasattr(g, _MARK) if exists else g is not None for g, exists in zip(gradients, self._exist))

    def note_step(self) -> None:
        if self.divisor != 1:
            self._mark()  # The step may have taken gradients that were computed from the result.
            self._versions_at_step = [gradient._version for gradient in self._gradients()]

    def share_for_backward(self) -> None:
        self._divide(self._gradients() if self._versions_at_step is None else self._marked())

    def share_for_round(self) -> None:
        """For a round that follows no backward pass. After a step, the program has written new gradients."""
        if self._versions_at_step is None:
            self._divide(self._marked())
        elif self.divisor != 1 and (kept := self._marked()) and [g._version for g in kept] == self._versions_at_step:
            raise RuntimeError(
                "the gradients were summed for the last step, and have not been cleared, so they would be summed "
                "twice. Call optimizer.zero_grad() before writing new ones, or use them again within "
                "optimizer.skip_synchronize()"
            )

    def _gradients(self) -> list[Tensor]:
        return [gradient for slot in self._slots if (gradient := slot.parameter.grad) is not None]

    def _mark(self) -> None:
        for gradient in self._gradients():
            setattr(gradient, _MARK, True)

    def _marked(self) -> list[Tensor]:
        return [gradient for gradient in self._gradients() if hasattr(gradient, _MARK)]

    def _divide(self, gradients: list[Tensor]) -> None:
        for gradient in gradients if self.divisor != 1 else ():
            gradient.detach().div_(self.divisor)
        self.divisor = 1
