"""Shards, collectives, FLOPs and layout rules against DTensor and PyTorch's meta kernels."""

import itertools
import math
import random
from collections import Counter

import pytest
import torch
import torch.distributed as dist
import torch.distributed.tensor as dt
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor._dtensor_spec import DTensorSpec, TensorMeta
from torch.distributed.tensor._redistribute import _gen_transform_infos_non_cached
from torch.distributed.tensor._utils import (
    _compute_local_shape_and_global_offset,
    compute_local_stride,
)
from torch.distributed.tensor.placement_types import _StridedShard
from torch.testing._internal.distributed.fake_pg import FakeStore
from torch.utils.flop_counter import FlopCounterMode, sdpa_flop_count

import stridewise as sw
from stridewise import cost


def draw_placements(rng, mesh, rank):
    shards = [dt.Shard(d) for d in range(rank)]
    return rng.choices([*shards, *shards, dt.Replicate(), dt.Partial()], k=len(mesh))


def permuted(rng, shape, dtype=torch.float32):
    order = rng.sample(range(len(shape)), len(shape))
    return torch.empty_permuted(shape, order, dtype=dtype, device="meta")


def spec_of(tensor, placements=()):
    return cost.TensorSpec(tensor.shape, tensor.dtype, tensor.stride(), placements)


def accepts(call, *args):
    try:
        call(*args)
    except (RuntimeError, ValueError):
        return False
    return True


@pytest.fixture
def fake_mesh():
    """Makes a DeviceMesh as one of its ranks sees it. Its collectives go nowhere."""

    def make(sizes, rank=0, names=None):
        if dist.is_initialized():
            dist.destroy_process_group()
        dist.init_process_group("fake", FakeStore(), rank=rank, world_size=math.prod(sizes))
        return dt.init_device_mesh("cpu", sizes, mesh_dim_names=names)

    yield make
    dist.destroy_process_group()


def test_every_rank_has_dtensors_shape_offset_and_stride():
    seen = Counter()
    for seed in range(1000):
        rng = random.Random(seed)
        mesh = rng.choices([1, 2, 2, 3, 4], k=rng.randint(1, 3))
        x = permuted(rng, rng.choices([0, 1, 2, 3, 5, 8, 9, 10, 17], k=rng.randint(1, 4)))
        placements = draw_placements(rng, mesh, x.ndim)
        seen["nested"] += any(p.is_shard() and placements.count(p) > 1 for p in placements)
        for coordinate in itertools.product(*map(range, mesh)):
            ours = sw.local_layout(x.shape, x.stride(), mesh, placements, coordinate)
            theirs = _compute_local_shape_and_global_offset(x.shape, mesh, coordinate, placements)
            assert (ours.shape, ours.global_offset) == theirs, seed
            if 0 in ours.shape:  # There DTensor's outer strides become 0.
                seen["empty"] += x.numel() > 0
            else:
                assert ours.stride == compute_local_stride(x.stride(), ours.shape), seed
                seen["strides"] += 1
    assert min(seen[kind] for kind in ("nested", "empty", "strides")) > 100


@pytest.mark.parametrize("rank", range(6))
def test_a_real_dtensor_holds_the_elements_that_we_say(fake_mesh, rank):
    mesh = fake_mesh((2, 3), rank)
    whole = torch.arange(35.0).view(7, 5).T
    for placements in itertools.product([dt.Shard(0), dt.Shard(1), dt.Replicate()], repeat=2):
        local = dt.distribute_tensor(whole, mesh, placements, src_data_rank=None).to_local()
        shard = sw.local_layout(
            whole.shape, whole.stride(), mesh, placements, mesh.get_coordinate()
        )
        spans = zip(shard.global_offset, shard.shape, strict=True)
        assert torch.equal(whole[tuple(slice(start, start + n) for start, n in spans)], local)


def test_dtensor_turns_a_broadcast_into_the_fastest_dimension():
    assert compute_local_stride((0, 8, 1), (4, 6, 4)) == (1, 16, 4)
    assert sw.local_layout((4, 6, 8), (0, 8, 1), 2, [dt.Shard(2)], 0).stride == (0, 4, 1)


def test_a_plan_takes_no_more_collectives_than_dtensors(fake_mesh):
    mesh = fake_mesh((2, 2, 2))
    x = torch.empty(64, 64, device="meta")
    meta = TensorMeta(x.shape, x.stride(), x.dtype)
    ends = [dt.Shard(0), dt.Shard(1), dt.Replicate()]
    for source in itertools.product([*ends, dt.Partial()], repeat=3):
        for target in itertools.product(ends, repeat=3):
            theirs = _gen_transform_infos_non_cached(
                DTensorSpec(mesh, source, meta), DTensorSpec(mesh, target, meta)
            )
            ours = cost.estimate_redistribution(spec_of(x, source), target, "H100", mesh).steps
            their_count = sum(not info.src_dst_placements[0].is_replicate() for info in theirs)
            our_count = sum(step.collective != "none" for step in ours)
            assert our_count <= their_count, (source, target)
            assert bool(ours) == bool(theirs)


def test_a_product_has_dtensors_placement(fake_mesh):
    mesh = fake_mesh((2,))
    options = [dt.Shard(0), dt.Shard(1), dt.Replicate(), dt.Partial()]
    accepted = 0
    for placements in itertools.product(options, repeat=2):
        a, b = (dt.DTensor.from_local(torch.ones(8, 8), mesh, [p]) for p in placements)
        if a.shape[1] != b.shape[0]:
            continue
        operation = cost.matmul(spec_of(a, a.placements), spec_of(b, b.placements))
        if accepts(cost.estimate, operation, "H100", mesh):
            (ours,) = cost.estimate(operation, "H100", mesh).result.placements
            assert str(ours) == str((a @ b).placements[0]), placements
            accepted += 1
    assert accepted == 6


