import pytest
import torch
from torch import nn
from torch.testing import assert_close

import ringfuse.torch as hvd


@pytest.mark.parametrize(("plain", "rest"), [(nn.BatchNorm1d, ()), (nn.BatchNorm2d, (2, 5))])
@pytest.mark.parametrize("options", [{}, {"momentum": None}, {"affine": False}, {"track_running_stats": False}])
def test_it_is_batch_norm_over_all_samples(rank, size, plain, rest, options):
    ours, whole = hvd.SyncBatchNorm(3, **options), plain(3, **options)
    for parameter in whole.parameters():
        nn.init.normal_(parameter)
    ours.load_state_dict(whole.state_dict())
    for counts in ([4] * size, [5 * other for other in range(size)]):
        samples, upstream = 2 + torch.randn(sum(counts), 3, *rest), torch.randn(sum(counts), 3, *rest)
        own = samples.split(counts)[rank].clone().requires_grad_()
        got, expected = ours(own), whole(samples.requires_grad_())
        got.backward(upstream.split(counts)[rank])
        expected.backward(upstream)
        assert_close(got, expected.split(counts)[rank])
        assert_close(own.grad, samples.grad.split(counts)[rank])
    assert_close([hvd.allreduce(p.grad, op=hvd.Sum) for p in ours.parameters()], [p.grad for p in whole.parameters()])
    assert_close(ours.state_dict(), whole.state_dict())
    if whole.track_running_stats:
        assert_close(ours.eval()(samples), whole.eval()(samples))


def test_bf16_samples_keep_their_type(rank, size):
    samples = torch.randn(size, 6, 3).bfloat16()
    expected = nn.BatchNorm1d(3)(samples.flatten(0, 1).float()).view(size, 6, 3)[rank]
    assert_close(hvd.SyncBatchNorm(3)(samples[rank]), expected.bfloat16())
