// Whatever finite values a type holds, their MX codes fit that type. A code or a decoded value is
// corrected if it would be infinite, by the least amount, and otherwise left alone.

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "stridewise/core/base/dtype.h"
#include "stridewise/core/numeric/mx_block.h"
#include "stridewise/core/numeric/small_float.h"
#include "stridewise/proptest/property.h"
#include "stridewise/tools/cli/checkpoint/value_range.h"

namespace stridewise::proptest {
namespace {

template <typename Element>
std::vector<uint8_t> Packed(const Element* codes, int64_t per_byte) {
  std::vector<uint8_t> bytes(kMxBlockSize / per_byte);
  for (int i = 0; i < kMxBlockSize; ++i) bytes[i / per_byte] |= codes[i].bits << (i % per_byte * 4);
  return bytes;
}

template <typename Value, typename Element>
absl::Status Check(Source& source, DType dtype, MxElement element) {
  const int64_t limit = source.Pick<int64_t>({Value::kMaxCode, 300, 0x3C00});
  float values[kMxBlockSize];
  for (float& value : values) {
    const auto bits = static_cast<uint16_t>(limit - source.Int(0, 255));
    value = Value{bits}.ToFloat() * (source.Bool() ? -1 : 1);
    SW_LOG(source, dtype, " ", value);
  }
  Element codes[kMxBlockSize];
  const Float8E8M0 scale = QuantizeMxBlock(values, {element}, codes);
  std::vector<uint8_t> bytes = Packed(codes, MxElementsPerByte(element));
  auto* data = reinterpret_cast<std::byte*>(bytes.data());
  const cli::MxBlocks blocks = {element, data, reinterpret_cast<const std::byte*>(&scale), 1};
  const cli::Misfit misfit = cli::FindMisfit(blocks, dtype);
  SW_CLAIM(!misfit.too_large && !misfit.too_small, "the values do not fit their own type");

  const auto decode = [&](int i) { return Value::FromFloat(DequantizeMxElement(codes[i], scale)); };
  Value saturated[kMxBlockSize];
  for (int i = 0; i < kMxBlockSize; ++i) saturated[i] = decode(i);
  cli::SaturateValuesAtEdge(blocks, dtype, reinterpret_cast<std::byte*>(saturated));
  for (int i = 0; i < kMxBlockSize; ++i) {
    const Value wanted = Value::FromFloatSaturating(DequantizeMxElement(codes[i], scale));
    SW_CLAIM(saturated[i] == wanted, "element ", i, " is ", saturated[i].ToFloat());
    source.Reached("overflows", std::isinf(decode(i).ToFloat()));
    while (std::isinf(decode(i).ToFloat())) --codes[i].bits;
  }
  cli::LowerCodesAtEdge(blocks, dtype, data);
  SW_CLAIM(bytes == Packed(codes, MxElementsPerByte(element)), "other codes were lowered");
  source.Reached("tiny", limit == 300);
  return absl::OkStatus();
}

absl::Status FiniteValuesStayFinite(Source& source) {
  const MxElement element = source.Pick({MxElement::kE4M3, MxElement::kE5M2, MxElement::kE2M1});
  return VisitMxElement(element, [&]<typename Element>() {
    return source.Bool() ? Check<BFloat16, Element>(source, DType::kBFloat16, element)
                         : Check<Float16, Element>(source, DType::kFloat16, element);
  });
}

}  // namespace

SW_PROPERTY(FiniteValuesStayFinite, "overflows", "tiny");

}  // namespace stridewise::proptest