def test_flops_are_pytorchs():
    for left, right in [((5, 7), (7, 3)), ((2, 1, 5, 7), (4, 7, 3)), ((6, 5, 7), (7, 0))]:
        a, b = torch.empty(left, device="meta"), torch.empty(right, device="meta")
        with FlopCounterMode(display=False) as counter:
            product = a @ b
        ours = cost.estimate(cost.matmul(spec_of(a), spec_of(b)), "H100")
        assert (ours.flops, ours.result.shape) == (counter.get_total_flops(), product.shape)

    shapes = (2, 4, 5, 16), (2, 4, 9, 16), (2, 4, 9, 8)
    attention = cost.attention(*(cost.TensorSpec(shape, torch.float16) for shape in shapes))
    assert cost.estimate(attention, "H100").flops == sdpa_flop_count(*shapes)


def test_grouped_mm_has_the_layout_rules_of_pytorchs_shape_inference():
    verdicts = Counter()
    offs = torch.empty(3, dtype=torch.int32, device="meta")
    for seed in range(300):
        rng = random.Random(seed)
        m, k, n = rng.choices([8, 12, 16, 24], k=3)
        a, b = permuted(rng, (m, k), torch.bfloat16), permuted(rng, (3, k, n), torch.bfloat16)
        theirs = accepts(torch._grouped_mm, a, b, offs)
        assert accepts(cost.estimate, cost.grouped_mm(spec_of(a), spec_of(b)), "H100") == theirs, (
            seed
        )
        verdicts[theirs] += 1
    assert min(verdicts[True], verdicts[False]) > 50


def test_private_variants_of_dtensors_placements_are_refused():
    with pytest.raises(ValueError, match="is not R, S"):
        sw.local_layout((4, 6), None, 2, [dt.placement_types._MaskPartial()], 0)


def test_strided_shards_hold_what_dtensor_deals_them():
    seen = Counter()
    for seed in range(400):
        rng = random.Random(seed)
        mesh = rng.choices([1, 2, 2, 3, 4], k=rng.randint(1, 3))
        shape = rng.choices([1, 2, 5, 8, 9, 17, 24, 50], k=2)
        cuts = [(rng.randrange(2), rng.choice([1, 2, 2, 3, 4, 7])) for _ in mesh]
        placements = [_StridedShard(dim, split_factor=blocks) for dim, blocks in cuts]
        whole = torch.arange(math.prod(shape)).view(shape)
        for coordinate in itertools.product(*map(range, mesh)):
            local = whole
            for placement, count, index in zip(placements, mesh, coordinate, strict=True):
                local = placement._split_tensor(local, count, with_padding=False)[0][index]
            ranges = sw.local_ranges(shape, mesh, placements, coordinate)
            rows, cols = (list(itertools.chain(*each)) for each in ranges)
            assert torch.equal(whole[rows][:, cols], local), seed
            ours = sw.local_layout(
                shape, None, mesh, [sw.StridedShard(*c) for c in cuts], coordinate
            )
            theirs = _compute_local_shape_and_global_offset(shape, mesh, coordinate, placements)
            assert (ours.shape, ours.global_offset) == theirs, seed
            seen["several ranges"] += len(ranges[0]) > 1
            seen["uneven"] += local.numel() * math.prod(mesh) != whole.numel()
    assert min(seen["several ranges"], seen["uneven"]) > 100


@pytest.mark.parametrize("rank", range(6))
def test_fsdp_over_tensor_parallelism_holds_the_rows_that_we_say(fake_mesh, rank):
    mesh = fake_mesh((3, 2), rank, ("dp", "tp"))
    whole = torch.arange(16.0)[:, None].repeat(1, 4)
    layer = torch.nn.Linear(4, 16, bias=False)
    layer.weight = torch.nn.Parameter(
        dt.distribute_tensor(whole, mesh["tp"], [dt.Shard(0)], src_data_rank=None)
    )
    weight = fully_shard(layer, mesh=mesh["dp"]).weight
    assert weight.placements == (_StridedShard(0, split_factor=2), dt.Shard(0))
    (rows,), _ = sw.local_ranges(whole.shape, mesh, weight.placements, mesh.get_coordinate())
    assert torch.equal(whole[rows], weight.to_local())
    gather = cost.estimate_redistribution(
        spec_of(whole, weight.placements), ["R", "S0"], "H100", mesh
    )
    assert [(step.collective, step.source) for step in gather.steps] == [
        ("all_gather", sw.StridedShard(0, 2))
    ]


def test_a_strided_plan_takes_no_more_collectives_than_dtensors(fake_mesh):
    mesh = fake_mesh((2, 2))
    x = torch.empty(64, 64, device="meta")
    meta = TensorMeta(x.shape, x.stride(), x.dtype)
    fsdp = (_StridedShard(0, split_factor=2), dt.Shard(0))
    for other in itertools.product([dt.Shard(0), dt.Shard(1), dt.Replicate()], repeat=2):
        for source, target in (fsdp, other), (other, fsdp):
            theirs = _gen_transform_infos_non_cached(
                DTensorSpec(mesh, source, meta), DTensorSpec(mesh, target, meta)
            )
            ours = cost.estimate_redistribution(spec_of(x, source), target, "H100", mesh).steps
            their_count = sum(not info.src_dst_placements[0].is_replicate() for info in theirs)
            assert sum(step.collective != "none" for step in ours) <= their_count, (source, target)
