"""A pickle or a copy of an object is that object: its layout, its values and what it shares."""

import copy
import copyreg
import dataclasses
import io
import pickle
import random
import re
from collections import Counter
from pathlib import Path

import pytest

import stridewise as sw
from stridewise import _pickling, cost

STORED = Path(__file__).parent / "stored" / "pickle_1" / "objects.pickle"


def through_pickle(protocol):
    return lambda value: pickle.loads(pickle.dumps(value, protocol))


DEEP = {f"protocol {n}": through_pickle(n) for n in range(2, pickle.HIGHEST_PROTOCOL + 1)}
DEEP["deepcopy"] = copy.deepcopy
deep = pytest.mark.parametrize("duplicate", DEEP.values(), ids=DEEP)
any_copy = pytest.mark.parametrize("duplicate", [*DEEP.values(), copy.copy], ids=[*DEEP, "copy"])


def numbers(*shape):
    """Small integers, which differ from row to row."""
    tensor = sw.empty(shape)
    rows = tensor.view(-1, shape[-1])
    for j in range(shape[-1]):
        rows[:, j] = j % 7 - 3
    for i, row in enumerate(rows):
        row.add_(i % 5)
    return tensor


def facts(value):
    """All that a user can see of `value`, apart from its addresses."""
    match value:
        case sw.Tensor():
            packed = sw.empty(value.numel(), dtype=value.dtype)
            packed.view(value.shape).copy_(value.detach())
            data = packed.view(sw.uint8).tolist()
            layout = value.shape, value.stride(), value.storage_offset()
            return value.dtype, layout, data, value.requires_grad, facts(value.untyped_storage())
        case sw.Storage():
            return value.nbytes(), "read-only" in repr(value)
        case sw.MxTensor():
            plain = value.detach()
            parts = plain.data, plain.scales, plain.tensor_scale, plain.dequantize()
            return repr(value), value.format, facts(parts)
        case sw.TransposedMx():
            return "transposed", facts(value.mT)
        case sw.GroupedTensor():
            forms = []
            for direction in ["rowwise", "columnwise"] if value.quantized else [None]:
                try:
                    forms.append(facts(value.detach().split(direction)))
                except ValueError:
                    forms.append(None)
            return repr(value), value.layout, forms
        case sw.EmbeddingTables():
            tables = [value.dequantize(i) for i in range(len(value))]
            described = value.shapes, value.offsets, value.feature_table_map
            return described, facts([value.buffer, value.state_dict(), tables])
        case sw.BucketPlan():
            buckets = sw.Buckets.zeros(value)
            shard = buckets.shard(0, 0) if value.buckets else None
            return value.buckets, value.offsets, value.lengths, facts([buckets.views, shard])
        case sw.Buckets():
            return facts([value.plan, value.flats, value.views])
        case sw.AttentionOperand():
            rules = "kernel", "inductor", "inductor_cpu"
            plans = [sw.plan_attention_operand(value, "mask", rules=each) for each in rules]
            return repr(value), facts(plans)
        case sw.AttentionOperandPlan():
            names = [name for name in dir(value) if not name.startswith("_") and name != "store"]
            return [getattr(value, name) for name in names]
        case cost.DeviceProfile():
            return value.to_json()
        case cost.Operation():
            try:
                return cost.estimate(value, "B200", mesh=2)
            except ValueError as error:
                return str(error)
        case dict():
            return {key: facts(item) for key, item in value.items()}
        case list() | tuple():
            return type(value), [facts(item) for item in value]
        case _ if dataclasses.is_dataclass(value):
            return type(value), facts(vars(value))
    return value


def tensors():
    x = numbers(4, 6)
    return {
        "dense": x,
        "flipped": x.flip(0, 1)[1:, ::2],
        "expanded": x[2].expand(3, 6),
        "overlapping": x.unfold(1, 3, 1),
        "scalar": x[3, 5],
        "empty": x.as_strided([0, 3], [-7, 2**40], 1000),
        "bytes": x.view(sw.uint8)[1:, 1::3],
        "no storage": sw.zeros(0),
        "leaf": numbers(2, 3).mT.requires_grad_(),
        "storage": x.untyped_storage(),
        "dtype": sw.bfloat16,
    }


