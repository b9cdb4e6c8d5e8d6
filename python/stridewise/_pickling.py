"""How pickle and copy take the compiled classes apart, and put them together again.

Each object reduces to `load(version, kind, *state)`. Users store those calls, so the name of `load`
and the state of each kind stay as they are: another state needs another version.

Every byte is in a Storage, and everything else is a view of those, which keeps what is shared.
Whatever builds an object checks its arguments, so a corrupt state reaches no memory.
"""

import copy
import copyreg
import os
import pickle
import threading
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

from . import _core, cost
from ._core import (
    AttentionOperand,
    AttentionOperandPlan,
    BucketPlan,
    Buckets,
    DeviceProfile,
    DType,
    EmbeddingTables,
    GroupedTensor,
    GroupLayout,
    MxTensor,
    Operation,
    Storage,
    Tensor,
    TransposedMx,
)

_VERSION = 1

# torch.save uses protocol 2, which holds no string of 4 GiB, and may spend two bytes on each.
_PIECE_BYTES = 2**28

_State: TypeAlias = tuple[Any, ...]  # A kind, and the arguments of its builder.
_Variable: TypeAlias = Tensor | MxTensor | GroupedTensor

# Pickle knows objects by id, and untyped_storage() makes a new one each time. So the first stands
# for all of its storage, for as long as a pickler remembers it. The key is the storage's hash,
# which no other live storage has.
_representatives: weakref.WeakValueDictionary[int, Storage] = weakref.WeakValueDictionary()
_lock = threading.RLock()
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)


def _representative(storage: Storage) -> Storage:
    with _lock:
        return _representatives.setdefault(hash(storage), storage)


def _save_storage(storage: Storage) -> _State:
    if (first := _representative(storage)) is not storage:
        return "same", first
    return "Storage", *_core._save_storage(storage, _PIECE_BYTES)


