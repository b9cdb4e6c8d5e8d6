"""`pytest --check-layouts`, run on small projects as their maintainers would run it."""

import json
import subprocess
import sys
import textwrap
from html.parser import HTMLParser

import pytest

from stridewise.testing._plugin import baseline

LIBRARY = """
    import functools, warnings
    import numpy as np
    from numpy import negative as compiled
    from numpy.lib.stride_tricks import as_strided

    __all__ = ["Scale", "add_one", "compiled", "guarded", "packed", "raw", "save", "wraps"]

    def _dense(fn):
        @functools.wraps(fn)
        def wrapper(x):
            return fn(np.ascontiguousarray(x, x.dtype.name))
        return wrapper

    def raw(x):
        return as_strided(x, x.shape, np.empty(x.shape, x.dtype).strides) + 0

    @_dense
    def guarded(x):
        return raw(x)

    def packed(x, *, axis=0):
        if axis > 1:
            raise ValueError("no such axis")
        return raw(x).cumsum(axis)

    def wraps(x):
        return x + (max(x.strides) >= 2**31)

    def add_one(x):
        warnings.warn("old", stacklevel=2)
        assert x.max(initial=0) < 13, "called on its own result"
        x += 1

    def save(file, x):
        file.write(x.tobytes())

    class Scale:
        def __init__(self, table):
            self.table = table

        def apply(self, key):
            return raw(self.table[key])
"""

TESTS = """
    import os, pickle, warnings
    import numpy as np, pytest
    import mylib
    from mylib import compiled, packed

    EARLY = {"packed": packed, "compiled": compiled}
    KEY = "</pre><script>alert(1)</script>\\x1b[31m"

    def matrix():
        return np.arange(1.0, 13.0).reshape(3, 4)

    def test_refusal_first():
        with pytest.raises(ValueError):
            packed(matrix(), axis=2)

    @pytest.mark.parametrize("scale", [1, 2])
    def test_packed(scale):
        EARLY["packed"](scale * matrix())
        packed(scale * matrix(), axis=1)

    def test_right():
        mylib.guarded(matrix())
        mylib.wraps(matrix())
        mylib.guarded(np.zeros((2**11, 2**11, 2), np.int8))

    @pytest.mark.parametrize("fn", [compiled])
    def test_compiled(fn):
        assert fn(matrix())[0, 0] == -1
        assert isinstance(fn, np.ufunc) and fn == EARLY["compiled"] and fn.nin == 1
        assert pickle.loads(pickle.dumps(fn)) == fn

    def test_nothing_changes(tmp_path):
        x, state = matrix(), np.random.get_state()[1].copy()
        reader, writer = os.pipe()
        with warnings.catch_warnings(record=True, action="always") as caught:
            mylib.add_one(x)
        os.close(writer)
        assert os.read(reader, 1) == b""
        assert [each.filename for each in caught] == [__file__]
        assert (x == matrix() + 1).all() and (state == np.random.get_state()[1]).all()
        assert mylib.packed is EARLY["packed"]
        with open(tmp_path / "x", "wb") as file:
            mylib.save(file, x)
        assert (tmp_path / "x").stat().st_size == 96

    def test_method():
        mylib.Scale({KEY: matrix()}).apply(KEY)
"""

CONFTEST = """
    def pytest_layout_options(name):
        only = {"only": {"x": "stepped(0,2)"}} if name == "kernels.copy" else {}
        return {"combinations": 0, "shapes": [], "dtypes": []} | only
"""


class Project:
    def __init__(self, folder, **files):
        self.folder = folder
        for name, text in ({"conftest": CONFTEST} | files).items():
            (folder / f"{name}.py").write_text(textwrap.dedent(text))

    def python(self, *arguments):
        command = [sys.executable, *arguments]
        return subprocess.run(command, cwd=self.folder, capture_output=True, text=True, timeout=300)

    def pytest(self, *options):
        result = self.python("-m", "pytest", "-q", "--layouts-json=report.json", *options)
        file = self.folder / "report.json"
        result.report = json.loads(file.read_text()) if file.exists() else None
        file.unlink(missing_ok=True)
        return result


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("project"), mylib=LIBRARY, test_mylib=TESTS)


