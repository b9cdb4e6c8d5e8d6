#include "stridewise/tools/cli/checkpoint/commands/step.h"

#include <cstdint>
#include <utility>
#include <vector>

#include "stridewise/core/layout/transforms.h"
#include "stridewise/tools/cli/checkpoint/boxes.h"

namespace stridewise::cli {
namespace {

std::vector<int64_t> Transposed(std::vector<int64_t> sizes) {
  std::swap(sizes.end()[-1], sizes.end()[-2]);
  return sizes;
}

Window WindowOf(const Expert& expert) {
  return {expert.fused.name, *expert.fused.dtype(), expert.layout};
}

Window WindowOf(const SafetensorsEntry& entry, bool transposed) {
  const Layout stack = *Layout::RowMajor(AsStack(entry.sizes));
  return {entry.name, *entry.dtype(), transposed ? *Transpose(stack, 1, 2) : stack};
}

Window BytesOf(const SafetensorsEntry& entry) {
  return {entry.name, DType::kUInt8, *Layout::RowMajor({1, 1, *entry.nbytes()})};
}

bool CopiesWhole(const Step& step) {
  return step.action == Action::kSkip && !step.split && !step.joined;
}

}  // namespace

Window SourceOf(const Step& step) {
  if (step.split) return WindowOf(*step.split);
  return CopiesWhole(step) ? BytesOf(*step.source) : WindowOf(*step.source, step.gpt_oss);
}

Window TargetOf(const Step& step) {
  if (step.joined) return WindowOf(*step.joined);
  if (CopiesWhole(step)) return BytesOf(*step.source);
  return WindowOf(PlainEntryOf(step), step.stored && step.stored->facts().transposed);
}

// Selection has checked the sizes.
internal::QuantizedEntry CodesOf(const Step& step) {
  const SafetensorsEntry& source = *step.source;
  return step.gpt_oss ? *internal::DescribeGptOssExperts(source.name, Transposed(source.sizes))
                      : *internal::DescribeQuantized(source.name, source.sizes, step.format);
}

SafetensorsEntry PlainEntryOf(const Step& step) {
  if (!step.stored) return *step.source;
  const StoredWeight::Facts& facts = step.stored->facts();
  return {facts.name, SafetensorsType(step.value_dtype),
          facts.transposed ? Transposed(facts.sizes) : facts.sizes};
}

std::vector<SafetensorsEntry> OutputsOf(const Step& step) {
  switch (step.action) {
    case Action::kRemove:
      return {};
    case Action::kQuantize:
      return CodesOf(step).parts;
    case Action::kSkip:
    case Action::kDequantize:
      break;
  }
  if (!step.joined) return {PlainEntryOf(step)};
  if (step.joined->layout.offset() != 0) return {};
  return {step.joined->fused};
}

}  // namespace stridewise::cli
