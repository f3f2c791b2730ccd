"""Ties XNNPACK's kernels, which it names and numbers in its own way, to the model's operators."""

import itertools
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

_RESHAPES = "Static Reshape", "Copy", "Static Expand Dims", "Reshape"
_PRODUCTS = "Fully Connected", "Dynamic Fully Connected", "Batch Matrix Multiply"
_SAME_NAME = (
    *("ADD", "SUB", "ABS", "NEG", "EXP", "SIN", "COS", "CEIL", "FLOOR"),
    *("MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE"),
    *("ELU", "TANH", "PRELU", "SOFTMAX", "HARD_SWISH", "LEAKY_RELU"),
    *("TRANSPOSE", "RESIZE_BILINEAR", "DEPTH_TO_SPACE", "SPACE_TO_DEPTH"),
)
_KERNELS: dict[str, tuple[str, ...]] = {
    "CONV_2D": ("Convolution", "Fully Connected"),
    "DEPTHWISE_CONV_2D": ("Convolution",),
    **dict.fromkeys(("TRANSPOSE_CONV", "Convolution2DTransposeBias"), ("Deconvolution",)),
    "FULLY_CONNECTED": ("Fully Connected",),
    "BATCH_MATMUL": _PRODUCTS,
    **dict.fromkeys(("RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1"), ("Clamp",)),
    **dict.fromkeys(("RESHAPE", "SQUEEZE", "EXPAND_DIMS"), _RESHAPES),
    **dict.fromkeys(("QUANTIZE", "DEQUANTIZE", "CAST"), ("Convert",)),
    **dict.fromkeys(("PAD", "PADV2"), ("Constant Pad",)),
    **dict.fromkeys(("SLICE", "STRIDED_SLICE"), ("Slice",)),
    "AVERAGE_POOL_2D": ("Average Pooling", "Global Average Pooling", "Mean", "Clamp"),
    "MAX_POOL_2D": ("Max Pooling",),
    "MEAN": ("Mean", "Global Average Pooling", "Reduce"),
    "SUM": ("Sum", "Reduce"),
    "REDUCE_MAX": ("Max (", "Reduce"),
    "REDUCE_MIN": ("Min (", "Reduce"),
    "CONCATENATION": ("Copy", "Concatenate"),
    "SPLIT": ("Copy", "Even Split"),
    "MUL": ("Multiply", "Square ("),
    "SQUARE": ("Square (",),
    "SQRT": ("Square Root",),
    "RSQRT": ("Reciprocal Square Root",),
    "LOGISTIC": ("Sigmoid",),
    "GELU": ("GELU", "Approx"),
    "LOG": ("Log (",),
    "DIV": ("Divide", "Multiply"),
    **{kind: (kind,) for kind in _SAME_NAME},
}
"""How the name of each operator's main kernel begins. One that is not here may run as any kernels."""
_NAMELESS = "Invalid Unary Op"
"""A table look-up, as which XNNPACK runs these when they are quantised."""
for _kind in (
    "LOGISTIC",
    "TANH",
    "ELU",
    "GELU",
    "LEAKY_RELU",
    "HARD_SWISH",
    "RSQRT",
    "SQRT",
    "EXP",
    "ABS",
    "RELU",
    "RELU6",
):
    _KERNELS[_kind] += (_NAMELESS,)
_PREPARING = "Convert", "Pack"
"""Kernels that quantise or pack the input of the product that follows them."""
_PREPARED = *_PRODUCTS, "Convolution", "Deconvolution"
_MOST_PAIRS = 50_000_000


def _begins(kernel: str, beginnings: Sequence[str]) -> bool:
    def plain(name: str) -> str:
        return name.lower().replace(" ", "").replace("_", "")

    return plain(kernel).startswith(tuple(map(plain, beginnings)))


def _longest(fits: NDArray[np.bool_]) -> NDArray[np.int32]:
    """At [i, j], the most pairs that keep their order among the first i operators and j kernels."""
    table = np.zeros((fits.shape[0] + 1, fits.shape[1] + 1), np.int32)
    for row, fit in enumerate(fits):
        np.maximum.accumulate(np.maximum(table[row, 1:], table[row, :-1] + fit), out=table[row + 1, 1:])
    return table


def _certain(fits: NDArray[np.bool_]) -> list[int | None]:
    """For each kernel, the operator that every longest alignment gives it."""
    before, after = _longest(fits), _longest(fits[::-1, ::-1])[::-1, ::-1]
    best, owners = before[-1, -1], []
    for kernel in range(fits.shape[1]):
        takers = np.flatnonzero(fits[:, kernel] & (before[:-1, kernel] + 1 + after[1:, kernel + 1] == best))
        dispensable = (before[:, kernel] + after[:, kernel + 1] == best).any()
        owners.append(int(takers[0]) if len(takers) == 1 and not dispensable else None)
    return owners


def attribute(operators: Sequence[str], kernels: Sequence[str]) -> list[int | None]:
    """For each kernel of one partition, its operator's position, or None where that is in doubt."""
    if not operators or len(operators) * len(kernels) > _MOST_PAIRS:
        return [None] * len(kernels)
    rows = {kind: [_begins(kernel, _KERNELS.get(kind, ())) for kernel in kernels] for kind in set(operators)}
    fits = np.array([rows[kind] for kind in operators], bool)
    owners = _certain(fits)
    sure = [(at, owner) for at, owner in enumerate(owners) if owner is not None]
    anchors = [(-1, -1), *sure, (len(kernels), len(operators))]
    for (start, left), (stop, right) in itertools.pairwise(anchors):
        between = range(left + 1, right)
        unknown = [at for at in between if operators[at] not in _KERNELS]
        is_before_a_product = stop < len(kernels) and _begins(kernels[stop], _PREPARED)
        for kernel in range(start + 1, stop):
            rivals = [at for at in between if fits[at, kernel]] + unknown
            if _begins(kernels[kernel], ["Dynamic Fully Connected"]):
                rivals += [at for at in between if operators[at] == "FULLY_CONNECTED"]
            if not rivals and is_before_a_product and _begins(kernels[kernel], _PREPARING):
                rivals = [right]
            if not rivals and start == kernel - 1 >= 0 and _begins(kernels[kernel], ["Clamp"]):
                rivals = [left]  # Its fused activation.
            owners[kernel] = rivals[0] if len(rivals) == 1 else None
    return owners
