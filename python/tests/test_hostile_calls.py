"""No call crashes the interpreter."""

import random
from collections import Counter

import pytest

import stridewise as sw

REFUSALS = (TypeError, ValueError, IndexError, RuntimeError)

# These have tests of their own, or pass their arguments on to NumPy.
LEFT_OUT = {"__new__", "__init__", "__array__", "set_num_threads", "save_safetensors"}

# Each is tiny, or far too large to allocate: no call may take long.
INTEGERS = [0, 0, 1, 1, -1, 2, 3, -2, 32, 2**50, 2**62, 2**63 - 1, -(2**63), 2**64]


class Liar:
    def __dlpack__(self, **_):
        return None

    def __index__(self):
        return None

    def __float__(self):
        raise ValueError

    itemsize = 4


def draw_tensor(rng):
    x = sw.zeros(2, 32, dtype=rng.choice([sw.float32, *sw.dtype]))
    x.requires_grad_(x.dtype == sw.float32 and rng.random() < 0.5)
    view = rng.choice(
        [
            x,
            x[0, 0],
            x[:0],
            x.flip(0, 1),
            x.unfold(1, 4, 1),
            x.expand(2**50, 2, 32),
            x.as_strided([1, 2], [rng.choice([2**63 - 1, -(2**63)]), 1]),
            x.as_strided([2**50, 0, 3], [2**62, -(2**63), 2**62], 2**63 - 2),
            x.view([1] * 15 + [64]),
        ]
    )
    if rng.random() < 0.15:
        x.untyped_storage().resize_(0)
    return view


def draw_quantized(rng):
    """An MxTensor, a group or a group's layout."""
    layout = sw.GroupLayout.varying_first(rng.choice([[2], [0, 1], [0]]), 32, capacity_rows=2)
    group = sw.GroupedTensor.wrap(layout, sw.zeros(2, 32).requires_grad_(rng.random() < 0.3))
    packed = group.quantize_mx(direction=rng.choice(["rowwise", "columnwise"]))
    drawn = rng.choice([layout, group, packed, packed[0], packed[0].mT])
    if rng.random() < 0.15:
        rng.choice([group, packed]).release()
    return drawn


def draw_container(rng):
    """Tables, buckets, an operand of attention, or the plan of one."""
    members = [sw.zeros(2, 32), sw.zeros(0, 32)]
    tables = sw.EmbeddingTables.quantize(members, bits=rng.choice([32, 8, 2]))
    plan = sw.BucketPlan.make(members)
    buckets = sw.Buckets.zeros(plan)
    if rng.random() < 0.15:
        for part in buckets.flats[0], tables.split_embedding_weights_with_scale_bias(0)[0][0]:
            part.untyped_storage().resize_(0)
    operand = sw.AttentionOperand.unrealized((2, 32), sw.float16)
    return rng.choice([tables, plan, buckets, operand, sw.plan_attention_operand(operand, "mask")])


def draw_argument(rng):
    kind = rng.random()
    if kind < 0.4:
        return rng.choice(INTEGERS)
    if kind < 0.55:
        return rng.choices(INTEGERS, k=rng.choice([0, 1, 2, 2, 3, 17]))
    if kind < 0.67:
        return draw_tensor(rng)
    if kind < 0.72:
        return rng.choice([draw_quantized, draw_container])(rng)
    if kind < 0.8:
        return tuple(draw_argument(rng) for _ in range(rng.randint(0, 3)))
    if kind < 0.85:
        return slice(*rng.choices([None, *INTEGERS], k=3))
    others = [None, ..., True, 0.5, float("nan"), "", "\udc80", "\N{SNOWMAN}" * 99, b"x", "e5m2"]
    return rng.choice([*others, sw.int8, sw.bfloat16, Liar(), Liar, range(2**60), {}, sw.Tensor])


def callables(owner):
    own = vars(owner if owner is sw else type(owner))
    return [name for name in own if name not in LEFT_OUT and callable(own[name])]


def test_random_arguments_give_a_result_or_a_refusal():
    keywords = ["dim", "dtype", "out", "size", "copy", "max_version", "dl_device", "element"]
    outcomes = Counter()
    for seed in range(100_000):
        rng = random.Random(seed)
        tensor = draw_tensor(rng)
        owner = rng.choices([tensor, sw, tensor.untyped_storage(), None], [20, 10, 1, 12])[0]
        owner = rng.choice([draw_quantized, draw_container])(rng) if owner is None else owner
        name = rng.choice(callables(owner) or ["__repr__"])
        args = [draw_argument(rng) for _ in range(rng.choice([0, 1, 1, 1, 2, 2, 3]))]
        kwargs = {rng.choice(keywords): draw_argument(rng)} if rng.random() < 0.15 else {}
        try:
            result = getattr(owner, name)(*args, **kwargs)
        except REFUSALS:
            outcomes["refused"] += 1
        else:
            outcomes["accepted"] += 1
            assert repr(result)
    assert min(outcomes["accepted"], outcomes["refused"]) > 5000


def test_an_endless_sum_is_refused():
    endless = sw.zeros(1).expand(2**50)
    for call in endless.sum, lambda: endless @ endless:
        with pytest.raises(ValueError, match=r"more than 2\^40"):
            call()


@pytest.mark.parametrize("cls", [sw.Tensor, sw.Storage, sw.GroupedTensor, sw.GroupLayout])
def test_there_are_no_uninitialised_instances(cls):
    for make in cls, lambda: cls.__new__(cls), lambda: object.__new__(cls):
        with pytest.raises(TypeError):
            make()
    with pytest.raises(TypeError):
        type("Subclass", (cls,), {})


@pytest.mark.filterwarnings("ignore:nanobind")
def test_an_uninitialised_mx_tensor_is_refused():
    mx = sw.MxTensor.__new__(sw.MxTensor)
    for use in mx.dequantize, lambda: mx.data, lambda: sw.quantize_mx(sw.zeros(32), out=mx):
        with pytest.raises(TypeError):
            use()


@pytest.mark.parametrize("cls", [sw.Tensor, sw.Storage, sw.MxTensor, sw.GroupedTensor])
def test_a_method_refuses_the_wrong_receiver(cls):
    for name, member in vars(cls).items():
        method = member.fget if isinstance(member, property) else member
        if callable(method) and name not in ("__new__", "from_tensors", "empty", "wrap", "wrap_mx"):
            for receiver in None, 3:
                for args in (), (1,):
                    with pytest.raises(TypeError):
                        method(receiver, *args)


def test_an_instance_cannot_be_forged():
    tensor = sw.zeros(1)
    with pytest.raises(TypeError):
        tensor.__class__ = sw.Storage
    with pytest.raises(TypeError):
        tensor.__reduce_ex__(2)  # The default, which would give an instance that holds nothing.


def test_arguments_may_change_things_while_they_are_read():
    tensor = sw.zeros(4)
    sizes = []

    class Meddler:
        def __index__(self):
            sizes.clear()
            tensor.resize_(1).untyped_storage().resize_(0)
            return 2

    sizes += [Meddler(), 2]
    view = tensor.view(sizes)
    assert view.shape == (2, 2)
    with pytest.raises(RuntimeError, match="released"):
        view.tolist()
