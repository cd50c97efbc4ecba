"""The timed models, written by hand in eager PyTorch, with its own layers and optimizers.

A model takes an iterator of its initial weights, which are laid out as TensorFlow's are.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn, optim
from torch.nn import functional

from benchmarks.gpu import timing
from benchmarks.gpu.report import Figures
from benchmarks.gpu.workers import serve
from benchmarks.speed.models.builder import Array

Weights = Iterator[Array]

DEVICE = "cpu" if timing.IS_SIMULATED else "cuda"
torch.backends.cuda.matmul.allow_tf32 = False
torch.backends.cudnn.allow_tf32 = False
torch.backends.cudnn.benchmark = True  # XLA also tries cuDNN's algorithms


def loaded(layer: nn.Module, *arrays: Array) -> nn.Module:
    for parameter, array in zip(layer.parameters(), arrays, strict=True):
        parameter.detach().copy_(torch.from_numpy(array))
    return layer


def dense(weights: Weights) -> nn.Module:
    kernel = next(weights)
    return loaded(nn.Linear(*kernel.shape), kernel.T, next(weights))


def convolution(weights: Weights, stride: int = 1, bias: bool = True) -> nn.Module:
    kernel = next(weights).transpose(3, 2, 0, 1)
    outputs, inputs, size, _ = kernel.shape
    before, extra = divmod(max(size - stride, 0), 2)  # SAME padding puts an odd row last
    layer = nn.Conv2d(inputs, outputs, size, stride, before, bias=bias)
    loaded(layer, kernel, *itertools.islice(weights, bias))
    return nn.Sequential(nn.ZeroPad2d((0, 1, 0, 1)), layer) if extra else layer


def normalized_convolution(weights: Weights, stride: int = 1) -> nn.Module:
    layer, scale = convolution(weights, stride, bias=False), next(weights)
    norm = nn.BatchNorm2d(len(scale), eps=1e-3, momentum=0.01)
    return nn.Sequential(layer, loaded(norm, scale, next(weights)))


def layer_norm(weights: Weights) -> nn.Module:
    return loaded(nn.LayerNorm(768, eps=1e-6), next(weights), next(weights))


class Permute(nn.Module):
    def __init__(self, *axes: int) -> None:
        super().__init__()
        self.axes = axes

    def forward(self, x: Tensor) -> Tensor:
        return x.permute(self.axes).contiguous()


def mlp(weights: Weights) -> nn.Module:
    return nn.Sequential(dense(weights), nn.ReLU(), dense(weights), nn.ReLU(), dense(weights))


def cnn(weights: Weights) -> nn.Module:
    layers = [Permute(0, 3, 1, 2)]
    for _ in range(2):
        layers += [convolution(weights), nn.ReLU(), nn.MaxPool2d(2)]
    layers += [Permute(0, 2, 3, 1), nn.Flatten()]
    return nn.Sequential(*layers, dense(weights), nn.ReLU(), dense(weights))


class Lstm(nn.Module):
    """On a GPU this is cuDNN's, which runs all the steps in one call."""

    def __init__(self, weights: Weights) -> None:
        super().__init__()

        def reordered(gates: Array) -> Array:
            i, j, f, o = np.split(gates, 4)
            return np.concatenate([i, f, j, o])

        kernel, bias = reordered(next(weights).T), reordered(next(weights))
        forget_bias = np.array([0, 1, 0, 0], np.float32).repeat(128)
        self.lstm = nn.LSTM(64, 128, batch_first=True)
        loaded(self.lstm, kernel[:, :64], kernel[:, 64:], bias, forget_bias)
        self.lstm.bias_hh_l0.requires_grad = False
        self.head = dense(weights)

    def forward(self, xs: Tensor) -> Tensor:
        _, (h, _) = self.lstm(xs)
        return self.head(h[0])


class EncoderBlock(nn.Module):
    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.projections = nn.ModuleList(dense(weights) for _ in range(3))
        self.output, self.after_attention = dense(weights), layer_norm(weights)
        self.feed_forward = nn.Sequential(dense(weights), nn.GELU("tanh"), dense(weights))
        self.after_feed_forward = layer_norm(weights)

    def forward(self, x: Tensor, allowed: Tensor) -> Tensor:
        heads = [each(x).unflatten(2, (12, -1)).transpose(1, 2) for each in self.projections]
        mixed = functional.scaled_dot_product_attention(*heads, allowed)
        x = self.after_attention(x + self.output(mixed.transpose(1, 2).flatten(2)))
        return self.after_feed_forward(x + self.feed_forward(x))


