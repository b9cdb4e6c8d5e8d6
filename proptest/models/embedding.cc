#include "stridewise/proptest/models/embedding.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <numeric>
#include <optional>
#include <vector>

#include "stridewise/core/numeric/bits.h"
#include "stridewise/core/numeric/small_float.h"

namespace stridewise::proptest {
namespace {

using enum EmbeddingFormat;

struct Format {
  EmbeddingFormat format;
  int bits;
  int header;
};

constexpr Format kFormats[] = {{kInt8, 8, 4},  {kInt4, 4, 4},  {kInt2, 2, 4},
                               {kFp32, 32, 0}, {kFp16, 16, 0}, {kFp8, 8, 0}};

int64_t RoundUp(int64_t bytes, int64_t unit) { return (bytes + unit - 1) / unit * unit; }
float RoundToHalf(float value) { return Float16::FromFloat(value).ToFloat(); }
float HalfAt(const std::byte* address) { return LoadUnaligned<Float16>(address).ToFloat(); }

// The index of the nearest of the ascending `magnitudes`. A tie goes to the even one.
int Nearest(absl::Span<const float> magnitudes, double value) {
  const auto above = std::min(std::ranges::lower_bound(magnitudes, value), magnitudes.end() - 1);
  const int code = static_cast<int>(above - magnitudes.begin());
  if (code == 0) return 0;
  const double middle = (double{above[-1]} + above[0]) / 2;
  return value < middle || (value == middle && code % 2 == 1) ? code - 1 : code;
}

bool QuantizeIntegers(absl::Span<const float> values, int bits, std::byte* row) {
  const float low = *std::ranges::min_element(values);
  const float high = *std::ranges::max_element(values);
  if (std::isinf(RoundToHalf(low)) || std::isinf(RoundToHalf(high - low))) return false;
  const float top = std::ldexp(1.0F, bits) - 1;
  const float origin = bits == 8 ? low : RoundToHalf(low);
  const float range = high - origin + 0.0F;  // Never -0.
  float scale = RoundToHalf(range / top);
  if (bits < 8 && scale == 0) scale = 1;
  const float factor = bits == 8 ? top / (range + 1e-8F) : 1 / scale;
  StoreUnaligned(row, Float16::FromFloat(scale));
  StoreUnaligned(row + 2, Float16::FromFloat(low));
  for (size_t i = 0; i < values.size(); ++i) {
    const float code = std::clamp(std::nearbyint((values[i] - origin) * factor), 0.0F, top);
    row[4 + i / (8 / bits)] |=
        static_cast<std::byte>(static_cast<int>(code) << i % (8 / bits) * bits);
  }
  return true;
}

}  // namespace

EmbeddingModel EmbeddingModel::Draw(Source& source, bool one_dim) {
  EmbeddingModel model;
  EmbeddingOptions& options = model.options;
  options.row_alignment = source.Pick({16, 1, 1, 2, 3, 64});
  options.cacheline_alignment = !source.Bool();
  if (source.OneIn(3)) {
    options.fp8 = {static_cast<int>(source.Int(2, 6)), static_cast<int>(source.Int(0, 63))};
  }
  const int steps = 128 >> options.fp8.exponent_bits;
  for (int code = 0; code < 128; ++code) {
    const float fraction = static_cast<float>(code % steps) / static_cast<float>(steps);
    model.fp8_magnitudes.push_back(
        std::ldexp(code < steps ? fraction : 1 + fraction,
                   std::max(code / steps, 1) - options.fp8.exponent_bias));
  }
  source.Log("row_alignment ", options.row_alignment, ", cacheline_alignment ",
             options.cacheline_alignment, ", fp8 ", options.fp8.exponent_bits, "/",
             options.fp8.exponent_bias);

  for (int64_t count = source.Int(1, 3); count > 0; --count) {
    const auto [format, bits, header] = source.PickFrom(kFormats);
    int64_t dim =
        source.OneIn(3) ? source.Pick({64, 128, 96, 224, 260, 32, 256}) : (source.Int(1, 41) % 41);
    dim = RoundUp(dim, one_dim ? 4 : std::max(8 / bits, 1));
    if (one_dim && !model.tables.empty()) dim = model.tables[0].dim;
    const int64_t rows = source.Pick({3, 1, 2, 5, 9, 3, 5, 0});
    const int64_t row_bytes = header + dim * bits / 8;
    const int64_t pitch = RoundUp(row_bytes, options.row_alignment);
    model.tables.push_back({{rows, dim, format}, bits, header, row_bytes, pitch, model.nbytes});
    model.nbytes += RoundUp(rows * pitch, options.cacheline_alignment ? 128 : 1);
    source.Log("table(", rows, " x ", dim, ", ", EmbeddingFormatName(format), ")");
  }
  model.features.resize(model.tables.size());
  std::iota(model.features.begin(), model.features.end(), 0);
  if (source.OneIn(3)) {
    source.Reached("shared table");
    model.features.push_back(source.PickFrom(model.features));
    std::ranges::reverse(model.features);
    options.feature_table_map = model.features;
    SW_LOG(source, "feature_table_map ", FormatInts(model.features));
  }
  return model;
}

std::optional<std::vector<std::byte>> EmbeddingModel::Quantize(
    const Table& table, absl::Span<const float> values) const {
  std::vector<std::byte> row(table.row_bytes);
  for (size_t i = 0; i < values.size(); ++i) {
    const float value = values[i];
    if (table.format == kFp32) {
      std::memcpy(&row[4 * i], &values[i], 4);
    } else if (table.format == kFp16) {
      if (std::isinf(RoundToHalf(value)) && !std::isinf(value)) return std::nullopt;
      StoreUnaligned(&row[2 * i], Float16::FromFloat(value));
    } else if (!std::isfinite(value)) {
      return std::nullopt;
    } else if (table.format == kFp8) {
      const int code = Nearest(fp8_magnitudes, std::abs(value));
      // The highest exponent is never written.
      if (code >= 128 - (128 >> options.fp8.exponent_bits)) return std::nullopt;
      row[i] = static_cast<std::byte>(code + (std::signbit(value) ? 128 : 0));
    }
  }
  if (table.header == 0 || values.empty() || QuantizeIntegers(values, table.bits, row.data()))
    return row;
  return std::nullopt;
}

void EmbeddingModel::AddRow(const Table& table, const std::byte* buffer, int64_t row, float weight,
                            float* sums) const {
  const std::byte* bytes = buffer + table.offset + row * table.pitch;
  const float scale = table.header == 0 ? weight : weight * HalfAt(bytes);
  const float bias = table.header == 0 ? -0.0F : weight * HalfAt(bytes + 2);
  for (int64_t i = 0; i < table.dim; ++i) {
    const std::byte* element = bytes + table.header + i * table.bits / 8;
    const int byte = std::to_integer<int>(*element);
    const float value = table.format == kFp32   ? LoadUnaligned<float>(element)
                        : table.format == kFp16 ? HalfAt(element)
                        : table.format == kFp8
                            ? fp8_magnitudes[byte % 128] * (byte < 128 ? 1.0F : -1.0F)
                            : static_cast<float>((byte >> i * table.bits % 8) % (1 << table.bits));
    sums[i] = std::fma(scale, value, sums[i] + bias);
  }
}

}  // namespace stridewise::proptest
