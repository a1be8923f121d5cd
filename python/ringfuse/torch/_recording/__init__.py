"""Finds the steps and phases of an unchanged program, for `ringfuse scale` and the timeline.

Nothing of PyTorch is hooked unless one of the two is on.
"""

from ringfuse.torch._recording.hooks import note_future, start_recording, stop_recording, updating

__all__ = ["note_future", "start_recording", "stop_recording", "updating"]
