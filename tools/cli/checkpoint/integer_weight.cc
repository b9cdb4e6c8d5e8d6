// The StoredWeight of compressed-tensors' integer formats.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/numeric/bits.h"
#include "stridewise/core/ops/copy.h"
#include "stridewise/tools/cli/checkpoint/stored_weight.h"

namespace stridewise::cli {
namespace {

using internal::IntegerEntry;

constexpr int kWordBits = 32;

// Writes `count` codes, without the offset that makes them unsigned. `flip` gives plain I8 that
// offset. It is written for the compiler to vectorize.
template <int kBits>
void Unpack(const uint8_t* __restrict bytes, uint8_t flip, int64_t count, float* __restrict out) {
  constexpr int kPerByte = 8 / kBits;
  const auto code = [&](int64_t byte, int64_t place) {
    return static_cast<float>(((bytes[byte] ^ flip) >> (place * kBits) & ((1 << kBits) - 1)) -
                              (1 << (kBits - 1)));
  };
  const int64_t whole = count / kPerByte;
  for (int64_t byte = 0; byte < whole; ++byte) {
    for (int place = 0; place < kPerByte; ++place) out[byte * kPerByte + place] = code(byte, place);
  }
  for (int64_t i = whole * kPerByte; i < count; ++i) out[i] = code(whole, i % kPerByte);
}

StoredWeight::Facts FactsOf(const SafetensorsCheckpoint& checkpoint, const IntegerEntry& entry) {
  StoredWeight::Facts facts = {
      entry.name,           entry.sizes,
      /*transposed=*/false, absl::StrCat("int", entry.bits),
      {1, kWordBits},       {checkpoint.Find(entry.data.name), checkpoint.Find(entry.scales.name)}};
  for (const auto& part : {entry.zero_points, entry.shape}) {
    if (part) facts.parts.push_back(checkpoint.Find(part->name));
  }
  return facts;
}

class Integers final : public StoredWeight {
 public:
  Integers(const SafetensorsCheckpoint& checkpoint, IntegerEntry entry)
      : StoredWeight(FactsOf(checkpoint, entry)),
        checkpoint_(checkpoint),
        entry_(std::move(entry)) {}

  absl::Status Decode(const Context& context, const Box& box, const Tensor& out,
                      Scratch& scratch) const override {
    SW_ASSIGN_OR_RETURN(const Tensor floats, scratch.Get(box.sizes, DType::kFloat32));
    SW_RETURN_IF_ERROR(DecodeFloats(context, box, floats));
    return Copy(context, out, floats);
  }

  absl::Status Evict(const Box& box) const override {
    SW_ASSIGN_OR_RETURN(const Tensor codes, Codes(box));
    SW_ASSIGN_OR_RETURN(const Tensor scales, OfGroups(entry_.scales, box));
    checkpoint_.FindShard(entry_.data.name)->Evict(codes);
    checkpoint_.FindShard(entry_.scales.name)->Evict(scales);
    if (!entry_.zero_points) return absl::OkStatus();
    SW_ASSIGN_OR_RETURN(const Tensor zeros, OfGroups(*entry_.zero_points, box));
    checkpoint_.FindShard(entry_.zero_points->name)->Evict(zeros);
    return absl::OkStatus();
  }

 private:
  absl::StatusOr<double> Bound() const override {
    SW_ASSIGN_OR_RETURN(const Tensor scales, checkpoint_.Read(entry_.scales.name));
    return LargestOf(*checkpoint_.FindShard(entry_.scales.name), scales,
                     [](double scale) { return 256 * std::abs(scale); });
  }

  // The bytes of the box.
  absl::StatusOr<Tensor> Codes(const Box& box) const {
    SW_ASSIGN_OR_RETURN(Tensor data,
                        checkpoint_.FindShard(entry_.data.name)->ReadBytes(entry_.data.name));
    SW_ASSIGN_OR_RETURN(data, data.View({1, entry_.sizes[0], -1}));
    return Crop(data, ScalesOf(box, {1, 8 / entry_.bits}));
  }

  // How many rows of the matrix one row of a part serves.
  int64_t RowsIn(const SafetensorsEntry& part) const {
    return part.dtype() == DType::kInt32 ? kWordBits / entry_.bits : 1;
  }

