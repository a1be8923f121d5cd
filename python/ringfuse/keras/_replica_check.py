"""The replica check, with the remedies that Keras has."""

from __future__ import annotations

from ringfuse.errors import MismatchError
from ringfuse.torch._buckets import ParameterEntry
from ringfuse.torch._replica_check import ReplicaCheck

_HOW_TO_DISABLE = "If the ranks are meant to differ, set RINGFUSE_CHECK_REPLICAS=0"


class VariableCheck(ReplicaCheck):
    """Ranks that start apart are refused before the first update, since no later broadcast would undo it."""

    def _compare_gradients(self, entries: list[ParameterEntry]) -> None:
        """Keras is handed the reduced gradients, so the program has no chance to change them."""

    def _compare_weights(self, entries: list[ParameterEntry], steps: int) -> None:
        difference = self._first_difference(entries, [entry.parameter.detach() for entry in entries])
        if difference is None:
            self.has_matched = True
        elif self.has_matched:
            raise MismatchError(
                f"the replicas have drifted apart: after step {steps}, {difference}. Give all ranks the same optimizer "
                f"settings, and the same callbacks that change the learning rate or the weights. {_HOW_TO_DISABLE}"
            )
        else:
            self.steps = 0  # A program that catches the error is checked again.
            raise MismatchError(
                f"the ranks start from different weights: {difference}. Build all layers before training, and give fit "
                "hvd.callbacks.BroadcastGlobalVariablesCallback(0), after any callback that loads weights. Without "
                f"fit, call hvd.broadcast_variables(model.weights, 0). {_HOW_TO_DISABLE}"
            )
