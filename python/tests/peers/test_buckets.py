"""Buckets against DDP's assignment and FSDP's flat parameters."""

import random
from types import SimpleNamespace

import pytest
import torch
import torch.distributed as dist
from layouts import draw_twins
from torch.distributed.fsdp._flat_param import FlatParamHandle, _get_aligned_numel
from torch.testing._internal.distributed.fake_pg import FakeStore

import stridewise as sw

DTYPES = [torch.float32, torch.float16, torch.bfloat16, torch.float64]


def test_assignment_is_ddps():
    for seed in range(2000):
        rng = random.Random(seed)
        dtypes = DTYPES[: rng.randint(1, 4)]
        count = rng.randint(1, 14)
        tensors = [torch.empty(rng.randint(0, 9), dtype=rng.choice(dtypes)) for _ in range(count)]
        limits = rng.choices([0, 8, 16, 20, 64, 1000], k=rng.randint(1, 3))
        sparse = [rng.random() < 0.1 for _ in tensors]
        order = rng.sample(range(count), count) if seed % 2 else []
        wanted, _ = dist._compute_bucket_assignment_by_size(
            [tensors[i] for i in order or range(count)], limits, sparse, order
        )
        alone = [i for i in range(count) if sparse[i]]
        plan = sw.BucketPlan.make(tensors, size_limits=limits, order=order, alone=alone)
        got = [list(bucket) for bucket in plan.buckets]
        # With an order, DDP ends with each dtype's open bucket, as a hash table lists them.
        fixed = max(len(got) - len(dtypes), 0) if order and len(dtypes) > 1 else len(got)
        assert (got[:fixed], sorted(got[fixed:])) == (wanted[:fixed], sorted(wanted[fixed:])), seed


def test_the_default_limits_are_ddps():
    tensors = [torch.empty(1).expand(2**16)] * 300
    limits = [dist._DEFAULT_FIRST_BUCKET_BYTES, 25 * 2**20]
    wanted, _ = dist._compute_bucket_assignment_by_size(tensors, limits)
    assert [list(bucket) for bucket in sw.BucketPlan.make(tensors).buckets] == wanted


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("world_size", [1, 3, 4])
def test_padding_and_shards_are_fsdps(dtype, world_size):
    rng = random.Random(world_size)
    tensors = [torch.full((rng.randint(0, 7),), i + 1, dtype=dtype) for i in range(12)]
    handle = SimpleNamespace(
        world_size=world_size, _validate_tensors_to_flatten=lambda _: (dtype, False, "cpu")
    )
    wanted = FlatParamHandle.flatten_tensors(handle, tensors, _get_aligned_numel(dtype))
    wanted[wanted == 42] = 0  # Its padding.
    plan = sw.BucketPlan.make(tensors, size_limits=None, member_alignment=16, world_size=world_size)
    buckets = sw.Buckets.zeros(plan)
    buckets.pack(tensors)
    assert (buckets.flats[0].tolist(), plan.lengths) == (wanted.tolist(), (len(wanted),))
    for rank in range(world_size):
        shard, _ = FlatParamHandle._get_shard(wanted, rank, world_size)
        assert buckets.shard(0, rank).tolist() == shard.tolist()


def test_views_have_the_strides_of_a_clone_and_unpack_in_place():
    rng = random.Random(0)
    ours, theirs = zip(*(draw_twins(rng) for _ in range(300)), strict=True)
    plan = sw.BucketPlan.make(ours, size_limits=[2000])
    flats = [torch.zeros(length, dtype=torch.int32) for length in plan.lengths]
    buckets = sw.Buckets.wrap(plan, flats)
    buckets.pack(ours)
    assert [view.stride() for view in buckets.views] == [t.clone().stride() for t in theirs]
    torch._foreach_neg_(flats)
    results = [torch.zeros(tensor.shape, dtype=torch.int32) for tensor in theirs]
    buckets.unpack(results)
    assert [result.tolist() for result in results] == [(-tensor).tolist() for tensor in theirs]


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_a_plan_takes_parameters_on_any_device(device):
    def parameters(device):
        convolution = torch.nn.Conv2d(3, 4, 2, device=device).to(memory_format=torch.channels_last)
        linear = torch.nn.Linear(5, 3, device=device, dtype=torch.bfloat16)
        return [*convolution.parameters(), *linear.parameters()]

    def described(tensors):
        plan = sw.BucketPlan.make(tensors, size_limits=[100], member_alignment=16, world_size=4)
        views = [(v.shape, v.stride(), v.dtype) for v in sw.Buckets.zeros(plan).views]
        return plan.buckets, plan.offsets, plan.lengths, views

    got = described(parameters(device))
    assert got == described([sw.from_dlpack(p.detach()) for p in parameters("cpu")])
    assert got[3][0] == ((4, 3, 2, 2), (12, 1, 6, 3), sw.float32)