  // The scales or zero points of the groups that the box touches.
  absl::StatusOr<Tensor> OfGroups(const SafetensorsEntry& part, const Box& box) const {
    const auto first = [&](size_t dim, int64_t unit) { return box.start[dim] / unit; };
    const auto count = [&](size_t dim, int64_t unit) {
      return (box.start[dim] + box.sizes[dim] - 1) / unit + 1 - first(dim, unit);
    };
    const int64_t rows = RowsIn(part);
    SW_ASSIGN_OR_RETURN(Tensor tensor, checkpoint_.Read(part.name));
    SW_ASSIGN_OR_RETURN(tensor, (tensor.numel() == 1 ? tensor.Squeeze() : tensor)
                                    .Expand({1, BlockCount(entry_.sizes[0], rows),
                                             entry_.sizes[1] / entry_.group}));
    return Crop(tensor, {{0, first(1, rows), first(2, entry_.group)},
                         {1, count(1, rows), count(2, entry_.group)}});
  }

  // `zeros` is what OfGroups gives, and `pin` holds it.
  float ZeroPoint(const Tensor& zeros, const ReadPin& pin, const Box& box, int64_t row,
                  int64_t group) const {
    const int64_t rows = RowsIn(*entry_.zero_points);
    row += box.start[1] % rows;
    const int64_t index = row / rows * zeros.strides()[1] + group * zeros.strides()[2];
    if (rows == 1) return LoadUnaligned<int8_t>(pin.data() + index);
    const auto word = LoadUnaligned<uint32_t>(pin.data() + index * sizeof(uint32_t));
    return static_cast<float>(word >> (row % rows * entry_.bits) & ((1U << entry_.bits) - 1)) -
           static_cast<float>(1 << (entry_.bits - 1));
  }

  absl::Status DecodeFloats(const Context& context, const Box& box, const Tensor& floats) const {
    SW_ASSIGN_OR_RETURN(const Tensor codes, Codes(box));
    SW_ASSIGN_OR_RETURN(Tensor scales, OfGroups(entry_.scales, box));
    SW_ASSIGN_OR_RETURN(scales, Cast(context, scales, DType::kFloat32));
    // Without zero points this is not read.
    SW_ASSIGN_OR_RETURN(const Tensor zeros,
                        entry_.zero_points ? OfGroups(*entry_.zero_points, box) : scales);
    SW_ASSIGN_OR_RETURN(const ReadPin code_pin, codes.PinRead());
    SW_ASSIGN_OR_RETURN(const ReadPin scale_pin, scales.PinRead());
    SW_ASSIGN_OR_RETURN(const ReadPin zero_pin, zeros.PinRead());
    SW_ASSIGN_OR_RETURN(const WritePin out, floats.PinWrite());

    const auto unpack = entry_.bits == 2 ? Unpack<2> : entry_.bits == 4 ? Unpack<4> : Unpack<8>;
    const uint8_t flip = entry_.data.dtype() == DType::kInt8 ? 0x80 : 0;
    const int64_t cols = box.sizes[2];
    for (int64_t row = 0; row < box.sizes[1]; ++row) {
      float* values = reinterpret_cast<float*>(out.data()) + row * cols;
      unpack(reinterpret_cast<const uint8_t*>(code_pin.data()) + row * codes.strides()[1], flip,
             cols, values);
      for (int64_t group = 0, begin = 0; begin < cols; ++group) {
        const int64_t end =
            std::min(cols, (group + 1) * entry_.group - box.start[2] % entry_.group);
        const int64_t index = row * scales.strides()[1] + group * scales.strides()[2];
        const auto scale = LoadUnaligned<float>(scale_pin.data() + index * sizeof(float));
        const float zero = entry_.zero_points ? ZeroPoint(zeros, zero_pin, box, row, group) : 0;
        for (; begin < end; ++begin) values[begin] = (values[begin] - zero) * scale;
      }
    }
    return absl::OkStatus();
  }

  const SafetensorsCheckpoint& checkpoint_;
  const IntegerEntry entry_;
};

}  // namespace

std::shared_ptr<const StoredWeight> IntegerWeight(const SafetensorsCheckpoint& checkpoint,
                                                  IntegerEntry entry) {
  return std::make_shared<const Integers>(checkpoint, std::move(entry));
}

}  // namespace stridewise::cli
