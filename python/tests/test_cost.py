"""Local layouts and cost estimates, as far as no peer is needed."""

import json
import pickle

import pytest

import stridewise as sw
from stridewise import Partial, Replicate, Shard, cost
from stridewise.cost import DeviceProfile, TensorSpec

FP8 = sw.float8_e4m3fn


def test_local_layout():
    shard = sw.local_layout((32, 64), (1, 32), (2, 3), [Shard(0), Partial()], (1, 2))
    assert (shard.shape, shard.stride, shard.global_offset) == ((16, 64), (1, 16), (16, 0))
    assert sw.local_layout((4, 6), None, 2, ["S(-1)"], 1) == ((4, 3), (3, 1), (0, 3))
    assert sw.local_layout((4, 6), (-1, 0), (), [], ()) == ((4, 6), (1, 0), (0, 0))


def test_placements_are_values():
    placements = {Shard(1), Replicate(), Partial("max")}
    assert pickle.loads(pickle.dumps(placements)) == placements
    assert sorted(map(str, placements)) == ["P(max)", "R", "S(1)"]
    with pytest.raises(ValueError, match="reduce_op must be one of sum"):
        Partial("mean")
    with pytest.raises(TypeError):
        Shard(0.5)


@pytest.mark.parametrize(
    ("mesh", "placements", "coordinate", "error", "cause"),
    [
        (2, [Shard(2)], 0, IndexError, "names no dimension"),
        (2, [Shard(0)], 2, IndexError, "not on a mesh"),
        ((2, 2), [Shard(0)], (0, 0), ValueError, "one placement for each"),
        (0, [Shard(0)], 0, ValueError, "positive"),
        (2, [Shard(2**70)], 0, ValueError, "does not fit int64"),
        (2, ["S(x)"], 0, ValueError, "is not R, S"),
        (2, None, 0, TypeError, "list or tuple of placements"),
        (2, Shard(0), 0, TypeError, "list or tuple of placements"),
        (2, [0], 0, TypeError, "expected a placement, not int"),
    ],
)
def test_local_layout_names_what_is_wrong(mesh, placements, coordinate, error, cause):
    with pytest.raises(error, match=cause):
        sw.local_layout((4, 6), (6, 1), mesh, placements, coordinate)


def test_results_chain_into_operations_and_collectives():
    x = TensorSpec((64, 256), sw.bfloat16, placements=[Shard(0), Shard(1)])
    w = TensorSpec((256, 32), FP8, (1, 256), [Replicate(), Shard(0)])
    packed = cost.estimate(cost.quantize_mx(x, scale_layout="swizzled"), "B200", (2, 4)).result
    product = cost.estimate(cost.scaled_mm(packed, w, scaling="mx"), "B200", (2, 4))
    assert product.shards == (((32, 64), (64, 1)), ((64, 32), (1, 64)))
    assert product.result == TensorSpec((64, 32), sw.bfloat16, (32, 1), (Shard(0), Partial()))
    change = cost.estimate_redistribution(product.result, [Shard(0), Shard(0)], "B200", (2, 4))
    (step,) = change.steps
    assert step[:5] == ("reduce_scatter", 1, Partial(), Shard(0), 32 * 32 * 2)
    assert change.time_us == step.collective_us > 0


def test_a_row_major_fp8_weight_is_refused_with_the_reason():
    weight = TensorSpec((32, 64), FP8, placements=[Shard(1)])
    with pytest.raises(ValueError, match=r"b must be column-major, but has strides \(32, 1\)"):
        cost.estimate(cost.scaled_mm(TensorSpec((4, 32), FP8), weight), "H100", 2)


def operations():
    x = TensorSpec((8, 64), sw.bfloat16, placements=[Shard(0)])
    head = TensorSpec((2, 8, 16), sw.float32, placements=[Shard(0)])
    tokens = TensorSpec((8, 64), FP8, placements=[Shard(0)])
    return {
        "matmul": cost.matmul(x, TensorSpec((64, 16), sw.bfloat16), dtype=sw.float32),
        "scaled_mm": cost.scaled_mm(tokens, TensorSpec((64, 16), FP8), scaling="row"),
        "grouped_mm": cost.grouped_mm(tokens, TensorSpec((3, 64, 16), FP8), mx=True),
        "attention": cost.attention(head, head, head, TensorSpec((8, 8), sw.bool)),
        "embedding_lookup": cost.embedding_lookup(
            (100, 8), TensorSpec((4, 5), sw.int64), bits=4, placements=[Shard(0)]
        ),
        "quantize": cost.quantize_mx(x, element="e2m1"),
        "copy": cost.copy(x, dtype=sw.float32),
        "transpose": cost.copy(x, stride=(1, 8)),
    }


def test_every_kernel_is_measured_and_predicted_from_a_saved_profile(tmp_path):
    DeviceProfile.measure(seconds=0, probe_bytes=2**18, probe_side=64).save(tmp_path / "here.json")
    here = DeviceProfile.load(tmp_path / "here.json")
    assert json.loads(here.to_json())["kernels"].keys() == operations().keys()
    for kernel, operation in operations().items():
        estimate = cost.estimate(operation, here, 2)
        assert estimate.kernel == kernel
        assert estimate.time_us > estimate.compute_us + estimate.memory_us > 0
        measured = cost.measure(operation, 2, seconds=0.001)
        assert 0 < measured.fastest_us <= measured.median_us


def test_measuring_refuses_what_would_not_fit():
    with pytest.raises(RuntimeError, match="bytes exceed the limit"):
        cost.measure(cost.copy(TensorSpec(2**40, sw.uint8)))


def test_a_profile_of_ones_own():
    slow = DeviceProfile.from_json('{"base": "H100", "name": "slow", "memory_gb_per_s": 335}')
    copy = cost.copy(TensorSpec(2**30, sw.uint8))
    assert slow.name == "slow"
    assert cost.estimate(copy, slow).time_us == pytest.approx(
        10 * cost.estimate(copy, "H100").time_us
    )
    with pytest.raises(ValueError, match="not one of A100, H100, H200, B200"):
        cost.estimate(copy, "V100")


def test_ranking_a_linear_layer():
    ranking = cost.rank_linear_strategies(
        8192, 4096, 64, "H100", 8, precision="fp8", input=[Shard(1)]
    )
    best = ranking.strategies[0]
    assert (best.name, best.weight_bytes) == ("row", 512 * 64)
    assert [step.collective for step in best.output.steps] == ["all_reduce"]
    assert best.time_us == pytest.approx(best.quantize_us + best.product_us + best.output.time_us)
    assert cost.estimate(best.operations[1], "H100", 8).time_us == best.product_us
    assert list(ranking.refused) == ["column"]
    assert "N = 8" in ranking.refused["column"]
