"""What the bindings add to the library: calling habits, identity, errors and printing."""

import operator

import pytest

import stridewise as sw


@pytest.mark.parametrize(
    ("method", "keyword", "values", "shape"),
    [
        ("view", "size", (3, -1), (3, 2)),
        ("reshape", "shape", (3, -1), (3, 2)),
        ("expand", "size", (2, 4, -1), (2, 4, 3)),
        ("permute", "dims", (2, 0, -2), (3, 2, 1)),
        ("flip", "dims", (0, -1), (2, 1, 3)),
        ("squeeze", "dim", (0, 1), (2, 3)),
        ("resize_", "size", (5, 2), (5, 2)),
    ],
)
def test_integers_are_given_in_any_of_pytorchs_ways(method, keyword, values, shape):
    def bound():
        return getattr(sw.zeros(2, 1, 3), method)

    assert bound()(*values).shape == shape
    assert bound()(values).shape == shape
    assert bound()(list(values)).shape == shape
    assert bound()(**{keyword: values}).shape == shape


def test_factories():
    assert sw.zeros(2, 3).shape == sw.zeros((2, 3)).shape == sw.empty(size=[2, 3]).shape == (2, 3)
    assert sw.zeros(()).tolist() == 0
    assert sw.empty_strided((2, 3), (-3, 1)).storage_offset() == 3
    assert sw.empty_like(sw.zeros(1), dtype=sw.int8).dtype is sw.int8


def test_dtypes():
    spellings = [None, sw.int16, "bfloat16", "torch.uint8", bool, int, float]
    assert [sw.empty(1, dtype=dtype).dtype for dtype in spellings] == [
        *(sw.float32, sw.int16, sw.bfloat16, sw.uint8, sw.bool, sw.int64, sw.float64)
    ]
    assert all(getattr(sw, dtype.name) is dtype for dtype in sw.dtype)
    assert (repr(sw.bfloat16), sw.bfloat16.itemsize) == ("stridewise.bfloat16", 2)
    one = sw.empty(1).fill_(1)
    assert one.view("int32").tolist() == one.view(dtype=sw.int32).tolist() == [0x3F800000]


def test_numbers_keep_their_kind_and_precision():
    assert sw.empty((), dtype=sw.int64).fill_(2**63 - 1).item() == 2**63 - 1
    assert sw.empty((), dtype=sw.bool).fill_(0.5).item() is True
    assert not sw.zeros(1, 1)


def test_methods_return_self_where_pytorchs_do():
    x = sw.zeros(2, 3)
    for same in x.contiguous(), x.to(sw.float32), x.fill_(1), x.copy_(x), x.resize_(2, 3):
        assert same is x
    assert not sw.shares_memory(x.to(sw.float32, copy=True), x)


def test_assignment_and_iteration(counting):
    x = counting(2, 3)
    x[0, ::-2] = counting(1, 1, 2)
    x[..., 1] = -1
    x[None][0, 1, 0] = x[1, 2]
    assert [row.tolist() for row in x] == [[1, -1, 0], [5, -1, 5]]
    assert (len(x), x.stride(-2)) == (2, 3)


def test_each_view_is_one_alias():
    x = sw.zeros(4)
    storage = x.untyped_storage()
    views = [x.detach(), x[...], x[()], sw.from_dlpack(x), *x.split(2)]
    assert storage.alias_count == 7
    views.clear()
    assert storage.alias_count == 1


def test_released_storage_raises_until_it_grows_back(counting):
    x = counting(2, 32)
    row = x[1]
    storage = x.untyped_storage().resize_(0)
    assert (storage.nbytes(), row.shape, row.data_ptr()) == (0, (32,), 0)
    for use in [
        row.tolist,
        row.clone,
        row.__dlpack__,
        lambda: row.fill_(1),
        lambda: row.resize_(2),
        lambda: sw.cat([row]),
        lambda: sw.quantize_mx(row),
        lambda: sw.zeros(32).copy_(row),
        lambda: sw.flatten_dense_tensors([row]),
    ]:
        with pytest.raises(RuntimeError, match="released"):
            use()
    storage.resize_(256)
    assert row.tolist() == [0] * 32
    with pytest.raises(RuntimeError, match=r"cut a live view.*\(32\)"):
        storage.resize_(8)


