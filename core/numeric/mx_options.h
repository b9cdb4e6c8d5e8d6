// What to quantize to, and how to choose the scales. Device code can read these.
//
//   const MxOptions mxfp4 = {.element = MxElement::kE2M1};
//   MxOptions nvfp4 = MxOptions::For(kNvFp4);
//   nvfp4.rounding = MxRounding::kSearch;

#ifndef STRIDEWISE_CORE_NUMERIC_MX_OPTIONS_H_
#define STRIDEWISE_CORE_NUMERIC_MX_OPTIONS_H_

#include <cstdint>
#include <string_view>

#include "stridewise/core/base/dtype.h"
#include "stridewise/core/numeric/bits.h"
#include "stridewise/core/numeric/block_format.h"

namespace stridewise {

// How a block's scale is picked. The first four are MX's rules, under torchao's names. In another
// format the recipe is the rule, and only kRceil, which then adds nothing, and kSearch are allowed.
enum class MxRounding : uint8_t {
  kRceil,   // The smallest scale under which nothing saturates.
  kFloor,   // From the largest magnitude's exponent, as in the OCP specification. May saturate.
  kCeil,    // From the largest magnitude rounded up to a power of two.
  kEven,    // From the largest magnitude rounded to the element's precision. May saturate.
  kSearch,  // For 4-bit formats: of the scales near kRceil's, the one with the least squared error.
};

// What a NaN or an infinity does to its MX block. Other formats always make the block NaN.
enum class MxNonFinite : uint8_t {
  // TransformerEngine's rule. A NaN stays NaN and leaves its neighbours alone. An infinity takes
  // the largest scale and saturates, which flushes most neighbours to zero. E2M1 cannot hold a NaN,
  // so there a NaN makes the scale NaN.
  kPerElement,
  // torchao's rule. The scale and all 32 elements become NaN.
  kWholeBlock,
};

// Whose bytes NVFP4 and FP8 get. The libraries order their float32 operations differently, which
// changes about one code in a thousand. scale_rules.h has the formulas. MX takes only kDefault.
enum class MxRecipe : uint8_t {
  kDefault,            // torchao for kNvFp4, compressed-tensors for kNvFp4Divided, else the third.
  kTorchao,            // NVFP4, and FP8 with float32 scales.
  kCompressedTensors,  // NVFP4.
  kTransformerEngine,  // NVFP4 and FP8.
  kTransformers,       // FP8.
  kDeepSeek,           // FP8.
};

constexpr std::string_view MxRecipeName(MxRecipe recipe) {
  switch (recipe) {
    case MxRecipe::kDefault:
      break;
    case MxRecipe::kTorchao:
      return "torchao";
    case MxRecipe::kCompressedTensors:
      return "compressed_tensors";
    case MxRecipe::kTransformerEngine:
      return "transformer_engine";
    case MxRecipe::kTransformers:
      return "transformers";
    case MxRecipe::kDeepSeek:
      return "deepseek";
  }
  return "default";
}

struct MxOptions {
  // The default options for `format`, and these options for another format.
  static constexpr MxOptions For(const BlockFormat& format) { return MxOptions().With(format); }
  constexpr MxOptions With(const BlockFormat& format) const {
    MxOptions result = *this;
    result.element = format.element;
    result.block = format.block;
    result.scale_type = format.scale_type;
    result.tensor_scale = format.tensor_scale;
    return result;
  }

  SW_HOST_DEVICE constexpr BlockFormat format() const {
    return {element, block, scale_type, tensor_scale};
  }

  // Whether a scale depends on the largest magnitude of the whole tensor.
  SW_HOST_DEVICE constexpr bool uses_amax() const {
    return tensor_scale != TensorScaling::kNone || block.rows == kWholeExtent;
  }

  MxElement element = MxElement::kE4M3;
  MxRounding rounding = MxRounding::kRceil;
  MxNonFinite non_finite = MxNonFinite::kPerElement;
  MxRecipe recipe = MxRecipe::kDefault;

  // These two are for formats that have uses_amax(). Each matrix of a stack is measured alone if
  // `per_matrix`, as each member of a group always is. An `amax` above 0 is taken for the largest
  // magnitude, which saves a pass; larger values saturate.
  bool per_matrix = false;
  float amax = 0;

  // With `element`, these are the format.
  BlockShape block = {1, kMxBlockSize};
  DType scale_type = DType::kFloat8E8M0;
  TensorScaling tensor_scale = TensorScaling::kNone;
};

// Whether QuantizeMxBlock defines the result, and not a rule of scale_rules.h.
constexpr bool IsPlainMx(const MxOptions& options) {
  return IsMx(options.format()) && options.rounding != MxRounding::kSearch;
}

}  // namespace stridewise

#endif  // STRIDEWISE_CORE_NUMERIC_MX_OPTIONS_H_
