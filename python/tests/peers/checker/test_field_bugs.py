"""Layout bugs reported against other libraries, each reduced to the operations that we have."""

import numpy as np
import pytest
import torch

import stridewise as sw


def counting(*shape):
    return sw.from_dlpack(np.arange(np.prod(shape), dtype=np.float32)).clone().view(shape)


def test_a_transposed_output_receives_its_values():
    x = counting(2, 3).transpose(0, 1)
    x += 0.5
    assert x.tolist() == [[0.5, 3.5], [1.5, 4.5], [2.5, 5.5]]


def test_equal_strides_are_not_a_flat_block():
    buffer = sw.empty(6).fill_(-1)
    buffer[::2].copy_(counting(6)[::2])
    assert buffer.tolist() == [0, -1, 2, -1, 4, -1]


def test_heads_cut_from_a_fused_buffer_do_not_merge():
    heads = counting(16).as_strided((2, 2, 2), (8, 2, 1))
    assert heads.to(sw.bfloat16)[-1, -1].tolist() == [10, 11]


def test_a_last_stride_of_one_says_nothing_of_the_others():
    swapped = counting(2, 2, 2).transpose(0, 1)
    assert sw.cat([swapped[..., 1:], swapped[..., :1]], -1).view(-1).tolist() == [
        *(1, 0, 5, 4, 3, 2, 7, 6)
    ]


def test_gaps_between_columns_are_skipped():
    assert counting(2, 4)[:, ::2].sum().item() == 12
    tables = sw.EmbeddingTables.quantize([counting(2, 3)[:, :2]], bits=32)
    assert tables.lookup(np.array([0, 1]), np.array([0, 2])).tolist() == [[3, 5]]


def test_a_packed_copy_forgets_the_old_offset():
    packed = counting(2, 1, 2, 2)[1, 0].transpose(0, 1).contiguous()
    assert packed.storage_offset() == 0
    assert (packed * counting(2, 2)).sum().item() == 37


def test_one_stored_number_is_read_for_every_row():
    assert sw.empty(2, 2).copy_(counting(5)[3].expand(2, 2)).tolist() == [[3, 3], [3, 3]]


def test_a_gradient_may_be_one_stored_number():
    slopes = torch.tensor([[-0.5, 0.5], [0.5, -0.5]])
    logits = sw.zeros(2, 2).requires_grad_()
    (logits * slopes).sum(1).backward(sw.empty(1).fill_(1).expand(2))
    assert logits.grad.tolist() == slopes.tolist()


def test_a_broadcast_output_is_refused():
    one = sw.zeros(1)
    with pytest.raises(ValueError, match="overlaps itself"):
        one.expand(1000).copy_(counting(1000))
    with pytest.raises(ValueError, match="overlaps itself"):
        one.expand(1000).add_(1)
    assert one.tolist() == [0]


def test_a_reversed_vector_takes_no_contiguous_path():
    assert (counting(3).flip(0) * 2).tolist() == [4, 2, 0]


def test_reversing_rows_twice_gives_the_original():
    x = counting(3, 4)
    assert x.flip(0).flip(0).clone().tolist() == x[::-1].clone()[::-1].tolist() == x.tolist()


def test_a_single_row_may_have_stride_zero():
    out = sw.zeros(16, dtype=sw.int8).as_strided((1, 16), (0, 1))
    assert out.copy_(counting(1, 16)).tolist() == [list(range(16))]
    row = counting(16).as_strided((1, 16), (0, 1))
    assert sw.matmul(row, counting(16, 1), out=sw.zeros(1, 1)).item() == 1240


def test_exporting_a_single_row_keeps_its_stride():
    assert torch.from_dlpack(counting(4, 6)[:1]).stride() == (6, 1)


def test_channels_last_and_plain_operands_mix():
    plain = torch.arange(24.0).view(2, 3, 2, 2)
    last = plain.contiguous(memory_format=torch.channels_last)
    assert sw.cat([last, plain]).tolist() == 2 * plain.tolist()
    assert sw.empty_like(last).copy_(plain).tolist() == plain.tolist()


def test_formats_that_differ_only_in_size_one_strides_mix():
    plain = counting(2, 3, 1, 1)
    last = sw.empty_strided(plain.shape, (3, 1, 3, 3))
    assert last.copy_(plain).tolist() == plain.tolist()


@pytest.mark.parametrize("size", [2, 700])
def test_a_matrix_takes_its_own_transpose(size):
    x = counting(size, size)
    expected = np.array(x).T
    assert np.array_equal(x.copy_(x.mT), expected)
    assert np.array_equal(x.add_(x.mT), expected + expected.T)