def quantized():
    x = numbers(4, 32)
    group = sw.GroupedTensor.wrap(sw.GroupLayout.varying_first([1, 0, 2], 32, 4), x)
    return {
        "mx": sw.quantize_mx(x, scale_layout="swizzled"),
        "nvfp4 rows": sw.quantize_mx(x, format="nvfp4")[1:3],
        "transposed": sw.quantize_mx(x, format="fp8_tensor").mT,
        "uniform": sw.GroupLayout.uniform(2, 3, 4),
        "no members": sw.GroupLayout.uniform(0, 3, 4),
        "varying first": sw.GroupLayout.varying_first([3, 3], 4, 7),
        "varying last": sw.GroupLayout.varying_last(3, [4, 4], 9),
        "varying both": sw.GroupLayout.varying_both([3, 3], [4, 4], 30),
        "group": group,
        "nvfp4 group": group.quantize_mx(format="nvfp4"),
        "columnwise group": group.quantize_mx(direction="columnwise", element="e5m2"),
        "group both ways": group.quantize_mx_both_ways(scale_layout="padded"),
        "group with a copy": group.quantize_mx().requantize_columnwise(scale_layout="swizzled"),
    }


def containers():
    tables = sw.EmbeddingTables.quantize(
        [numbers(3, 8), numbers(2, 4), numbers(2, 4)],
        bits=[4, "fp8", 8],
        row_alignment=3,
        cacheline_alignment=False,
        feature_table_map=[2, 0, 1, 0],
        names=["users", "items", "places"],
        fp8_exponent_bits=5,
        fp8_exponent_bias=13,
    )
    maps = [sw.zeros(length, dtype=sw.int64).fill_(1) for length in (5, 0, 2)]
    members = [numbers(3), numbers(4).to(sw.bfloat16), numbers(2, 3).mT, sw.zeros(0, 2), numbers(1)]
    plan = sw.BucketPlan.make(
        members, size_limits=[20], member_alignment=16, world_size=3, order=[4, 2, 0, 1, 3], alone=0
    )
    buckets = sw.Buckets.zeros(plan)
    buckets.pack(members)
    return {
        "tables": tables,
        "pruned": tables.with_index_remapping(maps),
        "plan": plan,
        "plan of nothing": sw.BucketPlan.make([]),
        "buckets": buckets,
    }


def descriptions():
    realized = sw.AttentionOperand.realized((2, 1, 5, 16), (80, 80, 16, 1), "float16", 8, 4098)
    lazy = sw.AttentionOperand.unrealized((5, 16), "float16")
    x = cost.TensorSpec((256, 128), sw.bfloat16, placements=[sw.Shard(0)])
    w = cost.TensorSpec((128, 64), sw.bfloat16, (1, 128))
    x8, w8 = (dataclasses.replace(spec, dtype=sw.float8_e4m3fn) for spec in (x, w))
    query, key = (cost.TensorSpec((2, heads, 64, 32), sw.float16) for heads in (4, 2))
    mask = cost.TensorSpec((64, 64), sw.bool, (1, 64))
    experts = cost.TensorSpec((2, 128, 64), sw.float8_e4m3fn, (8192, 1, 128), [sw.Shard(0)])
    return {
        "realized": realized,
        "reshaped": realized.expand(2, 3, 5, 16).reshape(2, 15, 16),
        "unrealized": lazy,
        "lazy view": lazy.slice(0, 1, 5, 2).permute(1, 0),
        "kept": sw.plan_attention_operand(sw.zeros(2, 4), "query"),
        "padded": sw.plan_attention_operand(sw.zeros(5, 13).expand(2, 5, 13), "mask"),
        "base stored": sw.plan_attention_operand(lazy.expand(3, 5, 16), "key"),
        "placements": [sw.Shard(1), sw.StridedShard(0, 2), sw.Replicate(), sw.Partial("max")],
        "shard": sw.local_layout((5, 4), None, 2, [sw.Shard(0)], 1),
        "profile": cost.DeviceProfile.from_json('{"base": "A100", "name": "ours"}'),
        "spec": w,
        "matmul": cost.matmul(x, w, dtype=sw.bfloat16),
        "scaled_mm": cost.scaled_mm(x8, w8, scaling="row", dtype=sw.float32),
        "grouped_mm": cost.grouped_mm(x8, experts, mx=True, dtype=sw.float32),
        "attention": cost.attention(query, key, key, mask, enable_gqa=True),
        "causal": cost.attention(query, query, query, is_causal=True, causal_corner="lower_right"),
        "lookup": cost.embedding_lookup(
            (99, 8), cost.TensorSpec((4, 3), int), bits=4, placements=["S(0)"], row_alignment=128
        ),
        "quantize": cost.quantize_mx(w, element="e2m1", scale_layout="swizzled"),
        "copy": cost.copy(x, dtype=sw.float32, stride=(1, 256)),
    }


