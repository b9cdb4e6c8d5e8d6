"""No call drops a gradient in silence, and results that share memory get no wrong one."""

import collections
import copy
import dataclasses
import itertools
import pickle

import pytest

import stridewise as sw

REFUSALS = (TypeError, ValueError, IndexError, RuntimeError)
VARIABLES = (sw.Tensor, sw.MxTensor, sw.GroupedTensor)
HOLDERS = (*VARIABLES, sw.TransposedMx, sw.Buckets, sw.EmbeddingTables)

# These say that they drop it, give the gradient itself, or take only a shape from that argument.
EXEMPT = {"detach", "requires_grad_", "grad", "empty_like", "unflatten_dense_tensors"}
LEFT_OUT = {"__new__", "__init__", "set_num_threads", "save_safetensors", "load_safetensors"}
# Calls that return nothing and write nothing of their arguments' values.
NO_FLOW = {"backward", "release"}

LAYOUT = sw.GroupLayout.uniform(1, 32, 32)


def matrix():
    return sw.empty(32, 32).fill_(1)


def group():
    return sw.GroupedTensor.wrap(LAYOUT, matrix())


def released_group():
    result = group()
    result.release()
    return result


DIFFERENTIABLE = [
    matrix,
    lambda: matrix()[None],
    lambda: matrix().view(-1),
    lambda: sw.zeros(()),
    lambda: matrix().to(sw.float8_e4m3fn),
    lambda: sw.quantize_mx(matrix()),
    group,
    lambda: group().quantize_mx(),
]
CONSTANTS = [
    *DIFFERENTIABLE,
    released_group,
    lambda: 0,
    lambda: 1,
    lambda: -1,
    lambda: [32, 32],
    lambda: sw.float16,
    lambda: sw.int32,
    lambda: "mask",
    lambda: LAYOUT,
    lambda: sw.zeros(32, 1, dtype=sw.float8_e8m0fnu),
    lambda: sw.BucketPlan.make([matrix()]),
]
RECEIVERS = [
    released_group,
    lambda: sw.Buckets.zeros(sw.BucketPlan.make([matrix()])),
    lambda: sw.EmbeddingTables.zeros([(32, 32)], bits=8),
    lambda: sw.plan_attention_operand(sw.AttentionOperand.unrealized((32, 32), "float32"), "mask"),
]


def holders_in(value):
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, tuple | list):
        return [holder for item in value for holder in holders_in(item)]
    return [value] if isinstance(value, HOLDERS) else []


def keeps_gradient(holder):
    holder = holder.mT if isinstance(holder, sw.TransposedMx) else holder
    return isinstance(holder, VARIABLES) and holder.requires_grad


def storages_of(holder):
    if isinstance(holder, sw.Tensor):
        return [holder.untyped_storage()]
    if isinstance(holder, sw.TransposedMx):
        return storages_of(holder.mT)
    if isinstance(holder, sw.MxTensor):
        parts = [holder.detach().data, holder.detach().scales]
    elif isinstance(holder, sw.GroupedTensor):
        parts = holder.detach().buffers() if holder.quantized else [holder.values]
    else:
        parts = holder.flats if isinstance(holder, sw.Buckets) else [holder.buffer]
    return [part.untyped_storage() for part in parts]


def argument_lists(special):
    """Each short list of makers in which `special` has a place, and the keywords to go with it."""
    yield [special], {}
    yield [special], {"bits": lambda: 8}
    for other in CONSTANTS:
        yield from (([special, other], {}), ([other, special], {}), ([special], {"out": other}))
        yield from (([special, other], {"out": other}), ([other, other], {"out": special}))
        yield [special, other, other], {}
        yield [other, other, special], {}


def is_static(member):
    return type(member).__name__ == "nb_func"


def calls(mark=lambda value: value.requires_grad_()):
    """Every public function, method and property, with a marked value in one place at a time."""
    makers = [lambda make=make: mark(make()) for make in DIFFERENTIABLE]
    specials = [*makers, lambda: [makers[0]()], lambda: [makers[2]()]]
    lists = [arguments for special in specials for arguments in argument_lists(special)]
    plain = [([], {})] + [([a] * n, {}) for a in CONSTANTS for n in (1, 2, 3)]
    plain += [([], {"out": a}) for a in CONSTANTS]
    classes = [getattr(sw, name) for name in sw.__all__ if isinstance(getattr(sw, name), type)]
    for owner in sw, *classes:
        for name, member in vars(owner).items():
            if is_static(member) or member is sw.MxTensor:
                yield name, lambda owner=owner: owner, lists
    receivers = [(make, plain) for make in makers]
    receivers += [(make, lists) for make in (matrix, DIFFERENTIABLE[5], group, *RECEIVERS)]
    for make, arguments in receivers:
        for name, member in vars(type(make())).items():
            if isinstance(member, property) and arguments is plain:
                yield name, make, None
            elif callable(member) and not is_static(member):
                yield name, make, arguments


