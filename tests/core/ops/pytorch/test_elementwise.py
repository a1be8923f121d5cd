import torch


def test_add(cases):
    for case in cases(20):
        dtype = case.floating_type()
        case.check(case.apply("add", torch.add, case.input([3, 5], dtype), case.input([3, 5], dtype)), dtype)
