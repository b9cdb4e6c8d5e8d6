"""The two entry points."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypedDict, Unpack

from .._core import _check_layouts
from ._arguments import Arguments
from ._conventions import conventions_of
from ._declarations import Contract, Key, OperandRole, Promise, Settings
from ._problem import Problem
from ._report import Report
from ._script import with_scripts
from ._subject import Subject


class Options(TypedDict, total=False):
    """The keyword arguments of check_layouts, which describes them."""

    reference: Callable[..., Any] | None
    canonical: Callable[[Any], Any] | None
    shapes: Sequence[Any] | None
    dtypes: Sequence[Any] | None
    contracts: Mapping[Key, Contract]
    roles: Mapping[Key, OperandRole]
    promises: Mapping[Key, Promise]
    fixed: Sequence[Key]
    skip: Sequence[str]
    rtol: float | None
    atol: float | None
    deterministic: bool
    combinations: int
    seed: int
    timeout: float
    time_limit: float
    compile_time: float
    isolate: bool
    allow_refusals: bool
    only: Mapping[Key, str] | None


def check_layouts(
    fn: Callable[..., Any],
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    **options: Unpack[Options],
) -> Report:
    """Calls `fn(*args, **kwargs)` with its tensors in many layouts, and compares with a dense call.

    The calls run in child processes, on copies: the examples never change, and a crash or a hang is
    a failure. An exception is a clean refusal. If an example requires a gradient, then backward is
    checked too, with incoming gradients in many layouts. Other shapes and float types are derived
    from the examples.

    Args:
        fn: It may return tensors, write to its arguments, or both. If it is a module or a bound
            method, then the tensors of its object, which is named "self", are varied too.
        args: Small examples with varied values: PyTorch tensors on the CPU, or NumPy arrays, also
            inside containers, modules and other objects, of which `fn` then gets copies.
        kwargs: Keyword arguments, which are treated like `args`.
        **options: A key below is an argument's position or name.

            reference: Called on dense arguments, it must give what `fn` gives.
            canonical: For a function with several right answers: it maps what `fn` returns to a
                form that all of them share, which is compared instead.
            shapes: Shapes to try in place of the derived ones. Each is the first tensor's shape, a
                list of the first tensors' shapes, or a dict by key. Sizes that were equal follow.
            dtypes: Float types to try in place of the derived ones.
            contracts: By key, or by a name such as "grad(result)": the layouts that `fn` supports.
            roles: By key: "input", "output", "in-out" or "scratch". By default they are learnt from
                a dense call, which cannot tell that a write or an omission there is a mistake.
            promises: By "result", or by a position in the tuple that `fn` returns.
            fixed: The keys of what is to be passed as it is, with all the tensors in it.
            skip: Kinds of layout to leave out.
            rtol, atol: Given either, an element may be off by atol + rtol * |wanted| and no more.
            deterministic: False if outputs may differ between dense calls. The rest is checked.
            combinations, seed: How many random cases follow the systematic ones (48 by default),
                and their seed (1 by default).
            timeout: Seconds after which a call has hung, on top of five times the dense call's
                duration; 10 by default.
            time_limit: Seconds after which no further case starts; 30 by default.
            compile_time: Seconds for just-in-time compilers, on top of those; 180 by default.
            allow_refusals: False makes it a failure to raise for a layout that the contracts allow.
            isolate: False runs `fn` in this process, where a debugger sees it and a crash is fatal.
            only: By key, the layouts of the one case to run, as a reproducer gives them.

    Raises:
        TypeError, ValueError: For an option that makes no sense, or if there is no tensor to vary.
    """
    if not callable(fn):
        raise TypeError(f"check_layouts: fn must be callable, not {type(fn).__name__}")
    if not isinstance(args, tuple | list):
        raise TypeError(f"check_layouts: args must be a tuple or a list, not {type(args).__name__}")
    if not isinstance(kwargs, Mapping | None):
        raise TypeError(f"check_layouts: kwargs must be a dict, not {type(kwargs).__name__}")
    if unknown := sorted(options.keys() - Options.__annotations__.keys()):
        raise TypeError(f"check_layouts has no option {unknown[0]!r}. Pass those of fn as kwargs")
    settings = Settings(**options)
    conventions = conventions_of(fn, args, kwargs or {})
    arguments = Arguments(fn, args, kwargs or {}, settings.fixed, conventions.names)
    if not arguments.examples and not arguments.unreached:
        raise ValueError(
            "check_layouts: no argument holds a PyTorch tensor or a NumPy array to vary"
        )
    problem, subject = Problem(arguments, settings, conventions), Subject(arguments, settings)
    text = _check_layouts(subject, problem, settings, [])
    if subject.compilers.needs_parent():
        note = "it ran in this process, because the threads of JAX do not survive a fork"
        text = _check_layouts(
            subject, problem, dataclasses.replace(settings, isolate=False), [note]
        )
    return Report(with_scripts(text, arguments, settings))


def assert_layouts(
    fn: Callable[..., Any],
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    **options: Unpack[Options],
) -> Report:
    """As check_layouts, but raises AssertionError, with the whole report, unless it is `ok`."""
    __tracebackhide__ = True
    report = check_layouts(fn, args, kwargs, **options)
    if not report.ok:
        raise AssertionError(str(report))
    return report