def test_every_call_passes_a_gradient_on_or_refuses_it():
    passed, refused, dropped = set(), set(), set()
    for name, make, lists in calls():
        if name in EXEMPT | LEFT_OUT | NO_FLOW:
            continue
        for makers, keywords in lists or [([], {})]:
            owner = make()
            args, kwargs = [m() for m in makers], {key: m() for key, m in keywords.items()}
            try:
                result = getattr(owner, name)
                result = result if lists is None else result(*args, **kwargs)
            except REFUSALS as error:
                if "gradient" in str(error):
                    refused.add(name)
                continue
            wrote = result is None and lists is not None
            results = holders_in(owner if wrote else result)
            if all(map(keeps_gradient, results)):
                passed.update([name] if results else [])
            else:
                dropped.add(name)
    assert not dropped
    assert {"from_dlpack", "cat", "wrap", "copy_", "__setitem__", "values", "grouped_mm"} <= passed
    assert {"data", "buffers", "restore", "pack", "quantize", "store", "MxTensor"} <= refused


def test_from_dlpack_of_a_tensor_is_a_view(counting):
    w = counting(3).requires_grad_()
    (sw.from_dlpack(w) * w).sum().backward()
    assert w.grad.tolist() == [0, 2, 4]


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, pickle.dumps])
@pytest.mark.parametrize("make", DIFFERENTIABLE)
def test_the_standard_library_makes_no_copy_without_the_graph(make, duplicate):
    class Same(sw.autograd.Function):
        forward = backward = staticmethod(lambda ctx, x: x)

    with pytest.raises(RuntimeError, match="gradient would be lost"):
        duplicate(Same.apply(make().requires_grad_()))


def test_a_grad_cannot_require_a_gradient():
    with pytest.raises(RuntimeError, match="gradient"):
        matrix().requires_grad_().grad = matrix().requires_grad_()


@pytest.mark.parametrize(
    "part",
    [
        lambda: RECEIVERS[1]().views[0],
        lambda: RECEIVERS[1]().flats[0][:32],
        lambda: RECEIVERS[1]().shard(0, 0),
        lambda: sw.quantize_mx(matrix()).data,
        lambda: matrix().view(sw.float16),
        lambda: RECEIVERS[1]().views[0].resize_(16),
        lambda: RECEIVERS[2]().split_embedding_weights_with_scale_bias(2)[0][1],
        lambda: next(t for t in RECEIVERS[2]().state_dict().values() if t.dtype == sw.float16),
    ],
)
def test_a_gradient_is_not_written_where_other_views_would_lose_it(part):
    w = sw.zeros(1).requires_grad_()
    with pytest.raises(RuntimeError, match="cannot record a write"):
        part().copy_(w)
    part().copy_(w.detach())
    leaf = part().requires_grad_()
    leaf.to(sw.float32).sum().backward()
    assert leaf.grad.view(-1)[0].item() == 1


def test_no_call_makes_a_holder_that_misses_a_later_write():
    """Whatever keeps the memory of a constant either follows a recorded write or prevents it."""
    w, marked = sw.zeros(()).requires_grad_(), []
    followed, prevented, missed = set(), set(), set()
    for name, make, lists in calls(mark=lambda constant: marked.append(constant) or constant):
        if name in {"detach", "requires_grad_", "__array__"} | LEFT_OUT | NO_FLOW:
            continue
        for makers, keywords in lists or [([], {})]:
            marked.clear()
            owner = make()
            args, kwargs = [m() for m in makers], {key: m() for key, m in keywords.items()}
            if len(marked) != 1 or not isinstance(marked[0], sw.Tensor):
                continue
            storage = marked[0].untyped_storage()
            try:
                result = getattr(owner, name)
                result = holders_in(result if lists is None else result(*args, **kwargs))
            except REFUSALS:
                continue
            sharing = [holder for holder in result if storage in storages_of(holder)]
            if not sharing:
                continue
            try:
                marked[0].copy_(w)
            except RuntimeError:
                prevented.add(name)
                continue
            (followed if all(map(keeps_gradient, sharing)) else missed).add(name)
    assert not missed
    assert {"view", "wrap", "from_dlpack", "split"} <= followed
    assert {"wrap", "MxTensor", "repair_attention_operand"} <= prevented


def bytes_of(x):
    return x.view(-1).view(sw.uint8)