def results():
    ranking = cost.rank_linear_strategies(256, 256, 256, "B200", 2, precision="mxfp8")
    operation = descriptions()["matmul"]
    moved = cost.estimate_redistribution(descriptions()["spec"], ["S(0)"], "H100", 2)
    return {
        "ranking": ranking,
        "strategy": ranking.strategies[0],
        "estimate": (estimate := cost.estimate(operation, "H100", 2)),
        "shard layout": estimate.shards[0],
        "redistribution": moved,
        "step": moved.steps[0],
        "measurement": cost.Measurement(3, 2.5, 2.0),
    }


def objects():
    """The stored pickle holds these, so an entry may be added, but not changed."""
    return tensors() | quantized() | containers() | descriptions()


@any_copy
def test_every_object_is_as_it_was(duplicate):
    for name, value in (objects() | results()).items():
        again = duplicate(value)
        assert type(again) is type(value), name
        assert facts(again) == facts(value), name


def test_those_are_all_of_the_exported_classes():
    values = objects() | results()
    covered = {type(value) for value in [*values.pop("placements"), *values.values()]}
    exported = [getattr(module, name) for module in (sw, cost) for name in module.__all__]
    assert {each for each in exported if isinstance(each, type)} == covered | {sw.ExportError}


def test_a_stored_pickle_opens():
    stored, wanted = pickle.loads(STORED.read_bytes()), objects()
    assert len(stored) == 48
    for name, value in stored.items():
        assert facts(value) == facts(wanted[name]), name
    assert stored["flipped"].untyped_storage() == stored["storage"]


@any_copy
def test_every_dtype(duplicate):
    for dtype in sw.dtype:
        x = numbers(2, 4).view(dtype).flip(0)
        assert duplicate(dtype) is dtype
        assert facts(duplicate(x)) == facts(x)


def test_every_block_format_direction_and_scale_layout():
    x = numbers(2, 128, 128)
    with pytest.raises(ValueError, match="is not one of") as refusal:
        sw.quantize_mx(x, format="")
    covered = set()
    for format in re.split(r"is not one of |, ", str(refusal.value))[1:]:
        for direction in "rowwise", "columnwise":
            for scale_layout in "compact", "padded", "swizzled":
                options = {"format": format, "direction": direction, "scale_layout": scale_layout}
                try:
                    mx = sw.quantize_mx(x, **options)
                except ValueError:
                    continue
                group = sw.GroupedTensor.wrap(sw.GroupLayout.uniform(2, 128, 128), x)
                values = [mx, mx[1], group.quantize_mx(**options)]
                assert facts(through_pickle(2)(values)) == facts(values), options
                covered.update(options.values())
    assert covered >= {"mxfp8", "mxfp4", "nvfp4", "fp8_128x128", "columnwise", "padded", "swizzled"}


@deep
def test_views_that_are_copied_together_share_a_new_storage(duplicate):
    before = tensors()
    after = duplicate(before)
    after["dense"].fill_(9)
    for name in "dense", "flipped", "expanded", "overlapping", "scalar":
        assert after[name].untyped_storage() == after["storage"]
        assert set(after[name].reshape(-1).tolist()) == {9}
    assert facts(before) == facts(tensors())
    assert not sw.shares_memory(duplicate(before["dense"]), duplicate(before["dense"]))


@deep
def test_two_objects_for_one_storage_stay_one_storage(duplicate):
    x = numbers(3)
    first, tensor, second = duplicate([x.untyped_storage(), x, x.untyped_storage()])
    assert first == second == tensor.untyped_storage() != x.untyped_storage()


@deep
def test_parts_stay_in_what_holds_them(duplicate):
    held = quantized() | containers()
    parts = [
        lambda of: of["mx"].scales,
        lambda of: of["transposed"].mT.data,
        lambda of: of["nvfp4 rows"].tensor_scale,
        lambda of: of["group"][2],
        lambda of: of["group both ways"].buffers("columnwise")[0],
        lambda of: of["tables"].state_dict()["items.weight"],
        lambda of: of["pruned"].state_dict()["users.index_remapping"],
        lambda of: of["buckets"].views[2],
    ]
    again, views = duplicate((held, [part(held) for part in parts]))
    for part, view in zip(parts, views, strict=True):
        assert view.data_ptr() == part(again).data_ptr()
        assert not sw.shares_memory(view, part(held))


