"""`ringfuse generate` on the emulated GPU, against NumPy."""

import pytest
from command import BIN, run
from language_models import greedy, write_gpt, write_lstm


@pytest.mark.parametrize(("write", "amp"), [(write_gpt, "fp32"), (write_gpt, "fp16"), (write_lstm, "bf16")])
def test_greedy_text_is_that_of_a_forward_pass_without_a_cache(tmp_path, write, amp):
    wanted = greedy(write(tmp_path), b"Hello", 8)
    flags = f"--prompt Hello --max-new-tokens 8 --device cuda --amp {amp}"
    emulated = {"RINGFUSE_MODULE_PATH": str(BIN.parent / "emulated"), "RINGFUSE_EMULATOR_SCHEDULE": "late"}
    assert run(["generate", "--init", tmp_path, *flags.split()], **emulated).with_status(0).output == wanted + "\n"