def leaf_with_grad(x):
    leaf = matrix().requires_grad_()
    leaf.grad = x
    return leaf


def view_before_resize(x):
    view = x[0]
    x.resize_(16, 64)
    return view


def buckets_over(x):
    return sw.Buckets.wrap(sw.BucketPlan.make([x]), [x.view(-1)])


def identity(x):
    return function(lambda _, x: x, None)(x)


def mx_over(x):
    return sw.MxTensor(x.view(sw.float8_e4m3fn), sw.zeros(32, 4, dtype=sw.float8_e8m0fnu))


@pytest.mark.parametrize("start", [matrix, lambda: matrix().detach()])
@pytest.mark.parametrize(
    "hold",
    [
        buckets_over,
        lambda x: buckets_over(x).views[0],
        lambda x: buckets_over(identity(x)),
        lambda x: buckets_over(x.as_strided((32,), (1,), 64)),
        lambda x: buckets_over(sw.GroupedTensor.wrap(LAYOUT, x).values),
        lambda x: sw.EmbeddingTables.wrap(bytes_of(x), [(32, 32)], bits=32),
        mx_over,
        lambda x: mx_over(x).with_scale_layout("padded"),
        lambda x: identity(mx_over(x)),
        lambda x: sw.GroupedTensor.wrap_mx(
            LAYOUT, (x.view(-1)[:256].view(sw.float8_e4m3fn), sw.zeros(32, dtype=sw.uint8))
        ),
        lambda x: sw.repair_attention_operand(x, "mask"),
        lambda x: x[1].requires_grad_(),
        lambda x: function(lambda _, w: x, None)(matrix().requires_grad_()),
        leaf_with_grad,
        view_before_resize,
    ],
)
def test_a_write_is_refused_for_as_long_as_a_holder_would_miss_its_gradient(start, hold):
    x, w = start(), sw.zeros(()).requires_grad_()
    holder, detached = hold(x), hold(x.detach().view(32, 32))
    with pytest.raises(RuntimeError, match="without their gradient"):
        x.copy_(w)
    assert (x.requires_grad, x.sum().item()) == (False, 1024)
    del holder
    x.copy_(w).sum().backward()
    assert w.grad.item() == 1024
    del detached


def test_a_grad_takes_no_values_that_require_a_gradient():
    w = matrix().requires_grad_()
    w.sum().backward()
    with pytest.raises(RuntimeError, match="without their gradient"):
        w.grad.add_(w)
    assert w.grad.add_(w.detach())[0, 0].item() == 2


def test_a_table_is_not_built_over_bytes_that_have_gained_a_gradient():
    x = matrix()
    raw = bytes_of(x)
    x.copy_(matrix().requires_grad_())
    with pytest.raises(RuntimeError, match="requires a gradient"):
        sw.EmbeddingTables.wrap(raw, [(32, 32)], bits=32)


def test_loaded_tensors_take_recorded_writes(tmp_path):
    sw.save_safetensors({"x": matrix()}, tmp_path / "x")
    assert sw.load_safetensors(tmp_path / "x")["x"].copy_(matrix().requires_grad_()).requires_grad


def function(forward, backward):
    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    return type("Custom", (sw.autograd.Function,), methods).apply


def test_a_function_cannot_hide_a_tensor_that_requires_a_gradient():
    w = sw.zeros(1).requires_grad_()
    for forward, args in (lambda _, x: x * w, [w]), (lambda _, items: items[0] * 2, [[w]]):
        with pytest.raises(RuntimeError, match="as an argument of its own"):
            function(forward, lambda _, gradient: gradient)(*args)


@dataclasses.dataclass
class Weights:
    first: object


def in_a_cycle(item):
    items = [item]
    items.append(items)
    return items


@pytest.mark.parametrize("make", [matrix, group, lambda: sw.quantize_mx(matrix())])
@pytest.mark.parametrize(
    "hide",
    [
        lambda w: [w],
        lambda w: (1, "a", None, w),
        lambda w: {w},
        lambda w: {"layers": [{"w": w}]},
        lambda w: collections.deque([w]),
        Weights,
        in_a_cycle,
    ],
)
def test_a_function_refuses_a_container_that_hides_a_gradient(hide, make):
    double = function(lambda _, x, hidden: x * 2, lambda _, gradient: (gradient * 2, None))
    x = sw.zeros(1).requires_grad_()
    with pytest.raises(RuntimeError, match="argument 1 holds a tensor that requires a gradient"):
        double(x, hide(make().requires_grad_()))
    double(x, hide(make())).backward()
    assert x.grad.tolist() == [2]