@pytest.fixture(scope="module")
def run(project):
    return project.pytest("--check-layouts=mylib", "--layouts-html=page.html")


def verdicts(report):
    return {each["function"] + each["signature"]: each["verdict"] for each in report["checks"]}


def test_the_tests_pass_as_before_and_a_finding_fails_the_run(run):
    assert (run.returncode, run.stderr) == (1, "")
    assert run.stdout.splitlines()[-1].startswith("7 passed in")
    assert "layouts failed: " in run.stdout


def test_one_call_of_each_signature_is_checked(run):
    assert verdicts(run.report) == {
        "mylib.Scale.apply(Scale({2-d float64}), str)": "failed",
        "mylib.add_one(2-d float64)": "passed",
        "mylib.compiled(2-d float64)": "passed",
        "mylib.guarded(2-d float64)": "passed",
        "mylib.guarded(3-d int8)": "not checked",
        "mylib.packed(2-d float64)": "failed",
        "mylib.packed(2-d float64, axis=1)": "failed",
        "mylib.save(BufferedWriter, 2-d float64)": "not checked",
        "mylib.wraps(2-d float64)": "failed",
    }


def test_findings_are_merged_and_ranked(run):
    findings = run.report["findings"]
    assert [each["rank"] for each in findings] == sorted(each["rank"] for each in findings)
    by_cause = {(each["function"], each["symptom"]): each for each in findings}
    packed, wraps = (by_cause[f"mylib.{name}", "wrong_values"] for name in ("packed", "wraps"))
    assert (packed["rank"], len(packed["checks"]), wraps["rank"]) == (0, 2, 2)
    assert packed["id"] == "6a36975cb7"  # Users' baselines hold ids, so they may never change.


def test_a_reproducer_needs_only_the_library(project, run):
    for finding in run.report["findings"]:
        script = finding["failure"]["script"]
        assert "stridewise" not in script
        result = project.python("-c", script)
        assert result.returncode < 0 or "AssertionError" in result.stderr, script + result.stderr


def test_users_text_stays_text(project, run):
    class Page(HTMLParser):
        def handle_starttag(self, tag, attributes):
            tags.append((tag, dict(attributes).get("class")))

        def handle_data(self, data):
            texts.append(data)

    tags, texts = [], []
    Page().feed((project.folder / "page.html").read_text())
    assert not {"script", "link", "img"} & {tag for tag, _ in tags}
    assert tags.count(("i", "wrong")) > 1
    assert any("</pre><script>alert(1)</script>" in each for each in texts)
    assert "\x1b" not in run.stdout + "".join(texts)


def test_a_baseline_lets_only_new_findings_fail(project):
    options = "--check-layouts=mylib", "--layouts-baseline=known.json", "--layouts-signatures=1"
    file = project.folder / "known.json"
    old = {"a": {"function": "mylib.other", "rank": 0}, "b": {"function": "mylib.wraps", "rank": 0}}
    baseline.write(file, old)
    assert project.pytest(*options, "-k", "right", "--layouts-update-baseline").returncode == 0
    known = baseline.read(file)
    assert [each["function"] for each in known.values()] == ["mylib.other", "mylib.wraps"]
    assert "b" not in known

    result = project.pytest(*options, "-k", "right or packed")
    assert result.returncode == 1
    new = {each["function"] for each in result.report["findings"] if not each["known"]}
    assert new == {"mylib.packed"}
    assert "mylib.packed(2-d float64, axis=1)" not in verdicts(result.report)

    # The same fault in a more ordinary layout is new.
    baseline.write(file, {key: each | {"rank": 3} for key, each in known.items()})
    assert project.pytest(*options, "-k", "right").returncode == 1