def test_all_views_share_one_version():
    x = sw.zeros(4)
    before = x._version
    x.detach()[1:].fill_(1)
    assert x._version == before + 1


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: x.view(4), ValueError, "cannot hold 6"),
        (lambda x: x.view(2**64), ValueError, "int64"),
        (lambda x: x.view(2.0, 3), TypeError, "float"),
        (lambda x: x.select(2, 0), IndexError, "dimension 2"),
        (lambda x: x.stride(2), IndexError, "dimension 2"),
        (lambda x: x[2], IndexError, "index 2"),
        (lambda x: x[0, 0, 0], IndexError, "too many"),
        (lambda x: x[..., ...], IndexError, "one ellipsis"),
        (lambda x: x[[0, 1]], IndexError, "not list"),
        (lambda x: x[True], IndexError, "not bool"),
        (lambda x: x[::0], ValueError, "zero"),
        (lambda x: x.to("float128"), ValueError, "'float128' is not one of bool, uint8"),
        (lambda x: x.to(3), TypeError, "expected a dtype, not int"),
        (lambda x: x.to(sw.int8).fill_(200), ValueError, "range of int8"),
        (lambda x: x.copy_([1, 2, 3]), TypeError, "__dlpack__, not list"),
        (lambda x: bool(x), ValueError, "one element"),
        (lambda x: list(x[0, 0]), TypeError, "rank 0"),
        (lambda x: sw.cat(x), TypeError, "list or tuple"),
        (lambda x: sw.empty(2**50), RuntimeError, "exceed"),
        (lambda x: x.expand(2**40, 2, 3).tolist(), RuntimeError, "would not fit"),
        (lambda x: sw.empty(2**40, 0).tolist(), RuntimeError, "would not fit"),
        (lambda x: sw.quantize_mx(x), ValueError, "multiple of 32"),
        (lambda x: sw.quantize_mx(x, rounding="up"), ValueError, "'up' is not one of rceil"),
        (lambda x: sw.quantize_mx(x, out=[x]), ValueError, "not data and scales"),
        (lambda x: sw.MxTensor(x, x).dequantize(), ValueError, "data must be"),
        (lambda x: sw.set_num_threads(0), ValueError, "below 1"),
    ],
)
def test_refusals_name_their_cause(call, error, message):
    with pytest.raises(error, match=message):
        call(sw.zeros(2, 3))


def test_mx_into_existing_tensors():
    mx = sw.quantize_mx(sw.zeros(2, 32), element="e5m2")
    assert sw.quantize_mx(sw.empty(2, 32).fill_(3), element="e5m2", out=mx) is mx
    out = sw.empty(32, 2, dtype=sw.float16).transpose(0, 1)
    mx.dequantize(out=out)
    assert out.tolist() == [[3] * 32] * 2


def test_repr_shows_the_layout(counting):
    x = counting(3).flip(0)
    assert repr(x) == "tensor([2, 1, 0], float32, sizes (3), strides (-1), offset 2)"
    assert repr(x.untyped_storage()) == "Storage(12 bytes, alias_count=1)"
    assert len(repr(x.expand(2**40, 3))) < 300
    assert "released" in repr(x.untyped_storage().resize_(0))
    assert "released" in repr(x)
    assert (
        repr(sw.quantize_mx(sw.zeros(64))) == "MxTensor(e4m3, sizes (64), rowwise, compact scales)"
    )


def tensor_likes():
    x = sw.zeros(1, 32)
    return x, sw.quantize_mx(x), sw.quantize_mx(x).mT, sw.GroupedTensor.from_tensors([x])


@pytest.mark.parametrize("compare", [operator.eq, operator.ne])
def test_comparing_elements_raises_where_identity_would_mislead(compare):
    for x in tensor_likes():
        for other in x, 0, 0.0, False, [[0.0] * 32], *tensor_likes():
            for pair in (x, other), (other, x):
                with pytest.raises(TypeError, match="tolist"):
                    compare(*pair)
        for other in None, "auto":
            assert compare(x, other) == (compare is operator.ne)
        assert {x: 1}[x] == 1


def test_membership_and_the_truth_of_quantized_values_raise():
    x, mx, transposed, group = tensor_likes()
    for ask in lambda: 0 in x, lambda: x in group, lambda: bool(mx), lambda: bool(transposed):
        with pytest.raises(TypeError):
            ask()


def test_storages_are_equal_if_they_are_one():
    x = sw.zeros(2)
    storages = [tensor.untyped_storage() for tensor in (x, x[1], x.clone())]
    assert storages[0] == storages[1] != storages[2]
    assert len(set(storages)) == 2
