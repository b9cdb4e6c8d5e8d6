#include "stridewise/proptest/generators/block_formats.h"

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "stridewise/core/kernel/reference.h"
#include "stridewise/proptest/generators/enums.h"
#include "stridewise/proptest/random.h"

namespace stridewise::proptest {

MxOptions DrawBlockOptions(Source& source) {
  using enum MxRecipe;
  MxOptions options;
  const int64_t family = source.Int(0, 7);
  if (family < 3) {
    options = MxOptions::For(source.Bool() ? kNvFp4Divided : kNvFp4);
    options.recipe = source.Pick({kDefault, kTorchao, kCompressedTensors, kTransformerEngine});
    if (source.OneIn(3)) options.rounding = MxRounding::kSearch;
  } else if (family < 7) {
    const BlockShape blocks[] = {kBlock1x128, kBlock128x128, kBlockRow, kBlockMatrix};
    options.recipe =
        source.Pick({kDefault, kTorchao, kTransformerEngine, kTransformers, kDeepSeek});
    const bool powers = source.Bool() && options.recipe != kTorchao;
    options =
        options.With(Fp8Format(blocks[family - 3], powers ? DType::kFloat8E8M0 : DType::kFloat32,
                               source.Pick({MxElement::kE4M3, MxElement::kE5M2})));
  } else {
    options = {MxElement::kE2M1, source.OneIn(4) ? MxRounding::kRceil : MxRounding::kSearch,
               source.PickFrom(kMxNonFiniteRules)};
  }
  options.per_matrix = source.Bool();
  if (options.uses_amax() && source.OneIn(4))
    options.amax = source.Pick({3.0F, 0.01F, 5e3F, 1e-35F});
  source.Log(options.format(), ": recipe ", MxRecipeName(options.recipe), ", rounding ",
             options.rounding, ", per_matrix ", options.per_matrix, ", amax ", options.amax);
  return options;
}

MxScaleLayout DrawScaleLayout(Source& source, const BlockFormat& format) {
  const MxScaleLayout layout = source.PickFrom(kMxScaleLayouts);
  return format.microscaled() ? layout : MxScaleLayout::kCompact;
}

std::vector<std::byte> DrawBlockValues(Source& source, DType dtype, int64_t count, bool tame) {
  const int top = tame ? source.Pick({0, 6, -9}) : source.Pick({0, 12, -14, 125, -100, -128});
  const uint64_t spread = source.Pick({3, 12, 24});
  const int64_t run = source.Pick({16, 5, 150, 1000});
  const uint64_t special = !tame && source.OneIn(3) ? count / 2 + 1 : 0;
  const bool coarse = source.Bool();
  Random random(source);
  std::vector<std::byte> bytes(count * ElementSize(dtype));
  float unit = 0;
  for (int64_t i = 0; i < count; ++i) {
    const uint64_t r = random.Next();
    if (i % run == 0) {
      unit = (r >> 56) % 16 == 0 ? 0 : std::ldexp(1.0F, top - static_cast<int>((r >> 48) % spread));
    }
    // Multiples of 7 / 96 up to 1.75 make ties, whether the largest maps to 6 or to 448.
    float value = unit * (coarse ? static_cast<float>(r % 25 * 7) / 96
                                 : static_cast<float>(r % (1 << 24)) * 0x1p-22F);
    if (special != 0 && (r >> 24) % special == 0) value = r % 2 == 0 ? INFINITY : NAN;
    if (r >> 63 != 0) value = -value;
    reference::Convert(&bytes[i * ElementSize(dtype)], dtype, &value, DType::kFloat32);
  }
  return bytes;
}

}  // namespace stridewise::proptest