def test_a_shallow_copy_shares_memory_unless_it_is_of_a_storage():
    x, held = numbers(4), quantized() | containers()
    assert copy.copy(x) is not x
    assert copy.copy(x).untyped_storage() == x.untyped_storage()
    assert copy.copy(x.untyped_storage()).data_ptr() != x.data_ptr()
    assert sw.shares_memory(copy.copy(held["mx"]).data, held["mx"].data)
    assert sw.shares_memory(copy.copy(held["group"]).values, held["group"].values)
    assert sw.shares_memory(copy.copy(held["tables"]).buffer, held["tables"].buffer)
    assert sw.shares_memory(copy.copy(held["buckets"]).flats[0], held["buckets"].flats[0])


@any_copy
def test_read_only_stays_read_only(duplicate, tmp_path):
    sw.save_safetensors({"x": numbers(2, 3)}, tmp_path / "x.safetensors")
    again = duplicate(sw.load_safetensors(tmp_path / "x.safetensors", mmap=True)["x"])
    assert again.tolist() == numbers(2, 3).tolist()
    with pytest.raises(RuntimeError, match="read-only"):
        again.fill_(0)


@any_copy
def test_a_view_that_shares_its_scales_still_refuses_a_write(duplicate):
    rows = duplicate(quantized()["nvfp4 rows"])
    with pytest.raises(ValueError, match="scale"):
        sw.quantize_mx(numbers(2, 32), format="nvfp4", out=rows)


@deep
def test_a_release_takes_what_it_took_before(duplicate):
    for name, stays in ("group with a copy", True), ("group both ways", False):
        group = quantized()[name]
        again, alias = duplicate([group, group.detach()])
        again.release()
        assert (alias.released, group.released) == (True, False)
        assert (again.buffers("columnwise")[0].data_ptr() != 0) == stays


@deep
def test_released_memory_is_refused(duplicate):
    x = numbers(3)
    x.untyped_storage().resize_(0)
    with pytest.raises(RuntimeError, match="released"):
        duplicate(x)
    assert copy.copy(x).shape == (3,)


@deep
def test_a_plan_of_attention_still_stores(duplicate):
    mask = numbers(5, 13).expand(2, 5, 13)
    stored = duplicate(sw.plan_attention_operand(mask, "mask")).store(mask)
    assert (stored.stride(), stored.tolist()) == ((0, 16, 1), mask.tolist())


def test_a_bucket_plan_keeps_the_strides_of_any_member():
    rng = random.Random(0)
    sizes = [rng.choices([0, 1, 1, 2, 3], k=rng.randint(0, 4)) for _ in range(2000)]
    memory = sw.zeros(200)
    members = [memory.as_strided(s, rng.choices(range(-6, 7), k=len(s)), 100) for s in sizes]
    plan = sw.BucketPlan.make(members, size_limits=[64])
    assert facts(copy.copy(plan)) == facts(plan)


def test_a_measured_profile_keeps_every_digit():
    profile = cost.DeviceProfile.measure(seconds=0.001, probe_bytes=2**16, probe_side=64)
    operation = cost.copy(cost.TensorSpec((1000, 1000), sw.float32))
    again = through_pickle(2)(profile)
    assert cost.estimate(operation, again) == cost.estimate(operation, profile)


def test_a_large_storage_goes_in_pieces(monkeypatch):
    monkeypatch.setattr(_pickling, "_PIECE_BYTES", 7)
    x = numbers(5)
    assert [len(piece) for piece in reduce(x.untyped_storage())[1][2]] == [7, 7, 6]
    assert through_pickle(2)(x).tolist() == x.tolist()


def test_pickling_keeps_no_memory_alive():
    x = numbers(3)
    pickle.dumps([x, x[1:]])
    assert hash(x.untyped_storage()) not in _pickling._representatives


LEAVES = [
    lambda: numbers(2, 32),
    lambda: sw.quantize_mx(numbers(2, 32)),
    lambda: sw.GroupedTensor.from_tensors([numbers(2, 32)]),
    lambda: sw.GroupedTensor.from_tensors([numbers(2, 32)]).quantize_mx(),
]


