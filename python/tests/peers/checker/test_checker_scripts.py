"""A failure's script shows the fault without Stridewise, and ends quietly once it is fixed."""

import faulthandler
import os
import resource
import sys
import traceback

import numpy as np
import pytest
import subtle
import test_checker_objects
import torch
from subtle import n, t
from test_checker_objects import HOLDERS

from stridewise.testing import Promise, check_layouts
from stridewise.testing._source import Source

pytestmark = pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")


def outcome(script, **names):
    """Runs it in a fork. Returns "quiet", "crash", or the last line of its traceback."""
    assert "stridewise" not in script
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        try:
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            faulthandler.disable()
            torch.set_num_threads(1)
            exec(script, names)
            os.write(writer, b"quiet")
        except BaseException as error:
            os.write(writer, traceback.format_exception_only(error)[0].encode())
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader) as pipe:
        text = pipe.read()
    os.waitpid(child, 0)
    return text or "crash"


def fixed(x, out=None):
    if out is None:
        return x + 1
    out[...] = x


def writes_densely(x, out):
    subtle.packed(out)[...] = x


def scribbles(x):
    if not x.flags.c_contiguous:
        x[...] = 0
    return np.zeros(x.shape)


def skips_strided(x):
    result = np.empty(x.shape, x.dtype)
    if x.strides[1] == x.itemsize:
        result[...] = x
    return result


def repacks(x):
    x.add_(1).set_(x.contiguous())


BUGS = subtle.BUGS | {
    "stray": ("stray_write", writes_densely, n(3, 4), n(3, 4)),
    "scribbles": ("changed_input", scribbles, n(3, 4)),
    "unwritten": ("unwritten_output", skips_strided, n(3, 4)),
    "repacks": ("changed_strides", repacks, t(2, 3)),
}
CHOSEN = [
    *("stray", "scribbles", "unwritten", "repacks", "0 rows", "read of nothing", "tail", "square"),
    *("input when dense", "buffer", "address and version", "shape", "load before the start"),
    *("byte strides", "byte order", "conjugate", "negation", "bfloat16 path", "backward views"),
    *("backward writes", "second derivative"),
]


@pytest.mark.parametrize("name", CHOSEN)
def test_it_fails_until_the_fault_is_fixed(name):
    kinds, fn, *args = BUGS[name]
    derived = name in ("0 rows", "read of nothing", "tail", "square", "bfloat16 path")
    options = {} if derived else {"shapes": [], "dtypes": []}
    report = check_layouts(lambda *args: fn(*args), args, combinations=0, **options)
    failure = next(each for each in report.failures if each.kind in kinds.split())
    assert "# Needs your fn, a function." in failure.script
    seen = outcome(failure.script, fn=fn)
    if failure.kind in ("raised", "refused_empty"):
        assert seen.partition(":")[0] in failure.message
    else:
        assert seen.startswith("crash" if failure.kind == "crash" else "AssertionError"), seen
    assert outcome(failure.script, fn=fixed) == "quiet"


@pytest.mark.parametrize("kind", HOLDERS)
def test_what_holds_a_tensor_is_written_as_source(kind, monkeypatch):
    # As if the classes were a library's. The source never imports from a test.
    monkeypatch.setitem(sys.modules, "library", test_checker_objects)
    holder, _, get = HOLDERS[kind]
    source = Source(lambda tensor: None)
    text, names = source.of(holder), {}
    exec("\n".join([*source.imports, *source.helpers]), names)
    if source.missing:
        assert kind in ("cycle", "named tuple", "partial")  # The last two have no importable name.
    else:
        copy = eval(text, names)
        assert torch.equal(get(copy), get(holder))
        assert get(copy).data_ptr() != get(holder).data_ptr()


def test_a_result_that_must_be_fresh():
    def fn(x):
        return x

    (failure,) = check_layouts(
        fn, [n(2)], promises={"result": Promise(fresh=True)}, only={}
    ).failures
    assert "lies in an argument" in outcome(failure.script, fn=fn)
    assert outcome(failure.script, fn=fixed) == "quiet"


def test_a_fault_that_needs_a_declaration_has_no_script():
    report = check_layouts(torch.flatten, [t(2, 3)], promises={"result": Promise(view_of=0)})
    assert [each.script for each in report.failures if each.kind == "copied_view"] == [""]