class _Grad:
    """A leaf's grad, which only a deep copy keeps, as in PyTorch."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        return copy.deepcopy(self.tensor, memo)

    def __reduce__(self) -> tuple[Any, ...]:
        return load, (_VERSION, "same", None)


def _save_variable(save: Callable[[Any], _State], variable: _Variable) -> _State:
    if not variable.is_leaf:
        raise RuntimeError(
            f"cannot copy or pickle the result of {variable.grad_fn}, as its gradient would be "
            "lost; detach it first"
        )
    grad = variable.grad
    if not variable.requires_grad and grad is None:
        return save(variable)
    kept = None if grad is None else _Grad(grad)
    return "leaf", variable.requires_grad, kept, *save(variable.detach())


def _load_leaf(requires_grad: bool, grad: Tensor | _Grad | None, kind: str, *state: Any) -> Any:
    leaf = _build(kind, state)
    if not isinstance(leaf, _Variable):
        raise TypeError(f"a {kind} has no gradient")
    # A leaf keeps its grad once it stops requiring one, but takes none before it starts.
    leaf.requires_grad = True
    leaf.grad = None if isinstance(grad, _Grad) else grad
    leaf.requires_grad = requires_grad
    return leaf


def _save_tensor(x: Tensor) -> _State:
    layout = x.shape, x.stride(), x.storage_offset()
    return "Tensor", _representative(x.untyped_storage()), layout, x.dtype


def _save_mx(mx: MxTensor) -> _State:
    buffers = mx.data, mx.scales, mx.tensor_scale
    return "MxTensor", *buffers, mx.format, mx.direction, mx.scale_layout, _core._shares_scales(mx)


def _save_group_layout(layout: GroupLayout) -> _State:
    rows, cols = layout.shape
    kind = _core._group_kind(layout)
    arguments = {
        "uniform": (len(layout), rows // max(len(layout), 1), cols),
        "varying_first": (layout.rows, cols, rows),
        "varying_last": (rows, layout.cols, cols),
        "varying_both": (layout.rows, layout.cols, cols),
    }
    return f"GroupLayout.{kind}", *arguments[kind]


def _save_group(group: GroupedTensor) -> _State:
    if not group.quantized:
        return "GroupedTensor", group.layout, group.values
    rows, columns = _core._group_form(group, "rowwise"), _core._group_form(group, "columnwise")
    rowwise = rows and (group.buffers("rowwise"), rows[0])
    columnwise = columns and (group.buffers("columnwise"), columns[0])
    added = columns is not None and columns[1]
    return "GroupedTensor.mx", group.layout, group.format, rowwise, columnwise, added


def _load_mx_group(
    layout: GroupLayout, format: str, rowwise: Any, columnwise: Any, added: bool
) -> GroupedTensor:
    """Each direction is None or (buffers, scale layout). `added` is as by with_columnwise."""
    group = GroupedTensor.wrap_mx(
        layout,
        rowwise and rowwise[0],
        None if added else columnwise and columnwise[0],
        format=format,
        scale_layout=(rowwise or columnwise)[1],
    )
    return group.with_columnwise(*columnwise[0], scale_layout=columnwise[1]) if added else group


def _save_tables(tables: EmbeddingTables) -> _State:
    options = _core._table_options(tables)
    options.update(bits=tables.formats, names=tables.names)
    options.update(feature_table_map=tables.feature_table_map)
    return "EmbeddingTables", tables.buffer, tables.shapes, options, _core._index_remapping(tables)


def _load_tables(buffer: Tensor, shapes: Any, options: Any, maps: Any) -> EmbeddingTables:
    return _core._wrap_index_remapping(EmbeddingTables.wrap(buffer, shapes, **options), maps)


def _load_operation(name: str, *arguments: Any) -> Any:
    compiled = [cost._spec(a) if isinstance(a, cost.TensorSpec) else a for a in arguments]
    return getattr(_core, f"_{name}_op")(*compiled)


_SAVERS: dict[type, Callable[[Any], _State]] = {
    DType: lambda dtype: ("dtype", dtype.name),  # Its number may change.
    Storage: _save_storage,
    Tensor: partial(_save_variable, _save_tensor),
    MxTensor: partial(_save_variable, _save_mx),
    TransposedMx: lambda transposed: ("TransposedMx", transposed.mT),
    GroupLayout: _save_group_layout,
    GroupedTensor: partial(_save_variable, _save_group),
    EmbeddingTables: _save_tables,
    BucketPlan: lambda plan: ("BucketPlan", *_core._save_bucket_plan(plan)),
    Buckets: lambda buckets: ("Buckets", buckets.plan, buckets.flats),
    AttentionOperand: lambda operand: ("AttentionOperand", *_core._save_operand(operand)),
    AttentionOperandPlan: lambda plan: ("AttentionOperandPlan", *_core._save_operand_plan(plan)),
    DeviceProfile: lambda profile: ("DeviceProfile", profile.to_json()),
    Operation: lambda operation: ("Operation", *_core._save_operation(operation)),
}

_BUILDERS: dict[str, Callable[..., Any]] = {
    "same": lambda value: value,
    "leaf": _load_leaf,
    "dtype": lambda name: DType[name],
    "Storage": _core._load_storage,
    "Tensor": _core._load_tensor,
    "MxTensor": _core._load_mx,
    "TransposedMx": lambda mx: MxTensor.mT.__get__(mx),
    "GroupLayout.uniform": GroupLayout.uniform,
    "GroupLayout.varying_first": GroupLayout.varying_first,
    "GroupLayout.varying_last": GroupLayout.varying_last,
    "GroupLayout.varying_both": GroupLayout.varying_both,
    "GroupedTensor": GroupedTensor.wrap,
    "GroupedTensor.mx": _load_mx_group,
    "EmbeddingTables": _load_tables,
    "BucketPlan": _core._load_bucket_plan,
    "Buckets": Buckets.wrap,
    "AttentionOperand": _core._load_operand,
    "AttentionOperandPlan": _core._load_operand_plan,
    "DeviceProfile": DeviceProfile.from_json,
    "Operation": _load_operation,
}


def _build(kind: str, state: tuple[Any, ...]) -> Any:
    return _BUILDERS[kind](*state)


def load(version: int, kind: str, *state: Any) -> Any:
    """The object that reduced to these arguments."""
    if type(version) is not int or version != _VERSION:
        raise pickle.UnpicklingError(
            f"this pickle has version {version!r} of Stridewise's state, and this release reads "
            f"only version {_VERSION}"
        )
    try:
        return _build(kind, state)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise pickle.UnpicklingError(
            f"the state of a Stridewise {kind} is corrupt: {type(error).__name__}: {error}"
        ) from error


def _reduce(value: Any) -> tuple[Any, ...]:
    return load, (_VERSION, *_SAVERS[type(value)](value))


for _class in _SAVERS:
    copyreg.pickle(_class, _reduce)