class BertBlocks(nn.Module):
    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(EncoderBlock(weights) for _ in range(2))
        self.head = nn.Sequential(dense(weights), nn.Tanh(), dense(weights))

    def forward(self, x: Tensor, lengths: Tensor) -> Tensor:
        allowed = torch.arange(x.shape[1], device=x.device) < lengths[:, None, None, None]
        for block in self.blocks:
            x = block(x, allowed)
        return self.head(x[:, 0])


class Bottleneck(nn.Module):
    def __init__(self, weights: Weights, stride: int, is_first: bool) -> None:
        super().__init__()
        self.shortcut = normalized_convolution(weights, stride) if is_first else nn.Identity()
        self.body = nn.Sequential(
            normalized_convolution(weights),
            nn.ReLU(inplace=True),
            normalized_convolution(weights, stride),
            nn.ReLU(inplace=True),
            normalized_convolution(weights),
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.body(x).add_(self.shortcut(x)).relu_()


def resnet50(weights: Weights, stages: list[tuple[int, int]]) -> nn.Module:
    layers = [Permute(0, 3, 1, 2), normalized_convolution(weights, 2), nn.ReLU(inplace=True)]
    layers.append(nn.MaxPool2d(3, 2, ceil_mode=True))
    for stage, (_, blocks) in enumerate(stages):
        for block in range(blocks):
            layers.append(Bottleneck(weights, 2 if stage and not block else 1, not block))
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), dense(weights))


def momentum(parameters: list[nn.Parameter], rate: float) -> optim.Optimizer:
    return optim.SGD(parameters, rate, momentum=0.9, fused=True)


def rms_prop(parameters: list[nn.Parameter], rate: float) -> optim.Optimizer:
    optimizer = optim.RMSprop(parameters, rate, alpha=0.9)
    for each in parameters:  # TensorFlow's average starts at 1
        optimizer.state[each] = {"step": torch.zeros(()), "square_avg": torch.ones_like(each)}
    return optimizer


def adam(parameters: list[nn.Parameter], rate: float, epsilon: float = 1e-08) -> optim.Optimizer:
    optimizer, counts = optim.Adam(parameters, rate, fused=True), itertools.count(1)

    # TensorFlow adds it before the correction of bias, and PyTorch after.
    def match_epsilon(*_: object) -> None:
        optimizer.param_groups[0]["eps"] = epsilon / math.sqrt(1 - 0.999 ** next(counts))

    optimizer.register_step_pre_hook(match_epsilon)
    return optimizer


def require_device() -> None:
    assert timing.IS_SIMULATED or torch.cuda.is_available(), f"{torch.__version__} sees no GPU"


def measure(name: str, small: bool, start_file: str) -> Figures:
    models: dict[str, tuple[Callable[[Weights], nn.Module], Callable[..., optim.Optimizer]]] = {
        "mlp": (mlp, partial(adam, rate=1e-3)),
        "cnn": (cnn, partial(momentum, rate=1e-3)),
        "lstm": (Lstm, partial(rms_prop, rate=1e-2)),
        "bert_blocks": (BertBlocks, partial(adam, rate=2e-5, epsilon=1e-6)),
        "resnet50": (
            partial(resnet50, stages=timing.resnet_stages(small)),
            partial(momentum, rate=1e-4),
        ),
    }
    build, make_optimizer = models[name]
    weights, batches = timing.load_start(start_file)
    model = build(iter(weights)).to(DEVICE)
    optimizer = make_optimizer([p for p in model.parameters() if p.requires_grad])

    def step(batch: tuple[Array, ...]) -> float:
        *inputs, labels = (torch.from_numpy(array).to(DEVICE) for array in batch)
        optimizer.zero_grad()
        loss = functional.cross_entropy(model(*inputs), labels)
        loss.backward()
        optimizer.step()
        return float(loss.item())

    return timing.time_steps(step, batches, small) | {"version": str(torch.__version__)}


if __name__ == "__main__":
    serve(require_device, measure)
