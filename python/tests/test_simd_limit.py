"""STRIDEWISE_MAX_SIMD, which is read at import."""

TRANSPOSE = """
try:
    import stridewise as sw
except ImportError as error:
    print(error.__cause__ or error)
else:
    x = sw.zeros(64, 64)
    x[1].fill_(3)
    print(x.transpose(0, 1).contiguous()[63, :3].tolist())
"""


def test_a_limit_changes_no_copy(run_python, monkeypatch):
    for limit in "avx2", "avx512", "":
        monkeypatch.setenv("STRIDEWISE_MAX_SIMD", limit)
        assert run_python(TRANSPOSE) == "[0.0, 3.0, 0.0]"


def test_an_unknown_limit_is_refused(run_python, monkeypatch):
    monkeypatch.setenv("STRIDEWISE_MAX_SIMD", "sse9")
    assert run_python(TRANSPOSE) == "STRIDEWISE_MAX_SIMD must be avx2 or avx512"