def test_a_plan_of_meta_tensors_may_be_larger_than_memory():
    huge = torch.empty(2**20, 2**20, device="meta", requires_grad=True)
    assert sw.BucketPlan.make([huge, sw.zeros(1), huge.T]).lengths == (2**40, 2**40 + 1)


def test_missing_gradients_are_packed_as_ddp_packs_them():
    class Either(torch.nn.ModuleList):
        def forward(self, x, i):
            return self[i](x).sum()

    def compare(_, bucket):
        parameters = bucket.parameters()
        plan = sw.BucketPlan.make(parameters, size_limits=None)
        buckets = sw.Buckets.wrap(plan, [torch.full(plan.lengths, torch.nan)])
        buckets.pack([p.grad for p in parameters])
        seen.append((buckets.flats[0].tolist(), bucket.buffer().tolist()))
        done = torch.futures.Future()
        done.set_result(bucket.buffer())
        return done

    seen, model = [], Either([torch.nn.Linear(3, 2), torch.nn.Linear(3, 1)])
    dist.init_process_group("fake", store=FakeStore(), rank=0, world_size=1)
    try:
        ddp = torch.nn.parallel.DistributedDataParallel(model, find_unused_parameters=True)
        ddp.register_comm_hook(None, compare)
        for i in 0, 1:
            model.zero_grad()
            ddp(torch.ones(3), i).backward()
    finally:
        dist.destroy_process_group()
    assert [sum(ours) for ours, _ in seen] == [8, 4]
    assert all(ours == theirs for ours, theirs in seen)


def test_none_is_zeros_to_pack_and_is_skipped_by_unpack():
    tensors = [torch.ones(3), torch.ones(2, 2).T, torch.ones(0), torch.ones(1).double()]
    buckets = sw.Buckets.zeros(sw.BucketPlan.make(tensors, member_alignment=16))
    for flat in buckets.flats:
        flat.fill_(7)
    with pytest.raises(ValueError, match="tensor 3"):
        buckets.pack([None, None, None, torch.ones(2)])
    buckets.pack([tensors[0], None, None, None], 0)
    assert [flat.tolist() for flat in buckets.flats] == [[1, 1, 1, 7, 0, 0, 0, 0], [7]]
    buckets.flats[0].add_(2)
    buckets.unpack([tensors[0], None, None, None])
    assert (tensors[0].tolist(), buckets.views[1].tolist()) == ([3, 3, 3], [[2, 2], [2, 2]])


def test_none_is_zero_bytes_in_every_dtype():
    for dtype in sw.dtype:
        buckets = sw.Buckets.zeros(sw.BucketPlan.make([sw.empty(5, dtype=dtype)]))
        raw = buckets.flats[0].view(sw.uint8).fill_(1)
        buckets.pack([None])
        assert set(raw.tolist()) == {0}


def test_refusals_name_their_cause():
    x = sw.zeros(2)
    buckets = sw.Buckets.zeros(sw.BucketPlan.make([x]))
    for error, text, call in [
        (ValueError, "power of two", lambda: sw.BucketPlan.make([x], member_alignment=3)),
        (ValueError, r"sizes \(3\)", lambda: buckets.pack([sw.zeros(3)])),
        (ValueError, "2 tensors do not fit", lambda: buckets.pack([None, None])),
        (TypeError, "NoneType", lambda: sw.BucketPlan.make([None])),
        (IndexError, "no bucket 1", lambda: buckets.unpack([x], 1)),
        (RuntimeError, "detach", lambda: buckets.unpack([sw.zeros(2).requires_grad_()])),
    ]:
        with pytest.raises(error, match=text):
            call()