@pytest.mark.parametrize("start", range(1, 5))
def test_a_member_may_start_anywhere_in_a_bucket(start):
    member = counting(1000)[start : start + 512]
    assert member.clone().tolist() == list(range(start, start + 512))
    restored = sw.quantize_mx(member).dequantize()
    assert restored.tolist() == sw.quantize_mx(member.clone()).dequantize().tolist()


def test_a_gradient_may_start_anywhere_in_a_buffer():
    weight = counting(5)[1:].requires_grad_()
    scaled = weight * torch.tensor([1.0, -1, 1, -1])
    scaled.backward(counting(5)[1:])
    assert scaled.tolist() == weight.grad.tolist() == [1, -2, 3, -4]


def test_a_member_after_an_odd_sized_one_is_usable():
    members = [torch.ones(4, dtype=torch.bfloat16), torch.full((2, 64), 3, dtype=torch.bfloat16)]
    _, experts = sw.unflatten_dense_tensors(sw.flatten_dense_tensors(members), members)
    assert experts.data_ptr() % 16 == 8
    assert sw.quantize_mx(experts).dequantize().tolist() == members[1].tolist()
    tokens = sw.GroupedTensor.from_tensors([sw.empty(1, 2).fill_(1)])
    assert sw.grouped_mm(tokens, experts[None]).values.tolist() == [6] * 64


def test_members_can_be_padded_to_16_bytes():
    members = [sw.zeros(shape, dtype=sw.bfloat16) for shape in ((4,), (2, 64))]
    buckets = sw.Buckets.zeros(sw.BucketPlan.make(members, member_alignment=16))
    assert buckets.views[1].data_ptr() - buckets.views[0].data_ptr() == 16


def test_a_row_pitch_of_eight_holds_rows_of_five():
    bias = torch.arange(15.0).view(3, 5).half()
    assert sw.plan_attention_operand(bias, "mask").stride == (8, 1)
    query, key, value = torch.zeros(3, 8).half(), torch.zeros(5, 8).half(), torch.eye(5).half()
    weights = torch.from_dlpack(sw.scaled_dot_product_attention(query, key, value, bias))
    torch.testing.assert_close(weights, bias.softmax(-1))


def test_an_idle_expert_keeps_no_old_gradient():
    ones = sw.GroupedTensor.from_tensors([torch.ones(rows, 16) for rows in (8, 0, 8)])
    dirty = torch.full((3, 16, 16), torch.nan)
    sw.grouped_mm_weight_grad(ones, ones, out=dirty)
    assert [matrix.unique().tolist() for matrix in dirty] == [[8], [0], [8]]


def test_an_empty_member_hides_no_neighbour():
    members = [counting(2), sw.empty(0), counting(1)]
    flat = sw.flatten_dense_tensors(members)
    sw.unflatten_dense_tensors(flat, members)[1].resize_(2).fill_(7)
    assert flat.tolist() == [0, 1, 0]


def test_no_rule_applies_to_the_strides_of_an_empty_tensor():
    assert sw.quantize_mx(sw.empty_strided((0, 64), (7, 3))).dequantize().shape == (0, 64)
    tokens, offs = sw.empty_strided((0, 2), (7, 3)), torch.zeros(1, dtype=torch.int32)
    assert sw.grouped_mm(tokens.mT, tokens, offs).tolist() == [[[0, 0], [0, 0]]]


def test_offsets_pass_32_bits():
    rows = sw.empty_strided((3, 4), (2**30 + 1, 1), dtype=sw.int16)  # Only three pages are touched.
    assert rows.copy_(counting(3, 4)).clone().tolist() == counting(3, 4).tolist()


def test_a_view_never_copies():
    with pytest.raises(ValueError, match="no strides"):
        counting(2, 3).transpose(0, 1).view(-1)


def test_a_block_of_zeros_comes_back_as_zeros():
    mx = sw.quantize_mx(sw.zeros(32))
    assert mx.scales.tolist() == [2.0**-127]
    assert mx.dequantize().tolist() == [0] * 32


def test_the_padding_of_scales_is_never_read():
    x = counting(3, 64)
    expected = sw.quantize_mx(x)
    padded = sw.empty(128, 4, dtype=sw.uint8).fill_(255)
    mx = sw.quantize_mx(x, out=(sw.empty_like(expected.data), padded[:3, :2]))
    assert mx.dequantize().tolist() == expected.dequantize().tolist()
    assert (np.asarray(padded) == 255).sum() == 128 * 4 - 6
