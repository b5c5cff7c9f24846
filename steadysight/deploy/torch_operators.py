"""The ONNX operators that exported files hold, in torch, as far as those files use them."""

import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import torch
from onnx import TensorProto
from torch import Tensor
from torch.nn import functional

_TYPES = {
    TensorProto.FLOAT: torch.float32,
    TensorProto.FLOAT16: torch.float16,
    TensorProto.INT32: torch.int32,
    TensorProto.INT64: torch.int64,
    TensorProto.BOOL: torch.bool,
}
# From this position on, an operator's arguments are settings, and are read on the host as lists.
SETTINGS_FROM = {"ConstantOfShape": 0, "Range": 0} | dict.fromkeys(
    "Clip Expand Pad ReduceMax ReduceMean ReduceMin ReduceSum Reshape Resize Select Slice Split "  # noqa: SIM905
    "Squeeze Tile TopK Unsqueeze".split(),
    1,
)


def _reduction(work: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def reduced(x: Tensor, axes: list[int] | None = None, keepdims: int = 1, **_: Any) -> Tensor:
        return work(x, axes or list(range(x.ndim)), bool(keepdims))

    return reduced


def _divide(a: Tensor, b: Tensor) -> Tensor:
    return torch.div(a, b, rounding_mode=None if a.is_floating_point() else "trunc")


def _gather(x: Tensor, index: Tensor, axis: int = 0) -> Tensor:
    axis %= x.ndim
    chosen = x.index_select(axis, index.flatten() % x.shape[axis])
    return chosen.reshape((*x.shape[:axis], *index.shape, *x.shape[axis + 1 :]))


def _slice(
    x: Tensor, starts: list[int], ends: list[int], axes: Any = None, steps: Any = None
) -> Tensor:
    cuts = [slice(None)] * x.ndim
    for index, axis in enumerate(axes or range(len(starts))):
        cuts[axis] = slice(starts[index], ends[index], steps[index] if steps else 1)
    return x[tuple(cuts)]


def _unsqueeze(x: Tensor, axes: list[int]) -> Tensor:
    return reduce(torch.unsqueeze, sorted(axis % (x.ndim + len(axes)) for axis in axes), x)


def _pad(x: Tensor, pads: list[int], value: float | None = None, **_: Any) -> Tensor:
    pairs = [pads[axis + end] for axis in reversed(range(x.ndim)) for end in (0, x.ndim)]
    return functional.pad(x, pairs, value=value)


def _conv(work: Callable[..., Tensor], x: Tensor, *weights: Tensor, **given: Any) -> Tensor:
    return work(
        x,
        *weights,
        stride=given["strides"],
        padding=given["pads"][:2],
        groups=given.get("group", 1),
    )


def _pool(work: Callable[..., Tensor], x: Tensor, **given: Any) -> Tensor:
    return work(x, given["kernel_shape"], given["strides"], given["pads"][:2])


def _resize(x: Tensor, _: None, scales: Any, sizes: Any = None, **given: Any) -> Tensor:
    mode = "nearest" if given["mode"] == b"nearest" else "bilinear"
    size = sizes or [int(length * scale) for length, scale in zip(x.shape, scales, strict=True)]
    resized: Tensor = functional.interpolate(x, size[2:], mode=mode)
    return resized


def _gemm(x: Tensor, weight: Tensor, bias: Tensor | None = None, **given: Any) -> Tensor:
    return functional.linear(x, weight if given.get("transB") else weight.T, bias)


def _along(scale: Tensor, x: Tensor, axis: int) -> Tensor:
    return scale.reshape([-1 if each == axis else 1 for each in range(x.ndim)])


_PLAIN = (
    "Abs Add Atan Cos Exp Floor Log Mul Neg Pow Reciprocal Relu Round Sigmoid Sign Sin Sqrt Sub"
)
OPERATORS: dict[str, Callable[..., Any]] = {
    **{name: getattr(torch, name.lower()) for name in (*_PLAIN.split(), "Tanh", "Where", "MatMul")},
    "And": operator.and_,
    "Or": operator.or_,
    "Not": operator.invert,
    "Equal": operator.eq,
    "Greater": operator.gt,
    "GreaterOrEqual": operator.ge,
    "Less": operator.lt,
    "LessOrEqual": operator.le,
    "Max": torch.maximum,
    "Min": torch.minimum,
    "Div": _divide,
    "Mod": lambda a, b, fmod=0: torch.fmod(a, b) if fmod else a % b,
    "Clip": lambda x, low=None, high=None: x.clamp(low, high),
    "Cast": lambda x, to, **_: x.to(_TYPES[to]),
    "Identity": lambda x: x,
    "Shape": lambda x, start=0: torch.tensor(x.shape[start:]),
    "Range": torch.arange,
    "ConstantOfShape": lambda shape, value: value.reshape(()).expand(shape),
    "Reshape": lambda x, shape, **_: x.reshape([n or x.shape[i] for i, n in enumerate(shape)]),
    "Flatten": lambda x, axis=1: x.reshape(x.shape[:axis].numel(), -1),
    "Squeeze": lambda x, axes: x.squeeze(axes),
    "Unsqueeze": _unsqueeze,
    "Transpose": lambda x, perm: x.permute(perm),
    "Expand": lambda x, shape: x.expand(torch.broadcast_shapes(x.shape, shape)),  # type: ignore[no-untyped-call]
    "Tile": lambda x, repeats: x.repeat(repeats),
    "Concat": lambda *parts, axis: torch.cat(parts, axis),
    "Split": lambda x, sizes, axis=0: x.split(sizes, axis),
    "Slice": _slice,
    "Pad": _pad,
    "Gather": _gather,
    "Select": lambda x, index, axis=0: x.select(axis, index),  # a Gather of one known index
    "GatherElements": lambda x, index, axis=0: x.gather(axis, index),
    "ScatterElements": lambda x, index, new, axis=0, **_: x.scatter(axis, index, new),
    "ScatterND": lambda x, index, new, **_: x.scatter(0, index.flatten(), new),  # x is flat
    "TopK": lambda x, k, axis=-1, largest=1, **_: tuple(x.topk(k[0], axis, bool(largest))),
    "ArgMax": lambda x, axis=0, keepdims=1, **_: x.argmax(axis, bool(keepdims)),
    "ReduceMax": _reduction(torch.amax),
    "ReduceMin": _reduction(torch.amin),
    "ReduceMean": _reduction(torch.mean),
    "ReduceSum": _reduction(torch.sum),
    "Softmax": lambda x, axis=-1: x.softmax(axis),
    "LogSoftmax": lambda x, axis=-1: x.log_softmax(axis),
    "LayerNormalization": lambda x, gain, bias, epsilon, **_: functional.layer_norm(
        x, gain.shape, gain, bias, epsilon
    ),
    "Gemm": _gemm,
    "Conv": partial(_conv, functional.conv2d),
    "ConvTranspose": partial(_conv, functional.conv_transpose2d),
    "MaxPool": partial(_pool, functional.max_pool2d),
    "AveragePool": partial(_pool, functional.avg_pool2d),
    "DepthToSpace": lambda x, blocksize, **_: functional.pixel_shuffle(x, blocksize),
    "Resize": _resize,
    # Exported files quantise symmetrically, so every zero point is 0.
    "QuantizeLinear": lambda x, scale, *_, **__: (x / scale).round().clamp(-128, 127),
    "DequantizeLinear": lambda x, scale, *_, axis=1: x * _along(scale, x, axis),
}
