import torch
import torch.nn.functional as F  # noqa: N812
from views import check_refusal, random_shape, view_input

REDUCTIONS = ["none", "mean", "sum"]


def test_cross_entropy_per_sample(cases):
    def reference(logits, labels, smoothing, ignore_index):
        options = {"reduction": "none", "label_smoothing": smoothing, "ignore_index": ignore_index}
        return F.cross_entropy(logits.reshape(-1, logits.shape[-1]), labels.flatten(), **options).reshape(labels.shape)

    for case in cases(12):
        shape = [*random_shape(case)[:2], case.random.choice([2, 16, 37])]
        logits = view_input(case, shape, case.floating_type(), -5, 5, expand=False)
        ignored = case.random.choice([-100, 0])
        labels = torch.randint(-1, shape[-1], shape[:-1], generator=case.generator)
        labels = case.given(torch.where(labels < 0, ignored, labels), "int32")
        options = {"smoothing": case.random.choice([0, 0.125]), "ignore_index": ignored}
        case.check(case.apply("cross_entropy_per_sample", reference, logits, labels, **options), "fp32", 4)


def test_binary_cross_entropy_with_logits(cases):
    def reference(logits, targets, reduction):
        return F.binary_cross_entropy_with_logits(logits, targets, reduction=REDUCTIONS[reduction])

    for case in cases(12):
        shape, dtype, limit = random_shape(case, empty=False), case.floating_type(), case.random.choice([3, 300])
        logits, targets = view_input(case, shape, dtype, -limit, limit), view_input(case, shape, "fp32", 0, 1)
        y = case.apply(
            "binary_cross_entropy_with_logits", reference, logits, targets, reduction=case.random.randrange(3)
        )
        case.check(y, "fp32", 2, 4)


def test_targets_do_not_broadcast(cases):
    check_refusal(cases, "binary_cross_entropy_with_logits", [([4, 1],), ([4],)], {"reduction": 1}, ["[4, 1]", "[4]"])
