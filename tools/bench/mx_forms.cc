#include <cstdint>
#include <initializer_list>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "stridewise/core/grouped/grouped_mx.h"
#include "stridewise/tools/bench/bandwidth.h"
#include "stridewise/tools/bench/suites.h"

namespace stridewise::bench {
namespace {

constexpr int64_t kExperts = 256;
constexpr int64_t kTokens = 32768;
constexpr int64_t kHidden = 4096;

struct Form {
  const char* name;
  bool rowwise;
  bool columnwise;
  MxScaleLayout scale_layout = MxScaleLayout::kCompact;
  BlockFormat format = kMxFp8;
  MxRounding rounding = MxRounding::kRceil;
};

// Some experts are idle, most get a few dozen tokens, and some get hundreds.
GroupLayout Uneven() {
  std::vector<int64_t> rows(kExperts);
  int64_t left = kTokens;
  for (int64_t i = 1; i < kExperts; ++i) {
    const int64_t draw = i * 97 % kExperts;
    left -= rows[i] = draw * draw / 174;
  }
  rows[0] = left;
  return GroupLayout::VaryingFirst(rows, kHidden).value();
}

Workload Prepare(const Context& context, const Form& form, bool grouped, bool quantize) {
  const GroupLayout layout = grouped ? Uneven() : GroupLayout::Uniform(1, kTokens, kHidden).value();
  const Tensor matrix = Random(context, layout.sizes(), DType::kBFloat16);
  const GroupedTensor values = GroupedTensor::Wrap(layout, matrix).value();
  MxOptions options = MxOptions::For(form.format);
  options.rounding = form.rounding;
  const MxDirection direction = form.rowwise ? MxDirection::kRowwise : MxDirection::kColumnwise;
  const bool both = form.rowwise && form.columnwise;
  const GroupedTensor mx =
      (both ? QuantizeMxBothWays(context, values, options, form.scale_layout)
            : QuantizeMx(context, values, options, direction, form.scale_layout))
          .value();
  // Padding is not counted, so that the groups and the dense tensor compare by their rates.
  const auto [block_rows, block_cols] = form.format.BlockIn(direction);
  const int64_t mx_bytes = Bytes(mx.mx(direction)->data) + form.format.scale_bytes() *
                                                               BlockCount(kTokens, block_rows) *
                                                               BlockCount(kHidden, block_cols);
  // A scale for a whole column or matrix needs a pass of its own.
  const bool twice = quantize && (options.uses_amax() || block_rows == kWholeExtent);
  return {(twice ? 2 : 1) * Bytes(matrix) + (both ? 2 : 1) * mx_bytes, [=] {
            if (grouped) return QuantizeMxInto(context, mx, values, options);
            const MxTensor dense = mx.MxMember(0, direction).value();
            if (!quantize) return DequantizeMxInto(context, matrix, dense);
            if (!both) return QuantizeMxInto(context, dense, matrix, options);
            return QuantizeMxBothWaysInto(context,
                                          {dense, mx.MxMember(0, MxDirection::kColumnwise).value()},
                                          matrix, options);
          }};
}

}  // namespace

void RegisterMxForms() {
  constexpr MxScaleLayout kCompact = MxScaleLayout::kCompact;
  for (const Form& form : {
           Form{"rowwise", true, false},
           Form{"columnwise", false, true},
           Form{"both_ways", true, true},
           Form{"both_ways_swizzled", true, true, MxScaleLayout::kSwizzled},
           Form{"mxfp4", true, false, kCompact, kMxFp4},
           Form{"mxfp4_search", true, false, kCompact, kMxFp4, MxRounding::kSearch},
           Form{"nvfp4", true, false, kCompact, kNvFp4},
           Form{"nvfp4_swizzled", true, false, MxScaleLayout::kSwizzled, kNvFp4},
           Form{"nvfp4_columnwise", false, true, kCompact, kNvFp4},
           Form{"nvfp4_divided", true, false, kCompact, kNvFp4Divided},
           Form{"nvfp4_search", true, false, kCompact, kNvFp4, MxRounding::kSearch},
           Form{"fp8_1x128", true, false, kCompact, Fp8Format(kBlock1x128)},
           Form{"fp8_1x128_columnwise", false, true, kCompact, Fp8Format(kBlock1x128)},
           Form{"fp8_1x128_both_ways", true, true, kCompact, Fp8Format(kBlock1x128)},
           Form{"fp8_128x128", true, false, kCompact, Fp8Format(kBlock128x128)},
           Form{"fp8_row", true, false, kCompact, Fp8Format(kBlockRow)},
           Form{"fp8_row_columnwise", false, true, kCompact, Fp8Format(kBlockRow)},
           Form{"fp8_tensor", true, false, kCompact, Fp8Format(kBlockMatrix)},
       }) {
    const auto add = [&](const char* what, bool grouped, bool quantize) {
      RegisterBesideMemcpy(absl::StrCat("mx_forms/", form.name, what), [=](const Context& context) {
        return Prepare(context, form, grouped, quantize);
      });
    };
    add("/quantize", false, true);
    add("/quantize_256_experts", true, true);
    if (form.rowwise != form.columnwise) add("/dequantize", false, false);
  }
}

}  // namespace stridewise::bench
