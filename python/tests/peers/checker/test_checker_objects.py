"""The checker finds tensors wherever they are held, and replaces them only in copies."""

import collections
import dataclasses
import functools
import types
from collections.abc import Mapping

import numpy as np
import pytest
import torch

from stridewise.testing import assert_layouts, check_layouts
from stridewise.testing._arguments import Arguments, Unreached, results_of

X = torch.arange(1.0, 13.0).view(3, 4)


def packed(x):
    """Takes any layout for the dense one."""
    return x.as_strided(x.shape, (x.shape[1], 1)) + 0


@dataclasses.dataclass(frozen=True, slots=True)
class Frozen:
    w: object

    def __post_init__(self):
        object.__setattr__(self, "w", self.w.contiguous())


class Plain:
    def __init__(self, w):
        self.w, self.me, self.calls = w, self, []

    def __copy__(self):
        raise AssertionError

    def apply(self, x):
        self.calls.append(1)
        self.last = self._cache = x + self.w


class Slotted:
    __slots__ = ("__w", "unset")

    def __init__(self, w):
        self.__w = w

    def get(self):
        return self.__w


class Archive(Mapping):
    def __getitem__(self, key):
        return X.clone()

    def __iter__(self):
        return iter(["w"])

    def __len__(self):
        return 1


class Image(torch.Tensor):
    pass


class Scaled(torch.Tensor):
    def __new__(cls, codes):
        return torch.Tensor._make_wrapper_subclass(cls, codes.shape)

    def __init__(self, codes):
        self.codes = codes

    def __tensor_flatten__(self):
        return ["codes"], None

    @staticmethod
    def __tensor_unflatten__(inner, context, size, stride):
        return Scaled(inner["codes"])

    @classmethod
    def __torch_dispatch__(cls, func, types, args, kwargs=None):
        raise NotImplementedError(func)


def linear():
    module = torch.nn.Linear(4, 3, bias=False)
    module.weight.data = X.clone()
    return module


def tagged():
    carrier = torch.ones(2)
    carrier.w = X
    return carrier


def with_gradient():
    parameter = torch.nn.Parameter(X + 1)
    parameter.grad = X
    return parameter


# The holder, the name of its tensor, and how to get that.
HOLDERS = {
    "state_dict": (linear().state_dict(), "h['weight']", lambda h: h["weight"]),
    "defaultdict": (collections.defaultdict(list, w=X), "h['w']", lambda h: h["w"]),
    "UserDict": (collections.UserDict(w=X), "h['w']", lambda h: h["w"]),
    "ChainMap": (collections.ChainMap({}, {"w": X}), "h['w']", lambda h: h["w"]),
    "proxy": (types.MappingProxyType({"w": X}), "h['w']", lambda h: h["w"]),
    "archive": (Archive(), "h['w']", lambda h: h["w"]),
    "deque": (collections.deque([X], 2), "h[0]", lambda h: h[0]),
    "named tuple": (collections.namedtuple("Pair", "n w")(1, X), "h[1]", lambda h: h.w),
    "struct": (torch.return_types.max((X, 1)), "h[0]", lambda h: h.values),
    "dataclass": (Frozen(X), "h.w", lambda h: h.w),
    "cycle": (Plain(X), "h.w", lambda h: h.me.me.w),
    "slots": (Slotted(X), "h._Slotted__w", lambda h: h.get()),
    "method": (Slotted(X).get, "h._Slotted__w", lambda h: h()),
    "namespace": (types.SimpleNamespace(a=[{"w": X}]), "h.a[0]['w']", lambda h: h.a[0]["w"]),
    "partial": (functools.partial(lambda w: w, w=X), "h.keywords['w']", lambda h: h()),
    "module": (torch.nn.Sequential(linear()), "h.0.weight", lambda h: h[0].weight.detach()),
    "subclass": (X.as_subclass(Image), "h", lambda h: h if type(h) is Image else None),
    "wrapper": (Scaled(X), "h.codes", lambda h: h.codes),
    "attribute": (tagged(), "h.w", lambda h: h.w),
    "gradient": (with_gradient(), "h._grad", lambda h: h.grad),
}


@pytest.mark.parametrize("kind", HOLDERS)
def test_a_held_tensor_is_varied_in_a_copy(kind):
    holder, name, get = HOLDERS[kind]
    arguments = Arguments(lambda h: None, [holder], {})
    assert (arguments.examples[-1].name, arguments.unreached) == (name, [])
    other = X.T.contiguous().T
    tensors = [each.value.detach().clone() for each in arguments.examples[:-1]]
    (copy,) = arguments.bind([*tensors, other]).args
    assert (get(copy).data_ptr(), get(copy).stride()) == (other.data_ptr(), (1, 3))
    assert get(holder).stride() == (4, 1)


@pytest.mark.parametrize("kind", ["state_dict", "dataclass", "subclass", "wrapper"])
def test_its_fault_is_found_and_reproduced(kind):
    holder, name, get = HOLDERS[kind]

    def fn(h):
        return packed(get(h))

    failure = check_layouts(fn, [holder], skip=["huge"], combinations=0).failures[0]
    assert failure.operands[0].name == name
    with pytest.raises(AssertionError, match="FAILED"):
        exec(failure.reproducer, {"fn": fn, "args": [holder]})
    assert_layouts(lambda h: get(h) + 1, [holder], combinations=0)


