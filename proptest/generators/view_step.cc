#include "stridewise/proptest/generators/view_step.h"

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include "stridewise/proptest/generators.h"
#include "stridewise/proptest/property.h"

namespace stridewise::proptest {
namespace {

using model::Ints;

// Past these limits, only steps that do not grow the view are drawn.
constexpr int64_t kRankLimit = 7;
constexpr int64_t kElementLimit = 256;

enum class Step : uint8_t {
  kDetach,
  kRegroup,
  kPermute,
  kSqueeze,
  kTranspose,
  kNarrow,
  kSlice,
  kSelect,
  kDiagonal,
  kFlip,
  kSplit,
  kRegroupUnlessScalar,
  kExpand,
  kUnsqueeze,
  kUnfold,
};

// Saved tapes depend on this order. The last kGrowingSteps can add dimensions or elements.
constexpr Step kSteps[] = {Step::kDetach,  Step::kRegroup,   Step::kPermute,
                           Step::kSqueeze, Step::kTranspose, Step::kNarrow,
                           Step::kSlice,   Step::kSelect,    Step::kDiagonal,
                           Step::kFlip,    Step::kSplit,     Step::kRegroupUnlessScalar,
                           Step::kExpand,  Step::kUnsqueeze, Step::kUnfold};
constexpr int64_t kGrowingSteps = 3;

// Each operation draws its arguments, some of them invalid, and returns both the library's answer
// and the model's.
class Stepper {
 public:
  struct Outcome {
    absl::StatusOr<Tensor> got;
    std::optional<model::View> want;
  };

  Stepper(Source& source, absl::string_view result_name, absl::string_view input_name,
          const ModelledTensor& input)
      : source_(source),
        result_name_(result_name),
        input_name_(input_name),
        x_(input.tensor),
        m_(input.view) {}

  Outcome Draw() {
    const bool small = m_.rank() < kRankLimit && std::ssize(m_.offsets) <= kElementLimit;
    const int64_t count = std::ssize(kSteps) - (small ? 0 : kGrowingSteps);
    switch (kSteps[source_.Int(0, count - 1)]) {
      case Step::kRegroup:
        return Regroup();
      case Step::kPermute:
        return Permute();
      case Step::kSqueeze:
        return Squeeze();
      case Step::kExpand:
        return Expand();
      case Step::kUnsqueeze:
        return Unsqueeze();
      case Step::kTranspose:
        return AlongDrawnDim([&](int64_t dim) { return Transpose(dim); });
      case Step::kNarrow:
        return AlongDrawnDim([&](int64_t dim) { return Narrow(dim); });
      case Step::kSlice:
        return AlongDrawnDim([&](int64_t dim) { return Slice(dim); });
      case Step::kSelect:
        return AlongDrawnDim([&](int64_t dim) { return Select(dim); });
      case Step::kDiagonal:
        return AlongDrawnDim([&](int64_t dim) { return Diagonal(dim); });
      case Step::kFlip:
        return AlongDrawnDim([&](int64_t dim) { return Flip(dim); });
      case Step::kSplit:
        return AlongDrawnDim([&](int64_t dim) { return Split(dim); });
      case Step::kUnfold:
        return AlongDrawnDim([&](int64_t dim) { return Unfold(dim); });
      case Step::kRegroupUnlessScalar:  // Saved tapes hold a dimension for it, which is ignored.
        return AlongDrawnDim([&](int64_t /*dim*/) { return Regroup(); });
      case Step::kDetach:
        break;
    }
    return Detach();
  }

 private:
  // A scalar has no dimension to draw, and is detached instead.
  template <typename Function>
  Outcome AlongDrawnDim(Function step) {
    return m_.rank() == 0 ? Detach() : step(source_.Int(0, m_.rank() - 1));
  }

  void Note(absl::string_view operation, IntSpan arguments) {
    source_.Reached(operation);
    SW_LOG(source_, result_name_, " = ", input_name_, ".", operation, FormatInts(arguments));
  }

  // The same dimension, sometimes counted from the end.
  int64_t Spell(int64_t dim) { return source_.OneIn(4) ? dim - m_.rank() : dim; }
  int64_t Position(int64_t dim) { return source_.Int(-m_.sizes[dim] - 1, m_.sizes[dim] + 1); }

  Outcome Detach() {
    Note("detach", {});
    return {x_.Detach(), m_};
  }

  Outcome Squeeze() {
    Note("squeeze", {});
    return {x_.Squeeze(), m_.Squeeze()};
  }

  Outcome Regroup() {
    int64_t left = std::ssize(m_.offsets);
    Ints sizes;
    for (int64_t rank = source_.Int(0, 3); rank > 0; --rank) {
      int64_t factor = source_.Int(1, 8);
      while (left % factor != 0) --factor;
      sizes.push_back(factor);
      left /= factor;
    }
    if (!source_.OneIn(8)) sizes.push_back(left);
    IntVector spelled(sizes.begin(), sizes.end());
    if (!sizes.empty() && model::Product(sizes) == std::ssize(m_.offsets) && source_.Bool()) {
      spelled.back() = -1;
    }
    Note("view", spelled);
    return {x_.View(spelled), m_.Regroup(sizes)};
  }

