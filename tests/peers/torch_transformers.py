"""ringfuse's Llama and ViT in PyTorch, with the same names for their weights and the same default sizes."""

import torch
from torch import nn
from torch.nn import functional


def linear(inputs, outputs, bias=True):
    layer = nn.Linear(inputs, outputs, bias)
    nn.init.normal_(layer.weight, std=0.02)
    if bias:
        nn.init.zeros_(layer.bias)
    return layer


def group(**layers):
    return nn.ModuleDict(layers)


def split_heads(x, size):
    return x.unflatten(-1, (-1, size)).transpose(1, 2)


def rotate(x, cos, sin):
    first, second = x.chunk(2, -1)
    return torch.cat([first * cos - second * sin, second * cos + first * sin], -1).type_as(x)


class LlamaLayer(nn.Module):
    def __init__(self, width, heads, kv_heads, mlp_width):
        super().__init__()
        self.head_size = width // heads
        keys = kv_heads * self.head_size
        self.input_layernorm = nn.RMSNorm(width, 1e-5)
        outputs = {"q_proj": width, "k_proj": keys, "v_proj": keys, "o_proj": width}
        self.self_attn = group(**{name: linear(width, size, False) for name, size in outputs.items()})
        self.post_attention_layernorm = nn.RMSNorm(width, 1e-5)
        self.mlp = group(
            gate_proj=linear(width, mlp_width, False),
            up_proj=linear(width, mlp_width, False),
            down_proj=linear(mlp_width, width, False),
        )

    def forward(self, x, cos, sin):
        y, attn, mlp = self.input_layernorm(x), self.self_attn, self.mlp
        q, k, v = (split_heads(layer(y), self.head_size) for layer in (attn.q_proj, attn.k_proj, attn.v_proj))
        q, k = rotate(q, cos, sin), rotate(k, cos, sin)
        mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
        x = x + attn.o_proj(mixed.transpose(1, 2).flatten(2))
        y = self.post_attention_layernorm(x)
        return x + mlp.down_proj(functional.silu(mlp.gate_proj(y)) * mlp.up_proj(y))


class Llama(nn.Module):
    def __init__(self, depth=4, width=128, heads=4, kv_heads=2, mlp_width=352, context=128, vocabulary=256):
        super().__init__()
        self.model = group(
            embed_tokens=nn.Embedding.from_pretrained(0.02 * torch.randn(vocabulary, width), freeze=False),
            layers=nn.ModuleList(LlamaLayer(width, heads, kv_heads, mlp_width) for _ in range(depth)),
            norm=nn.RMSNorm(width, 1e-5),
        )
        size = width // heads
        angles = torch.arange(context)[:, None] * 10000 ** (-torch.arange(0, size, 2) / size)
        self.register_buffer("cos", angles.cos(), persistent=False)
        self.register_buffer("sin", angles.sin(), persistent=False)

    def forward(self, tokens):
        x, length = self.model.embed_tokens(tokens), tokens.shape[1]
        for layer in self.model.layers:
            x = layer(x, self.cos[:length], self.sin[:length])
        return functional.linear(self.model.norm(x), self.model.embed_tokens.weight)


class VitLayer(nn.Module):
    def __init__(self, width, heads, mlp_width):
        super().__init__()
        self.head_size = width // heads
        self.layernorm_before = nn.LayerNorm(width, 1e-12)
        projections = group(**{name: linear(width, width) for name in ("query", "key", "value")})
        self.attention = group(attention=projections, output=group(dense=linear(width, width)))
        self.layernorm_after = nn.LayerNorm(width, 1e-12)
        self.intermediate = group(dense=linear(width, mlp_width))
        self.output = group(dense=linear(mlp_width, width))

    def forward(self, x, is_last):
        y = self.layernorm_before(x)
        heads = [split_heads(layer(y), self.head_size) for layer in self.attention.attention.values()]
        mixed = functional.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2)
        if is_last:  # As ringfuse does, it goes on with the class token alone.
            x, mixed = x[:, 0], mixed[:, 0]
        x = x + self.attention.output.dense(mixed)
        return x + self.output.dense(functional.gelu(self.intermediate.dense(self.layernorm_after(x))))


class VitEmbeddings(nn.Module):
    def __init__(self, width, patch_size, side, channels):
        super().__init__()
        self.cls_token = nn.Parameter(0.02 * torch.randn(1, 1, width))
        self.position_embeddings = nn.Parameter(0.02 * torch.randn(1, 1 + (side // patch_size) ** 2, width))
        self.patch_embeddings = group(projection=nn.Conv2d(channels, width, patch_size, patch_size))

    def forward(self, images):
        patches = self.patch_embeddings.projection(images).flatten(2).transpose(1, 2)
        return torch.cat([self.cls_token.expand(len(images), -1, -1), patches], 1) + self.position_embeddings


class Vit(nn.Module):
    def __init__(self, depth=4, width=96, heads=3, mlp_width=384, patch_size=4, side=28, channels=1, classes=10):
        super().__init__()
        self.vit = group(
            embeddings=VitEmbeddings(width, patch_size, side, channels),
            encoder=group(layer=nn.ModuleList(VitLayer(width, heads, mlp_width) for _ in range(depth))),
            layernorm=nn.LayerNorm(width, 1e-12),
        )
        self.classifier = linear(width, classes)

    def forward(self, images):
        x, layers = self.vit.embeddings(images), self.vit.encoder.layer
        for number, layer in enumerate(layers, 1):
            x = layer(x, number == len(layers))
        return self.classifier(self.vit.layernorm(x))


# As in torch_models.MODELS. ringfuse trains both with AdamW, and clips their gradients.
MODELS = {"llama": (Llama, (128,), 256), "vit": (Vit, (1, 28, 28), 10)}