@any_copy
@pytest.mark.parametrize("make", LEAVES)
@pytest.mark.parametrize("requires_grad", [True, False])
def test_a_leaf_gives_another_and_only_a_deep_copy_has_its_grad(duplicate, make, requires_grad):
    leaf, ones = make().requires_grad_(), sw.zeros(2, 32).fill_(1)
    leaf.backward(ones)
    again = duplicate(leaf.requires_grad_(requires_grad))
    assert (again.is_leaf, again.requires_grad) == (True, requires_grad)
    assert (again.grad is not None) == (duplicate is copy.deepcopy)
    again.requires_grad_().backward(ones)
    assert again.grad[1, 5].item() == (2 if duplicate is copy.deepcopy else 1)
    assert leaf.grad[1, 5].item() == 1


def test_a_grad_stays_in_its_bucket():
    leaf = numbers(3).requires_grad_()
    buckets = sw.Buckets.zeros(sw.BucketPlan.make([leaf]))
    leaf.grad = buckets.views[0]
    leaf, copied = copy.deepcopy((leaf, buckets))
    leaf.sum().backward()
    assert (copied.flats[0].tolist(), buckets.flats[0].tolist()) == ([1, 1, 1], [0, 0, 0])


@any_copy
def test_a_copied_constant_takes_a_recorded_write_unless_another_would_miss_it(duplicate):
    w, x = numbers(3).requires_grad_(), numbers(3)
    duplicate(numbers(3)).copy_(w).sum().backward()
    assert w.grad.tolist() == [1, 1, 1]
    both = [x, copy.copy(x)] if duplicate is copy.copy else duplicate([x, x[1:]])
    with pytest.raises(RuntimeError, match="cannot record a write"):
        both[0].copy_(w)


def reduce(value):
    return copyreg.dispatch_table[type(value)](value)


@pytest.mark.parametrize("version", [0, 2, "1", None])
def test_another_version_is_refused(version):
    load, (_, *state) = reduce(numbers(3))
    with pytest.raises(pickle.UnpicklingError, match="reads only version 1"):
        load(version, *state)


@pytest.mark.parametrize(
    "layout", [((4,), (1,), 0), ((3,), (-1,), 1), ((3,), (1,), 1), ((3,), (2**62,), 0), ((3,), 1)]
)
def test_a_layout_that_leaves_its_storage_is_refused(layout):
    load, (version, kind, storage, _, dtype) = reduce(numbers(3))
    with pytest.raises(pickle.UnpicklingError, match="Tensor is corrupt"):
        load(version, kind, storage, layout, dtype)


def damaged(value, rng, others):
    """`value` with one part of it, at any depth, dropped or replaced."""
    if isinstance(value, dict):
        key = rng.choice(list(value))
        return value | {key: damaged(value[key], rng, others)}
    if isinstance(value, tuple | list) and value and rng.random() < 0.9:
        i = rng.randrange(len(value))
        part = [damaged(value[i], rng, others)] if rng.random() < 0.9 else []
        return (*value[:i], *part, *value[i + 1 :])
    if isinstance(value, int) and rng.random() < 0.8:
        near = [value + 1, value - 1, 0, -1, 2**50, 2**63 - 1, -(2**63), 2**64]
        return not value if isinstance(value, bool) else rng.choice(near)
    return rng.choice(others)


def test_a_damaged_state_is_refused_or_gives_a_sound_object():
    values = [value for value in objects().values() if type(value) in _pickling._SAVERS]
    states = [reduce(value)[1][1:] for value in values]
    others = [None, (), b"x", 1.5, *values, *(part for state in states for part in state)]
    outcomes = Counter()
    for seed in range(20_000):
        rng = random.Random(seed)
        state = damaged(rng.choice(states), rng, others)
        if not isinstance(state, tuple) or not state:
            continue
        try:
            value = _pickling.load(1, *state)
        except (pickle.UnpicklingError, RuntimeError):  # The latter for a gradient or for memory.
            outcomes["refused"] += 1
            continue
        outcomes["accepted"] += 1
        try:
            facts(value)  # Reads every element.
        except (ValueError, IndexError, RuntimeError):
            outcomes["unusable"] += 1
    assert min(outcomes["accepted"], outcomes["refused"]) > 1000 + outcomes["unusable"]


def test_a_pickle_names_one_function_for_all_of_the_compiled_classes():
    names = set()

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            names.add(f"{module}.{name}")
            return super().find_class(module, name)

    Recorder(io.BytesIO(pickle.dumps(tensors() | quantized() | containers()))).load()
    assert names == {"stridewise._pickling.load"}