@pytest.mark.parametrize(
    "write",
    [lambda g: g.mul_(3), lambda g: sw.mul(g, 3, out=g), lambda g: g.detach()[:].fill_(0)],
)
def test_a_backward_cannot_write_to_its_gradient(write):
    triple = function(lambda _, x: x * 3, lambda _, gradient: write(gradient))
    x, y = sw.zeros(2).requires_grad_(), sw.zeros(2).requires_grad_()
    with pytest.raises(RuntimeError, match="Custom: it must not write to a gradient"):
        ((y * 1 + triple(x)) * 2).sum().backward()
    assert (x.grad, y.grad) == (None, None)


@pytest.mark.parametrize("hand_over", [lambda t: t, lambda t: t[:], lambda t: t.__dlpack__()])
def test_a_backward_may_return_a_buffer_that_it_uses_again(hand_over):
    scratch = sw.zeros(2)
    same = function(lambda _, x: x * 1, lambda _, gradient: hand_over(scratch.copy_(gradient)))
    x = sw.zeros(2).requires_grad_()
    (same(x) * 2 + same(same(x)) * 5).sum().backward()
    assert x.grad.tolist() == [7, 7]


@pytest.mark.parametrize("dtype", [sw.uint8, sw.float16])
def test_an_earlier_view_as_another_dtype_stops_being_a_constant_with_its_base(dtype):
    base, w = sw.zeros(2), sw.empty(2).fill_(3).requires_grad_()
    raw = base.view(dtype)
    raw.fill_(0)
    base.copy_(w)
    for use in (
        lambda: raw.fill_(0),
        lambda: raw[:1].mul_(0),
        lambda: raw.view(sw.float32),
        lambda: raw.sum().backward(),
        raw.__dlpack__,
    ):
        with pytest.raises((RuntimeError, ValueError), match=r"gradient|written to since"):
            use()
    (base * w).sum().backward()
    assert w.grad.tolist() == [6, 6]


KEYS = [slice(0, 4), slice(0, 2), slice(2, 4), slice(1, 3), slice(None, None, -1)]


@pytest.mark.parametrize("source", ["new", "argument", "constant"])
def test_results_that_share_memory_get_the_right_gradient_or_an_error(source):
    """The function gives three slices of one tensor whose derivative is 1. Then one is scaled."""
    right = 0
    for keys, written, used in itertools.product(
        itertools.product(KEYS, repeat=3), range(4), range(3)
    ):

        def forward(_, h, constant, keys=keys):
            whole = {"new": h.clone(), "argument": h, "constant": constant}[source]
            return tuple(whole[key] for key in keys)

        def backward(_, *gradients, keys=keys):
            total = sw.zeros(4)
            for key, gradient in zip(keys, gradients, strict=True):
                total[key].add_(gradient)
            return total, None

        x = sw.empty(4).fill_(1).requires_grad_()
        h, constant = x * 1, sw.empty(4).fill_(1)
        results = function(forward, backward)(h, constant)
        try:
            [*results, constant if source == "constant" else h][written].mul_(10)
            results[used].sum().backward()
        except RuntimeError:
            continue
        right += 1
        assert x.grad[keys[used]].tolist() == results[used].tolist(), (keys, written, used)
    assert right > 500 or source != "new"


@pytest.mark.parametrize("buffer", [matrix, lambda: RECEIVERS[1]().views[0]])
def test_a_result_in_a_buffer_that_forward_used_again_passes_no_stale_gradient(buffer):
    scratch = buffer()
    same = function(lambda _, x: scratch.copy_(x)[:], lambda _, gradient: gradient)
    x, y = matrix().requires_grad_(), matrix().requires_grad_()
    first = same(x)
    in_time = first.sum()
    (in_time + same(y).sum()).backward()
    assert (x.grad[0, 0].item(), y.grad[0, 0].item()) == (1, 1)
    with pytest.raises(RuntimeError, match="written to since"):
        first.sum().backward()


def test_a_result_that_forward_only_saved_is_no_view():
    def forward(ctx, x):
        ctx.save_for_backward(y := x * 1)
        return y

    result = function(forward, None)(matrix().requires_grad_())
    assert result._base is None
    assert result.add_(matrix().requires_grad_()).requires_grad


def test_an_argument_that_forward_overwrote_passes_no_stale_gradient():
    double = function(lambda _, x: x.mul_(2), lambda _, gradient: gradient * 2)
    x = sw.zeros(1).requires_grad_()
    h = x * 1
    double(double(h)).backward()
    assert x.grad.tolist() == [4]
    with pytest.raises(RuntimeError, match="Custom: it overwrote an argument"):
        h.backward()
