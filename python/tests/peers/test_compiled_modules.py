"""PyTorch code that holds our objects can be compiled, copied and saved."""

import copy
import io
import logging
import pickle

import pytest
import torch
from torch._dynamo.testing import CompileCounter

import stridewise as sw


@pytest.fixture(autouse=True)
def _dynamo_is_fresh_and_silent(caplog, recwarn):
    torch._dynamo.reset()
    loggers = [logging.getLogger(name) for name in ("torch._dynamo", "torch._inductor")]
    for logger in loggers:  # They do not propagate.
        logger.addHandler(caplog.handler)
    yield
    for logger in loggers:
        logger.removeHandler(caplog.handler)
    records = caplog.get_records("call")
    assert [each.getMessage() for each in records if each.levelno >= logging.WARNING] == []
    # PyTorch's own imports warn of deprecations.
    assert [str(w.message) for w in recwarn if w.category is not DeprecationWarning] == []


def random(*shape):
    return sw.from_dlpack(torch.randn(shape))


class Square(sw.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x

    @staticmethod
    def backward(ctx, gradient):
        return gradient * ctx.saved_tensors[0] * 2


class Layer(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(32, 32)
        self.weight = sw.quantize_mx(random(32, 32), format="nvfp4")
        self.transposed = self.weight.mT
        self.scale = random(2, 32).clone()
        self.row = self.scale[1].flip(0)
        self.tables = sw.EmbeddingTables.quantize([random(5, 32)], bits=4)
        self.experts = sw.GroupedTensor.from_tensors([random(1, 32), random(3, 32)]).quantize_mx()
        self.buckets = sw.Buckets.zeros(sw.BucketPlan.make(list(self.parameters())))
        self.result_type = sw.float32

    def forward(self, x):
        y = sw.matmul(x.sin(), self.transposed, out_dtype=self.result_type)
        bag = self.tables.lookup(torch.tensor([0, 3]), torch.tensor([0, 2]))
        expert = self.experts[0].dequantize()
        z = sw.add(y.mul_(self.row), sw.add(bag, expert))
        return self.linear(torch.from_dlpack(z).cos()) * len(self.tables)


def test_a_module_under_the_default_compiler():
    layer = Layer()
    compiled = torch.compile(layer)
    for rows in 4, 4, 7:
        x = torch.randn(rows, 32)
        got, wanted = compiled(x), layer(x)
        torch.testing.assert_close(got, wanted)
        gradients = [torch.autograd.grad(y.sum(), layer.linear.weight) for y in (got, wanted)]
        torch.testing.assert_close(*gradients)
        # Neither the values nor the objects may have become constants of a graph.
        layer.scale.mul_(2)
        layer.tables = sw.EmbeddingTables.quantize([random(5, 32)], bits=8)


def test_the_code_around_a_method_is_compiled():
    def function(x, w):
        x = x.sin()
        total = w.sum()
        return x.cos() + torch.from_dlpack(total)

    counter, x, w = CompileCounter(), torch.randn(3), random(3)
    assert torch.compile(function, backend=counter)(x, w).equal(function(x, w))
    assert counter.op_count == 3


def gradient_of_square(x):
    leaf = sw.from_dlpack(x).requires_grad_()
    Square.apply(leaf).sum().backward()
    return leaf.grad


def through_buckets(buckets, x):
    bias = x[0].clone()
    buckets.pack([None, bias])
    buckets.flats[0].mul_(3)
    buckets.unpack([None, bias])
    return bias + 1


def written_in_place(x):
    y = x + 1
    before = y * 2
    sw.from_dlpack(y)[1:] = 5
    return before + y


USES = {
    "methods": lambda m, x: m.scale.transpose(0, 1).narrow(0, 1, x.shape[0]).sum().item(),
    "a bound method": lambda m, x: [*map(m.scale.select, [0, 1], [1, 2])],
    "an unbound method": lambda m, x: sw.Tensor.sum(m.scale),
    "properties": lambda m, x: (x * m.weight.shape[0], m.weight.format, m.row.dtype.itemsize),
    "operators": lambda m, x: (-m.row * 2 + x) @ m.weight.mT,
    "keys": lambda m, x: (m.scale[1, ::-2], m.weight[:16], m.experts[1]),
    "loops": lambda m, x: [x * row[0].item() for row in m.scale if row[1]],
    "comparisons": lambda m, x: (m.experts.layout == m.experts.layout, m.row.dtype == sw.float32),
    "a constructor": lambda m, x: sw.MxTensor(*(lambda q: (q.data, q.scales))(sw.quantize_mx(x))),
    "a static method": lambda m, x: sw.GroupedTensor.from_tensors([x, x[1:]]).values,
    "attention": lambda m, x: sw.scaled_dot_product_attention(x, x, x, is_causal=True),
    "a plan": lambda m, x: sw.plan_attention_operand(x[:, 1:], "mask").store(x[:, 1:]),
    "buckets": lambda m, x: through_buckets(m.buckets, x),
    "a write": lambda m, x: written_in_place(x),
    "a function": lambda m, x: gradient_of_square(x),
    "a copy": lambda m, x: (copy.deepcopy(m.row), copy.copy(m.weight)),
    "sharding": lambda m, x: sw.local_layout(x.shape, None, 2, [sw.Shard(0)], 1),
    "cost": lambda m, x: sw.cost.estimate(
        sw.cost.copy(sw.cost.TensorSpec(x.shape, x.dtype)), "H100"
    ),
}


def plain(value):
    if isinstance(value, tuple | list):
        return [plain(item) for item in value]
    if isinstance(value, sw.MxTensor):
        value = value.dequantize()
    return value.tolist() if isinstance(value, sw.Tensor | torch.Tensor) else value


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_a_function_that_receives_and_returns_our_objects(use):
    def function(layer, x):
        return use(layer, x * 2), x + 1

    # Only Dynamo sees our objects, and this backend spares the C++ compiler.
    compiled = torch.compile(function, backend="aot_eager")
    for rows in 4, 4, 5, 6:
        layer, x = Layer(), torch.randn(rows, 32)
        assert plain(compiled(layer, x)) == plain(function(layer, x))


def test_a_refusal_passes_through():
    w = random(3)
    with pytest.raises(IndexError, match="dimension"):
        torch.compile(lambda x: w.select(x.ndim, 0), backend="eager")(torch.ones(1))


def saved_and_loaded(value):
    file = io.BytesIO()
    torch.save(value, file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, saved_and_loaded])
def test_a_copy_of_a_module_is_the_same_and_apart(duplicate):
    layer, x = Layer(), torch.randn(4, 32)
    again, wanted = duplicate(layer), layer(x)
    layer.scale.fill_(0)
    layer.tables.buffer.fill_(0)
    assert again(x).equal(wanted)
    assert again.transposed.mT is again.weight
    assert sw.shares_memory(again.row, again.scale)
    assert torch.compile(again, backend="eager")(x).equal(wanted)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, saved_and_loaded])
def test_a_leaf_is_copied_as_pytorch_copies_one(duplicate):
    def observed(leaf):
        (leaf * 3).sum().backward()
        again = duplicate(leaf)
        grad = None if again.grad is None else again.grad.tolist()
        return again.requires_grad, again.is_leaf, grad, again.data_ptr() == leaf.data_ptr()

    assert observed(sw.zeros(2).requires_grad_()) == observed(torch.zeros(2, requires_grad=True))


def test_memory_that_pytorch_has_freed_is_not_read():
    theirs = torch.ones(4)
    ours = sw.from_dlpack(theirs)
    theirs.untyped_storage().resize_(0)
    for duplicate in copy.deepcopy, pickle.dumps:
        with pytest.raises(RuntimeError, match="moved or freed"):
            duplicate(ours)