  Outcome Permute() {
    const Ints dims = ToInts(DrawPermutation(source_, m_.rank()));
    IntVector spelled(dims.begin(), dims.end());
    for (int64_t& dim : spelled) dim = Spell(dim);
    Note("permute", spelled);
    return {x_.Permute(spelled), m_.Permute(dims)};
  }

  Outcome Expand() {
    Ints sizes = m_.sizes;
    if (source_.Bool()) sizes.insert(sizes.begin(), 1);
    int grown = 0;
    for (int64_t& size : sizes) {
      if (source_.OneIn(size == 1 ? 2 : 16) && ++grown <= 2) size = (source_.Int(0, 3) + 1) % 4;
    }
    Note("expand", sizes);
    return {x_.Expand(sizes), m_.Expand(sizes)};
  }

  Outcome Unsqueeze() {
    const int64_t dim = source_.Int(0, m_.rank());
    const int64_t spelled = source_.OneIn(4) ? dim - m_.rank() - 1 : dim;
    Note("unsqueeze", {spelled});
    return {x_.Unsqueeze(spelled), m_.Unsqueeze(dim)};
  }

  Outcome Transpose(int64_t dim) {
    const int64_t other = source_.Int(0, m_.rank() - 1);
    Ints dims(m_.rank());
    std::iota(dims.begin(), dims.end(), 0);
    std::swap(dims[dim], dims[other]);
    const IntVector a = {Spell(dim), Spell(other)};
    Note("transpose", a);
    return {x_.Transpose(a[0], a[1]), m_.Permute(dims)};
  }

  Outcome Narrow(int64_t dim) {
    const IntVector a = {Spell(dim), Position(dim), source_.Int(-1, m_.sizes[dim])};
    Note("narrow", a);
    return {x_.Narrow(a[0], a[1], a[2]), m_.Narrow(dim, a[1], a[2])};
  }

  Outcome Slice(int64_t dim) {
    const IntVector a = {Spell(dim), Position(dim), source_.Bool() ? Position(dim) : m_.sizes[dim],
                         source_.Int(1, 3)};
    Note("slice", a);
    return {x_.Slice(a[0], a[1], a[2], a[3]), m_.Slice(dim, a[1], a[2], a[3])};
  }

  Outcome Select(int64_t dim) {
    const IntVector a = {Spell(dim), Position(dim)};
    Note("select", a);
    return {x_.Select(a[0], a[1]), m_.Select(dim, a[1])};
  }

  Outcome Diagonal(int64_t dim) {
    const int64_t other = source_.Int(0, m_.rank() - 1);
    const IntVector a = {source_.Int(-3, 3), Spell(dim), Spell(other)};
    Note("diagonal", a);
    return {x_.Diagonal(a[0], a[1], a[2]), m_.Diagonal(a[0], dim, other)};
  }

  Outcome Flip(int64_t dim) {
    const IntVector a = {Spell(dim)};
    Note("flip", a);
    return {x_.Flip(a), m_.Flip(dim)};
  }

  Outcome Unfold(int64_t dim) {
    const IntVector a = {Spell(dim), source_.Int(0, 4), source_.Int(1, 3)};
    Note("unfold", a);
    return {x_.Unfold(a[0], a[1], a[2]), m_.Unfold(dim, a[1], a[2])};
  }

  // Keeps one of the pieces.
  Outcome Split(int64_t dim) {
    const int64_t length = source_.Int(1, std::max<int64_t>(m_.sizes[dim], 1));
    const int64_t piece = source_.Int(0, std::max<int64_t>(m_.sizes[dim] - 1, 0) / length);
    source_.Reached("split");
    source_.Log(result_name_, " = ", input_name_, ".split(", length, ", ", dim, ")[", piece, "]");
    const model::View want = m_.Slice(dim, piece * length, (piece + 1) * length, 1);
    const absl::StatusOr<std::vector<Tensor>> pieces = x_.Split(length, dim);
    if (!pieces.ok()) return {pieces.status(), want};
    return {pieces->at(piece), want};
  }

  Source& source_;
  const absl::string_view result_name_;
  const absl::string_view input_name_;
  const Tensor& x_;
  const model::View& m_;
};

}  // namespace

absl::StatusOr<std::optional<ModelledTensor>> DrawViewStep(Source& source,
                                                           absl::string_view result_name,
                                                           absl::string_view input_name,
                                                           const ModelledTensor& input) {
  auto [got, want] = Stepper(source, result_name, input_name, input).Draw();
  SW_CLAIM(got.ok() == want.has_value(), "the library gave ", got.status().ToString());
  if (!got.ok() || !want.has_value()) {
    source.Reached("view refused");
    source.Log("  # refused");
    return std::nullopt;
  }
  SW_CLAIM(ToInts(got->sizes()) == want->sizes, "got ", got->layout(), ", wanted sizes ",
           FormatInts(want->sizes));
  SW_CLAIM(ModelOf(got->layout()).offsets == want->offsets, "got ", got->layout(),
           ", wanted offsets ", FormatInts(want->offsets));
  SW_CLAIM(got->storage() == input.tensor.storage(), "the view is a copy");
  return ModelledTensor{*std::move(got), *std::move(want)};
}

}  // namespace stridewise::proptest
