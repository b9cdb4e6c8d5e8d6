"""Shards, collectives, FLOPs and layout rules against DTensor and PyTorch's meta kernels."""

import itertools
import math
import random
from collections import Counter

import pytest
import torch
import torch.distributed as dist
import torch.distributed.tensor as dt
from torch.distributed.tensor._dtensor_spec import DTensorSpec, TensorMeta
from torch.distributed.tensor._redistribute import _gen_transform_infos_non_cached
from torch.distributed.tensor._utils import (
    _compute_local_shape_and_global_offset,
    compute_local_stride,
)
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

    def make(sizes, rank=0):
        if dist.is_initialized():
            dist.destroy_process_group()
        dist.init_process_group("fake", FakeStore(), rank=rank, world_size=math.prod(sizes))
        return dt.init_device_mesh("cpu", sizes)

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
    for placement in (
        dt.placement_types._StridedShard(0, split_factor=2),
        dt.placement_types._MaskPartial(),
    ):
        with pytest.raises(ValueError, match="is not R, S"):
            sw.local_layout((4, 6), None, 2, [placement], 0)