def test_faults_in_a_module_its_gradients_and_its_results():
    class Layer(torch.nn.Linear):
        def forward(self, x):
            self.norm = packed(self.table)
            return types.SimpleNamespace(y=x @ self.weight.T)

    layer = Layer(4, 3, bias=False)
    layer.register_buffer("table", X.clone())
    report = check_layouts(layer, [X + 1], skip=["huge"], combinations=0)
    assert list(report.coverage) == [
        "x",
        "self.weight",
        "self.table",
        "grad(result.y)",
        "grad(self.weight.grad)",
    ]
    assert {(it.operands[0].name, it.tensor) for it in report.failures if it.tensor} == {
        ("self.table", "self.norm")
    }
    assert_layouts(layer, [X + 1], fixed=["self.table"], combinations=0)


def test_subclasses_of_numpy_keep_their_class_and_their_mask():
    masked = np.ma.masked_less(X.numpy(), 3)
    arguments = Arguments(lambda h: None, [masked], {})
    assert [each.name for each in arguments.examples] == ["h", "h._mask"]
    (copy,) = arguments.bind([np.asfortranarray(each.value) for each in arguments.examples]).args
    assert (copy.sum(), copy.strides, copy.mask.strides) == (75, (4, 12), (1, 3))


def test_a_module_or_a_method_as_the_function():
    norm = torch.nn.BatchNorm1d(4)
    for fn in norm, norm.forward:
        arguments = Arguments(fn, [X], {})
        held = {each.name: each.held for each in arguments.examples}
        assert held == {"input": False} | {f"self.{name}": True for name in norm.state_dict()}
        tensors = [each.value.detach().clone() for each in arguments.examples]
        call = arguments.bind(tensors)
        call.fn(*call.args)
        assert tensors[3].tolist() == pytest.approx([0.5, 0.6, 0.7, 0.8])
        assert norm.running_mean.tolist() == [0] * 4


def test_an_optimizer_keeps_its_state_by_the_new_parameters():
    optimizer = torch.optim.SGD([with_gradient()], lr=1, momentum=0.5)
    optimizer.step()
    arguments = Arguments(optimizer.step, [], {})
    tensors = [each.value.detach().clone() for each in arguments.examples]
    assert len(tensors) == 3
    arguments.bind(tensors).fn()
    (parameter,) = optimizer.param_groups[0]["params"]
    assert torch.equal(parameter, torch.ones(3, 4))
    assert any(torch.equal(each, 1 - 1.5 * X) for each in tensors)


def test_what_the_function_stores_stays_in_the_copy_and_is_a_result():
    holder = Plain(X)
    arguments = Arguments(holder.apply, [X.as_subclass(Image) + 1], {})
    tensors = [each.value.clone() for each in arguments.examples]
    call = arguments.bind(tensors)
    call.fn(*call.args)
    assert [name for name, _ in arguments.stored(call, tensors)] == ["self.last"]
    assert (holder.calls, hasattr(holder, "last")) == ([], False)


class Finalized(Plain):
    def __del__(self):
        pass


def closed():
    holder = Plain(X)
    holder.get = lambda: holder.w
    return holder


@pytest.mark.parametrize(
    ("holder", "reason"),
    [
        (iter([X]), "h was not varied, because a list_iterator cannot be copied"),
        ((each for each in [X]), "h was not varied, because a generator cannot be copied"),
        (Finalized(X), "h was not varied, because a copy of a Finalized would run its __del__"),
        (closed(), "h was not varied, because h.get is bound to the original"),
        (Plain(X.to_sparse()), "h.w was not varied, because it is sparse"),
        (Plain(X.to("meta")), "h.w was not varied, because it is on meta"),
        ([[] for _ in range(50_001)], "h was not varied, because it holds more than"),
    ],
    ids=range(7),
)
def test_what_cannot_be_reached_is_named(holder, reason):
    (sentence,) = Arguments(lambda h: None, [holder], {}).unreached
    assert sentence.startswith(reason)
    for key in 0, "h":
        arguments = Arguments(lambda h: None, [holder], {}, fixed=[key])
        assert (arguments.unreached, arguments.examples) == ([], [])


def test_what_holds_no_tensor_is_passed_as_it_is():
    others = [iter([1]), np.random.default_rng(0), torch.Generator(), Plain(1), np.add, X.dtype]
    arguments = Arguments(torch.add, [X, *others], {})
    assert arguments.unreached == []
    assert list(map(id, arguments.bind([X]).args[1:])) == list(map(id, others))
    with pytest.raises(ValueError, match="'y' is fixed, but holds no tensor"):
        Arguments(torch.add, [X], {}, fixed=["y"])


def test_results_inside_objects():
    holder = Plain(X)
    holder.loss, holder.address = 0.5, id(X)
    masked = np.ma.masked_less(X.numpy(), 3)
    value = [holder, Scaled(X + 1), Frozen(X + 2), {"n": 3}, masked, iter([X]), X]
    found = dict(results_of(value, "r"))
    names = "r[0].w r[0].loss r[1].codes r[2].w r[3]['n'] r[4] r[4].mask r[5] r[6]"
    assert list(found) == names.split()
    assert isinstance(found["r[5]"], Unreached)


def test_an_autograd_function_has_the_names_and_the_flags_of_its_forward():
    class Double(torch.autograd.Function):
        @staticmethod
        def forward(context, x, in_place=True):
            return 2 * x

        @staticmethod
        def backward(context, gradient):
            return gradient.mul_(2), None

    class Layer(torch.nn.Module):
        def forward(self, x):
            return Double.apply(x)

    x, layer = X.clone().requires_grad_(), Layer()
    assert check_layouts(Double.apply, [x], only={}).roles["x"] == "input"
    for allowed in True, False:
        layer.in_place = allowed
        for call in (Double.apply, [x, allowed]), (Layer.forward, [layer, x]):
            kinds = [each.kind for each in check_layouts(*call, only={}).failures]
            assert kinds == ["changed_input"] * (not allowed)