def test_a_name_that_recorded_nothing_does_not_pass(project):
    result = project.pytest(
        "--check-layouts=mylib,mylob", "--layouts-ignore=*.wraps", "-k", "right"
    )
    assert result.returncode == 1
    assert "mylob was not checked: the tests made no call" in result.stdout
    assert "layouts inconclusive: 0 new findings" in result.stdout


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--check-layouts=src/mylib", "takes the name of a module"),
        ("--layouts-baseline=absent.json", "No such file"),
        ("--layouts-baseline=mylib.py", "is not JSON"),
        ("--layouts-html=absent/page.html", "is not a file in a folder"),
        ("--layouts-update-baseline", "needs --layouts-baseline"),
        ("--layouts-seconds=nan", "must be more than 0"),
    ],
)
def test_a_bad_option_is_named_before_any_test(project, option, message):
    result = project.pytest("--check-layouts=mylib", option)
    assert (result.returncode, result.stdout) == (4, "")
    assert message in result.stderr


def test_without_the_option_nothing_is_loaded(tmp_path):
    test = """
        import sys

        def test():
            assert "pytest_stridewise" in sys.modules
            assert "stridewise" not in sys.modules and sys.getprofile() is None
    """
    assert Project(tmp_path, test_it=test).pytest().returncode == 0


def test_operators_modules_and_functions_of_pytorch_and_triton(tmp_path, monkeypatch):
    library = """
        import torch

        @torch.library.custom_op("myops::double", mutates_args=())
        def _double(x: torch.Tensor) -> torch.Tensor:
            return 2 * x.as_strided(x.shape, (x.shape[1], 1))

        class Triple(torch.autograd.Function):
            @staticmethod
            def forward(context, x, factor=3, unused=None):
                return factor * x

            @staticmethod
            def backward(context, gradient):
                return scale(gradient.contiguous()), None

        def scale(x):
            return 3 * x

        class Layer(torch.nn.Linear):
            def forward(self, x):
                return x @ torch.ops.myops.double(self.weight.detach()).T + self.bias
    """
    test = """
        def test():
            import torch, mylib

            x = torch.randn(2, 3, requires_grad=True)
            mylib.Triple.apply(mylib.Layer(3, 4)(x), 3).sum().backward()

            class Own(mylib.Triple):
                forward = staticmethod(lambda context, x: 4 * x)

            assert torch.equal(Own.apply(x), 4 * x)
            assert "apply" not in vars(mylib.Triple)  # torch.compile would not know what that is.

        def test_triton():
            import torch, kernels

            assert kernels.copy(torch.arange(4.0)).tolist() == [0, 1, 2, 3]
    """
    kernels = """
        import torch, triton, triton.language as tl

        # The second configuration could not even be compiled.
        @triton.autotune([triton.Config({}), triton.Config({}, num_warps=3)], key=[])
        @triton.jit
        def _copy(x, out):
            tl.store(out + tl.program_id(0), tl.load(x + tl.program_id(0)))

        def copy(x):
            out = torch.empty(len(x))
            _copy[(len(x),)](x, out)
            return out
    """
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "cache"))
    project = Project(tmp_path, mylib=library, kernels=kernels, test_it=test)
    names = "--check-layouts=mylib,kernels", "--check-layouts=torch.ops.myops"
    result = project.pytest(*names, "--layouts-triton", "--layouts-first-config")
    assert result.stdout.splitlines()[-1].startswith("2 passed"), result.stdout
    report = result.report
    assert {each["function"]: each["verdict"] for each in report["checks"]} == {
        "kernels.copy": "failed",
        "mylib.Layer.forward": "failed",
        "mylib.Triple.apply": "passed",
        "torch.ops.myops.double": "failed",
    }
    (triple,) = (each for each in report["checks"] if "Triple" in each["function"])
    assert triple["signature"] == "(2-d float32 grad, 3)"
    assert "grad(result)" in triple["report"]["coverage"]
    findings = {each["function"]: each for each in report["findings"][::-1]}
    assert findings["mylib.Layer.forward"]["operands"] == ["self.weight"]
    assert "kernels.py:8" in findings["kernels.copy"]["failure"]["text"]
    for name in "mylib.Layer.forward", "kernels.copy":
        assert "Tensor-likes" in project.python("-c", findings[name]["failure"]["script"]).stderr


def test_the_workers_of_xdist_share_the_checks(project, run):
    report = project.pytest("--check-layouts=mylib", "-n", "2").report
    assert verdicts(report) == verdicts(run.report)
    assert {it["id"] for it in report["findings"]} == {it["id"] for it in run.report["findings"]}
