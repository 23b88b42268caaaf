"""Making a frozen network fast, whichever library it came from."""

import platform
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

_SCORES_AT_ONCE = 2**20  # about what a core's own cache holds


def for_inference(module: nn.Module, device: torch.device, dtype: torch.dtype) -> Callable[..., Tensor]:
    module.eval().requires_grad_(False).to(device, dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
    if (
        device.type != "cpu"
        or platform.machine().lower() not in ("x86_64", "amd64")
        or not torch.backends.mkldnn.is_available()
    ):
        return module

    def run(*inputs: Tensor) -> Tensor:
        with _OneDNN():
            return module(*inputs)

    return run


class _OneDNN(TorchFunctionMode):
    """Sends to oneDNN the two things that torch would give to MKL, which can be under half as fast.

    They are the products inside bf16 attention, and float32 linear layers.
    """

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is functional.scaled_dot_product_attention and args and args[0].dtype == torch.bfloat16:
            func = _attention
        elif func is functional.linear and args and args[0].dtype == torch.float32:
            func = _linear
        return func(*args, **(kwargs or {}))


def _linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """As a 1×1 convolution over a channels-last view, which is oneDNN's matrix product with no copy."""
    image = inputs.reshape(1, -1, 1, inputs.shape[-1]).permute(0, 3, 1, 2)
    kernel = weight[:, None, None].permute(0, 3, 1, 2)
    output = torch.mkldnn_convolution(image, kernel, bias, (0, 0), (1, 1), (1, 1), 1)
    return output.permute(0, 2, 3, 1).reshape(*inputs.shape[:-1], len(weight))


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    **options: Any,
) -> Tensor:
    if dropout_p or is_causal or any(options.values()) or query.ndim != 4:
        return functional.scaled_dot_product_attention(
            query, key, value, attn_mask, dropout_p, is_causal, scale=scale, **options
        )
    count, heads, length, width = query.shape
    query, key = query * (width**-0.5 if scale is None else scale), key.transpose(2, 3)
    if attn_mask is not None:
        if attn_mask.dtype == torch.bool:
            attn_mask = query.new_zeros(attn_mask.shape).masked_fill_(~attn_mask, torch.finfo(query.dtype).min)
        attn_mask = attn_mask.expand(count, heads, length, -1)
    output = value.new_empty(count, length, heads, value.shape[3]).transpose(1, 2)
    head_step = max(1, _SCORES_AT_ONCE // (length * key.shape[3]))
    row_step = max(1, head_step // heads)
    for row in range(0, count, row_step):
        for head in range(0, heads, head_step):
            part = slice(row, row + row_step), slice(head, head + head_step)
            scores = query[part] @ key[part]
            if attn_mask is not None:
                scores += attn_mask[part]
            output[part] = scores.softmax(-1) @ value[part]
    return output
