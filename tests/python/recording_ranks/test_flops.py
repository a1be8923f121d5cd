import pytest
import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from ringfuse.torch._recording.flops import FlopCounter

LAYERS = {
    "linear": (lambda: nn.Linear(6, 5), (2, 3, 6)),
    "convolution": (lambda: nn.Conv2d(4, 6, 3, stride=2), (2, 4, 9, 9)),
    "transposed": (lambda: nn.ConvTranspose1d(4, 6, 3, stride=2), (2, 4, 9)),
    "attention": (lambda: nn.TransformerEncoderLayer(16, 2, 32, dropout=0, batch_first=True), (2, 5, 16)),
    "lstm": (lambda: nn.LSTM(4, 8, num_layers=2), (5, 2, 4)),
}


@pytest.mark.parametrize("name", LAYERS)
def test_fused_layers_count_as_pytorch_counts_their_plain_products(name):
    make, shape = LAYERS[name]
    layer, inputs = make(), torch.ones(shape, requires_grad=True)
    state = [(torch.zeros(2, 2, 8, requires_grad=True),) * 2] if name == "lstm" else []

    def run():
        outputs = layer(inputs, *state)
        (outputs[0] if state else outputs).sum().backward()

    with FlopCounter() as ours:
        run()
    with sdpa_kernel(SDPBackend.MATH), torch.backends.mkldnn.flags(False), FlopCounterMode(display=False) as theirs:
        run()
    assert ours.total == theirs.get_total_flops() > 0
    assert ours.precision == "fp32"
