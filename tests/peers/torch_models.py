"""ringfuse's models in PyTorch, with the same names for their weights."""

from collections import OrderedDict

import torch
from torch import nn
from torch.nn import functional


def mlp():
    hidden = {"fc1": nn.Linear(784, 1024), "act1": nn.ReLU(True), "fc2": nn.Linear(1024, 1024), "act2": nn.ReLU(True)}
    return nn.Sequential(OrderedDict(flatten=nn.Flatten(), **hidden, fc3=nn.Linear(1024, 10)))


def cnn():
    layers = OrderedDict()
    for number, (inputs, outputs) in enumerate([(1, 32), (32, 64)], 1):
        layers[f"conv{number}"] = nn.Conv2d(inputs, outputs, 3, padding=1)
        layers[f"act{number}"], layers[f"pool{number}"] = nn.ReLU(True), nn.MaxPool2d(2)
    layers.update(flatten=nn.Flatten(), fc1=nn.Linear(3136, 128), act3=nn.ReLU(True), fc2=nn.Linear(128, 10))
    return nn.Sequential(layers)


def conv_and_norm(inputs, outputs, size, stride=1):
    return nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs)


class ResidualBlock(nn.Module):
    def __init__(self, inputs, width, stride, bottleneck):
        super().__init__()
        self.outputs = 4 * width if bottleneck else width
        plain = [(inputs, width, 3, stride), (width, width, 3)]
        shapes = [(inputs, width, 1), (width, width, 3, stride), (width, 4 * width, 1)] if bottleneck else plain
        self.path = [conv_and_norm(*shape) for shape in shapes]
        for number, (conv, norm) in enumerate(self.path, 1):
            self.add_module(f"conv{number}", conv)
            self.add_module(f"bn{number}", norm)
        reshapes = stride > 1 or inputs != self.outputs
        self.downsample = nn.Sequential(*conv_and_norm(inputs, self.outputs, 1, stride) if reshapes else [])

    def forward(self, x):
        y = x
        for conv, norm in self.path[:-1]:
            y = norm(conv(y)).relu_()
        conv, norm = self.path[-1]
        return norm(conv(y)).add_(self.downsample(x)).relu_()


def resnet(blocks, width, channels, classes, bottleneck=False):
    for_imagenet = len(blocks) == 4
    conv, norm = conv_and_norm(channels, width, *(7, 2) if for_imagenet else (3, 1))
    layers = OrderedDict(conv1=conv, bn1=norm, act=nn.ReLU(True))
    if for_imagenet:
        layers["pool"] = nn.MaxPool2d(3, 2, 1)
    channels = width
    for stage, count in enumerate(blocks):
        layers[f"layer{stage + 1}"] = made = nn.Sequential()
        for block in range(count):
            made.append(ResidualBlock(channels, width << stage, 2 if stage and not block else 1, bottleneck))
            channels = made[-1].outputs
    layers.update(mean=nn.AdaptiveAvgPool2d(1), flatten=nn.Flatten(), fc=nn.Linear(channels, classes))
    return nn.Sequential(layers)


class TransposedLinear(nn.Module):
    """A linear layer whose weight is [inputs, outputs], like GPT-2's Conv1D."""

    def __init__(self, inputs, outputs):
        super().__init__()
        self.weight = nn.Parameter(torch.empty(inputs, outputs).normal_(std=0.02))
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, x):
        return functional.linear(x, self.weight.T, self.bias)


class TransformerBlock(nn.Module):
    def __init__(self, width, heads):
        super().__init__()
        self.heads = heads
        self.ln_1 = nn.LayerNorm(width)
        self.attn = nn.ModuleDict(
            {"c_attn": TransposedLinear(width, 3 * width), "c_proj": TransposedLinear(width, width)}
        )
        self.ln_2 = nn.LayerNorm(width)
        self.mlp = nn.ModuleDict(
            {"c_fc": TransposedLinear(width, 4 * width), "c_proj": TransposedLinear(4 * width, width)}
        )

    def forward(self, x):
        batch, length, width = x.shape
        parts = self.attn.c_attn(self.ln_1(x)).split(width, 2)
        heads = [part.view(batch, length, self.heads, -1).transpose(1, 2) for part in parts]
        mixed = functional.scaled_dot_product_attention(*heads, is_causal=True)
        x = x + self.attn.c_proj(mixed.transpose(1, 2).reshape(x.shape))
        return x + self.mlp.c_proj(functional.gelu(self.mlp.c_fc(self.ln_2(x)), approximate="tanh"))


class Gpt(nn.Module):
    def __init__(self, depth, width, heads, context, vocabulary):
        super().__init__()
        self.wte = nn.Embedding.from_pretrained(0.02 * torch.randn(vocabulary, width), freeze=False)
        self.wpe = nn.Embedding.from_pretrained(0.02 * torch.randn(context, width), freeze=False)
        self.h = nn.Sequential(*[TransformerBlock(width, heads) for _ in range(depth)])
        self.ln_f = nn.LayerNorm(width)

    def forward(self, tokens):
        stream = self.h(self.wte(tokens) + self.wpe.weight[: tokens.shape[1]])
        return self.ln_f(stream) @ self.wte.weight.T


class Recurrent(nn.Module):
    def __init__(self, depth, width):
        super().__init__()
        self.embed = nn.Embedding(256, width // 2)
        self.lstm = nn.LSTM(width // 2, width, depth, batch_first=True)
        self.head = nn.Linear(width, 256)

    def forward(self, tokens):
        states, _ = self.lstm(self.embed(tokens))
        return self.head(states)


# For each model at its default size: its constructor, the shape of a sample, and the number of classes.
MODELS = {
    "mlp": (mlp, (1, 28, 28), 10),
    "cnn": (cnn, (1, 28, 28), 10),
    "resnet20": (lambda: resnet([3, 3, 3], 16, 1, 10), (1, 28, 28), 10),
    "resnet18": (lambda: resnet([2, 2, 2, 2], 64, 3, 1000), (3, 224, 224), 1000),
    "resnet50": (lambda: resnet([3, 4, 6, 3], 64, 3, 1000, bottleneck=True), (3, 224, 224), 1000),
    "gpt-tiny": (lambda: Gpt(4, 128, 4, 128, 256), (128,), 256),
    "gpt2": (lambda: Gpt(12, 768, 12, 1024, 50257), (1024,), 50257),
    "lstm": (lambda: Recurrent(2, 256), (64,), 256),
}


def build(name):
    return MODELS[name][0]()


def reads_tokens(name):
    return len(MODELS[name][1]) == 1


def random_batch(name, size, device="cpu"):
    _, shape, classes = MODELS[name]
    if reads_tokens(name):
        return tuple(torch.randint(classes, (2, size, *shape), device=device))
    return torch.randn(size, *shape, device=device), torch.randint(classes, (size,), device=device)


def optimizer_for(name, model, **options):
    """Returns the kind of optimizer that ringfuse uses for this model."""
    if reads_tokens(name):
        return torch.optim.AdamW(model.parameters(), 1e-3, **options)
    return torch.optim.SGD(model.parameters(), 0.01, momentum=0.9, **options)


def loss_of(model, inputs, labels, **options):
    return functional.cross_entropy(model(inputs).flatten(0, -2), labels.flatten(), **options)
