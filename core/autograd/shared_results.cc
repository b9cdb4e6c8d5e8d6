#include "stridewise/core/autograd/shared_results.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <variant>
#include <vector>

#include "stridewise/core/autograd/node.h"
#include "stridewise/core/tensor/addresses.h"

namespace stridewise::autograd::internal {
namespace {

using stridewise::internal::AddressRange;

// Whether it is the only handle to memory that no other library has, as most results are.
bool IsAlone(const Value& result) {
  const auto* tensor = std::get_if<Tensor>(&result);
  if (tensor == nullptr || tensor->alias().use_count() != 1) return false;
  const Storage storage = tensor->storage();
  return storage.alias_count() == 1 && !storage.shared();
}

void JoinByAddress(absl::Span<const Variable> inputs, absl::Span<const Value> results,
                   absl::Span<size_t> sharers) {
  struct Piece {
    AddressRange range;
    size_t number;
  };
  std::vector<Piece> pieces;
  for (size_t number = 0; number < inputs.size() + results.size(); ++number) {
    const Value& value =
        number < inputs.size() ? inputs[number].value() : results[number - inputs.size()];
    for (const Tensor& buffer : BuffersOf(value)) {
      const uintptr_t address = buffer.address();
      if (address != 0) pieces.push_back({AddressRange::Of(buffer, address), number});
    }
  }
  std::ranges::sort(pieces, {}, [](const Piece& piece) { return piece.range.begin; });
  // Each run of pieces with no gap between them.
  for (size_t first = 0, last = 0; first < pieces.size(); first = last) {
    uintptr_t end = pieces[first].range.end;
    size_t lowest = pieces[first].number;
    for (; last < pieces.size() && pieces[last].range.begin < end; ++last) {
      end = std::max(end, pieces[last].range.end);
      lowest = std::min(lowest, pieces[last].number);
    }
    for (size_t i = first; i < last; ++i) {
      if (pieces[i].number < inputs.size()) continue;
      size_t& sharer = sharers[pieces[i].number - inputs.size()];
      if (sharer >= inputs.size()) sharer = std::min(sharer, lowest);
    }
  }
}

}  // namespace

absl::InlinedVector<size_t, 1> FirstSharers(absl::Span<const Variable> inputs,
                                            absl::Span<const Value> results) {
  if (results.size() == 1 && IsAlone(results[0])) return {inputs.size()};
  std::map<Storage, size_t> input_on;
  for (size_t i = 0; i < inputs.size(); ++i) {
    for (const Tensor& buffer : BuffersOf(inputs[i].value())) input_on.emplace(buffer.storage(), i);
  }
  absl::InlinedVector<size_t, 1> sharers;
  bool undecided = false;
  for (const Value& result : results) {
    size_t sharer = inputs.size() + sharers.size();
    bool may_share = results.size() > 1;
    for (const Tensor& buffer : BuffersOf(result)) {
      const Storage storage = buffer.storage();
      if (const auto input = input_on.find(storage); input != input_on.end()) {
        sharer = std::min(sharer, input->second);
      }
      may_share = may_share || storage.shared();
    }
    undecided = undecided || (may_share && sharer >= inputs.size());
    sharers.push_back(sharer);
  }
  if (undecided) JoinByAddress(inputs, results, absl::MakeSpan(sharers));
  return sharers;
}

}  // namespace stridewise::autograd::internal
