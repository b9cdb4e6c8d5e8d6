"""Lets torch.compile call the methods of the compiled classes. This needs no import of PyTorch.

Dynamo binds a method by tracing its __get__. It takes one whose __get__ is compiled, as nanobind's
is, for a plain attribute of the class, and would call it without `self`.
"""

from functools import partial
from typing import Any

from . import _core


def _bind(method: Any, instance: Any, owner: type | None = None) -> Any:
    # Dynamo cannot trace the making of a bound method, and would compile nothing of the caller.
    return method if instance is None else partial(method, instance)


# All methods of this extension have this type, and no other extension's have.
_core._show_get(type(_core.Tensor.item), _bind)
