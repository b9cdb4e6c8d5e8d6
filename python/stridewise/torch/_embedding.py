"""The operator embedding_lookup, and the module that holds its tables."""

import functools
import json
from collections.abc import Sequence
from typing import Any

import torch
from torch.utils.dlpack import from_dlpack

import stridewise as sw

from .. import _core
from .._typing import Pooling
from ._tangents import refuse_tangents


class EmbeddingBags(torch.nn.Module):
    """Quantized tables as a module. It shares their memory, and keeps it in its buffers.

    The tables are constants. Only `per_sample_weights` get a gradient.
    """

    weights: torch.Tensor

    def __init__(
        self, tables: sw.EmbeddingTables, mode: Pooling = "sum", dtype: torch.dtype = torch.float32
    ) -> None:
        super().__init__()
        self.mode = mode
        self.dtype = dtype
        # An operator takes no object of ours, so all that is not a tensor travels as text.
        self.layout = json.dumps(
            {
                "shapes": tables.shapes,
                "bits": tables.formats,
                "names": tables.names,
                "feature_table_map": tables.feature_table_map,
                **_core._table_options(tables),
            }
        )
        self.register_buffer("weights", from_dlpack(tables.buffer))
        maps = _core._index_remapping(tables)
        self.map_names = [f"index_remapping_{table}" for table in range(len(maps))]
        for name, rows in zip(self.map_names, maps, strict=True):
            self.register_buffer(name, from_dlpack(rows))

    def forward(
        self,
        indices: torch.Tensor,
        offsets: torch.Tensor,
        per_sample_weights: torch.Tensor | None = None,
    ) -> torch.Tensor:
        """As EmbeddingTables.lookup. A bad index or offset is an error."""
        refuse_tangents("embedding_lookup", per_sample_weights)
        maps = [getattr(self, name) for name in self.map_names]
        result: torch.Tensor = _lookup(
            self.weights,
            maps,
            self.layout,
            indices,
            offsets,
            per_sample_weights,
            self.mode,
            self.dtype,
        )
        return result

    def get_extra_state(self) -> str:
        """The layout, without which the bytes in a state dict could be misread."""
        return self.layout

    def set_extra_state(self, state: str) -> None:
        """load_state_dict has checked it, before it wrote anything."""

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *rest: Any) -> None:
        saved = state_dict.get(f"{prefix}_extra_state", self.layout)
        if _keywords(saved) != _keywords(self.layout):
            raise ValueError(f"the tables were saved as {saved}, but these are {self.layout}")
        super()._load_from_state_dict(state_dict, prefix, *rest)


@functools.lru_cache(maxsize=256)
def _keywords(layout: str) -> dict[str, Any]:
    keywords: dict[str, Any] = json.loads(layout)
    return keywords


def _tables(
    weights: torch.Tensor, maps: Sequence[torch.Tensor], keywords: dict[str, Any]
) -> sw.EmbeddingTables:
    tables = sw.EmbeddingTables.wrap(weights, **keywords)
    return _core._wrap_index_remapping(tables, list(maps)) if maps else tables


def _dims(layout: str) -> list[int]:
    """The width of each feature."""
    keywords = _keywords(layout)
    return [keywords["shapes"][table][1] for table in keywords["feature_table_map"]]


@torch.library.custom_op("stridewise::embedding_lookup", mutates_args=())
def _lookup(
    weights: torch.Tensor,
    maps: Sequence[torch.Tensor],
    layout: str,
    indices: torch.Tensor,
    offsets: torch.Tensor,
    per_sample_weights: torch.Tensor | None,
    mode: str,
    dtype: torch.dtype,
) -> torch.Tensor:
    out = _empty_result(weights, maps, layout, indices, offsets, per_sample_weights, mode, dtype)
    factors = None if per_sample_weights is None else per_sample_weights.detach()
    pooling: Any = mode
    _tables(weights, maps, _keywords(layout)).lookup(indices, offsets, factors, pooling, out=out)
    return out


def _empty_result(*arguments: Any) -> torch.Tensor:
    weights, _, layout, indices, offsets, _, mode, dtype = arguments
    dims = _dims(layout)
    bags = torch.sym_max(offsets.numel() - 1, 0) // len(dims)
    shape = (indices.numel(), dims[0]) if mode == "none" else (bags, sum(dims))
    result: torch.Tensor = weights.new_empty(shape, dtype=dtype)
    return result


@torch.library.custom_op("stridewise::embedding_lookup_backward", mutates_args=())
def _lookup_backward(
    weights: torch.Tensor,
    maps: Sequence[torch.Tensor],
    layout: str,
    indices: torch.Tensor,
    offsets: torch.Tensor,
    gradient: torch.Tensor,
) -> torch.Tensor:
    """For each index, its row times the gradient of its bag."""
    keywords, dims = _keywords(layout), _dims(layout)
    starts = [*_tables(weights, (), keywords).offsets, weights.numel()]
    result = indices.new_zeros(indices.shape, dtype=torch.float32)
    batch = gradient.shape[0]
    for feature, pooled in enumerate(torch.split(gradient.float(), dims, dim=1) if batch else ()):
        table = keywords["feature_table_map"][feature]
        alone = {name: [keywords[name][table]] for name in ("shapes", "bits", "names")}
        own = _tables(
            weights[starts[table] : starts[table + 1]],
            maps[table : table + 1],
            keywords | alone | {"feature_table_map": None},
        )
        bounds = offsets[feature * batch : (feature + 1) * batch + 1]
        first, last = int(bounds[0]), int(bounds[-1])
        rows = pooled.new_empty(last - first, dims[feature])
        own.lookup(indices[first:last], bounds - first, mode="none", out=rows)
        result[first:last] = (rows * pooled.repeat_interleave(bounds.diff(), dim=0)).sum(1)
    return result


@_lookup_backward.register_fake
def _(
    weights: torch.Tensor, maps: Any, layout: str, indices: torch.Tensor, *rest: Any
) -> torch.Tensor:
    return indices.new_empty(indices.shape, dtype=torch.float32)


def _save(ctx: Any, inputs: Sequence[Any], output: torch.Tensor) -> None:
    weights, maps, ctx.layout, indices, offsets, factors, *_ = inputs
    ctx.dtype, ctx.unweighted = factors.dtype, factors.numel() == 0
    ctx.save_for_backward(weights, indices, offsets, *maps)


def _backward(ctx: Any, gradient: torch.Tensor) -> tuple[Any, ...]:
    weights, indices, offsets, *maps = ctx.saved_tensors
    own = None
    if not ctx.unweighted:
        own = _lookup_backward(weights, maps, ctx.layout, indices, offsets, gradient).to(ctx.dtype)
    return None, [None] * len(maps), None, None, None, own, None, None


_lookup.register_fake(_empty_result)
_lookup.register_autograd(_backward, setup_context=_save)
