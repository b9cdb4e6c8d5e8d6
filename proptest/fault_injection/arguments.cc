#include "stridewise/proptest/fault_injection/arguments.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "stridewise/core/ops/arithmetic.h"
#include "stridewise/core/ops/copy.h"
#include "stridewise/core/ops/create.h"
#include "stridewise/proptest/generators.h"
#include "stridewise/proptest/generators/contexts.h"
#include "stridewise/proptest/generators/enums.h"

namespace stridewise::proptest {
namespace {

constexpr int64_t kMostElements = 1 << 14;

int64_t HostileSize(Source& source) {
  const int64_t size = source.HostileInt();
  if (size <= 5 || size > kMaxTerms) return size;
  return size % 2 == 0 ? 2 * kMaxTerms : size % 64;
}

// The sizes nearest to `wanted` that a layout can have.
IntVector NearestLegalSizes(IntSpan wanted) {
  IntVector sizes;
  for (const int64_t size : wanted.subspan(0, kMaxRank)) {
    sizes.push_back(size);
    if (!Layout::RowMajor(sizes).ok()) sizes.back() = 1;
  }
  return sizes;
}

bool IsSmall(IntSpan sizes) {
  int64_t count = 1;
  for (const int64_t size : sizes) count *= std::max<int64_t>(size, 1);
  return count <= kMostElements;
}

Tensor Expanded(IntSpan sizes, DType dtype) {
  return Zeros(ReferenceContext(), {}, dtype)->Expand(sizes).value();
}

// Host memory that passes for a device's.
class Elsewhere final : public Allocator {
 public:
  absl::StatusOr<Buffer> Allocate(int64_t nbytes) override {
    return HostAllocator()->Allocate(nbytes);
  }
  Device device() const override { return {Device::Kind::kExecutor, 7}; }
};

Tensor Rewrapped(const Operand& operand, Access access, std::shared_ptr<Allocator> allocator) {
  const Tensor& owner = operand.tensor;
  const Storage storage =
      Storage::Borrow(Buffer(operand.memory, access, [owner] {}), std::move(allocator));
  return Tensor::Make(storage, owner.layout(), owner.dtype()).value();
}

// A row-major tensor at the start of an earlier tensor's storage, if there is room.
std::optional<Tensor> OverAnother(CallChecker& checker, IntSpan sizes, DType dtype) {
  if (checker.tensors().empty()) return std::nullopt;
  const int64_t other = std::ssize(checker.tensors()) - 1 -
                        checker.source().Int(0, std::ssize(checker.tensors()) - 1);
  const auto view =
      Tensor::Make(checker.tensors()[other].storage(), *Layout::RowMajor(sizes), dtype);
  if (!view.ok()) return std::nullopt;
  checker.source().Log("# The next lies over t", other);
  return *view;
}

Tensor Watched(CallChecker& checker, OperandRole role, const Tensor& tensor) {
  SW_LOG(checker.source(), "t", checker.tensors().size(), " = ",
         role == OperandRole::kInput ? "input(" : "output(", tensor.dtype(), ", ", tensor.layout(),
         ", ", tensor.device(), tensor.storage().read_only() ? ", read-only)" : ")");
  role == OperandRole::kInput ? checker.Watch(tensor) : checker.WatchOutput(tensor);
  return tensor;
}

Operand Drawn(CallChecker& checker, OperandRole role, IntSpan sizes, DType dtype) {
  return DrawOperand(checker.source(), "_", sizes, dtype,
                     role == OperandRole::kInput ? Repeats::kAllowed : Repeats::kNever);
}

Tensor InvalidTensor(CallChecker& checker, OperandRole role, IntSpan valid, DType dtype) {
  enum Flaw : uint8_t { kSizes, kType, kReleased, kOverAnother, kReadOnly, kExpanded, kDevice };
  Source& source = checker.source();
  const Flaw flaw = source.Pick({kSizes, kType, kReleased, kOverAnother, kReadOnly, kExpanded,
                                 kDevice, kSizes, kReleased, kOverAnother});
  IntVector sizes = NearestLegalSizes(valid);
  if (flaw == kSizes) {
    const auto at = sizes.begin() + source.Int(0, std::ssize(sizes));
    if (at == sizes.end()) {
      // Not many dimensions of size 2, over whose 2^15 matrices a product may rightly take long.
      const int64_t added = source.Pick({1, 1, kMaxRank});
      sizes.insert(sizes.begin(), added, source.Bool() && added == 1 ? 2 : 1);
    } else if (source.OneIn(3)) {
      sizes.erase(at);
    } else {
      *at = HostileSize(source);
    }
    sizes = NearestLegalSizes(sizes);
  }
  if (flaw == kType) dtype = DrawDType(source);
  if (flaw == kOverAnother) {
    if (const auto view = OverAnother(checker, sizes, dtype)) return Watched(checker, role, *view);
  }
  if (flaw == kExpanded || !IsSmall(sizes)) return Watched(checker, role, Expanded(sizes, dtype));
  const Operand operand = Drawn(checker, role, sizes, dtype);
  if (flaw == kReadOnly)
    return Watched(checker, role, Rewrapped(operand, Access::kReadOnly, HostAllocator()));
  if (flaw == kDevice) {
    return Watched(checker, role,
                   Rewrapped(operand, Access::kReadWrite, std::make_shared<Elsewhere>()));
  }
  const Tensor tensor = Watched(checker, role, operand.tensor);
  if (flaw == kReleased) {
    source.Log("  # released");
    tensor.storage().Release().IgnoreError();
  }
  return tensor;
}

}  // namespace

int64_t Int(CallChecker& checker, int64_t valid) {
  if (!checker.DrawInvalid()) return valid;
  const int64_t value = checker.source().HostileInt();
  checker.source().Log("# ", value, " stands for ", valid);
  return value;
}

int64_t Size(CallChecker& checker, std::initializer_list<int64_t> valid) {
  if (!checker.DrawInvalid()) return checker.source().Pick(valid);
  const int64_t size = HostileSize(checker.source());
  checker.source().Log("# A size is ", size);
  return size;
}

IntVector Ints(CallChecker& checker, IntSpan valid) {
  IntVector values(valid.begin(), valid.end());
  if (!checker.DrawInvalid()) return values;
  Source& source = checker.source();
  if (values.empty() || source.OneIn(4)) {
    values.resize(source.OneIn(4) ? kMaxRank + 1 : source.Int(0, std::ssize(values) + 1), 1);
  } else {
    do {
      values[source.Int(0, std::ssize(values) - 1)] = HostileSize(source);
    } while (source.OneIn(3));
  }
  SW_LOG(source, "# ", FormatInts(values), " stands for ", FormatInts(valid));
  return values;
}

IntVector Sizes(CallChecker& checker, int64_t min_rank, int64_t max_rank) {
  return Ints(checker, DrawSizes(checker.source(), {min_rank, max_rank, /*max_elements=*/48}));
}

std::string Text(CallChecker& checker, std::string valid) {
  Source& source = checker.source();
  if (!checker.DrawInvalid()) return valid;
  do {
    const int64_t at = source.Int(0, std::ssize(valid));
    const int64_t erased = source.Pick({0, 1, 4, 999});
    const Tape bytes = source.Bytes(source.Pick({0, 1, 3, 64}));
    std::string piece = source.Pick({"", "[", "\n", "/", "..", "1.5,", "-1", "true", "null",
                                     "\xEF\xBB\xBF", R"("k":{},)", R"("dtype":"U8",)"});
    if (piece.size() == 1 && source.OneIn(8))
      piece.assign(source.Pick({70, 300, 70'000}), piece[0]);
    valid.replace(at, erased, piece + std::string(bytes.begin(), bytes.end()));
  } while (source.OneIn(3));
  SW_LOG(source, "# The text is \"", absl::CHexEscape(valid.substr(0, 200)), "\"");
  return valid;
}

DType Type(CallChecker& checker, std::initializer_list<DType> valid) {
  return checker.DrawInvalid() ? DrawDType(checker.source()) : checker.source().Pick(valid);
}

DType WideFloat(CallChecker& checker) {
  return Type(checker, {DType::kFloat32, DType::kBFloat16, DType::kFloat16});
}

void MaybeReleaseOrPin(CallChecker& checker, const Tensor& tensor) {
  if (!checker.DrawInvalid()) return;
  const bool pin = checker.source().OneIn(3);
  SW_LOG(checker.source(), "# ", pin ? "Pinning " : "Releasing ", tensor.layout());
  pin ? checker.Pin(tensor) : tensor.storage().Release().IgnoreError();
}

Tensor Argument(CallChecker& checker, OperandRole role, IntSpan sizes, DType dtype) {
  if (checker.DrawInvalid()) return InvalidTensor(checker, role, sizes, dtype);
  const IntVector possible = NearestLegalSizes(sizes);
  return Watched(
      checker, role,
      IsSmall(possible) ? Drawn(checker, role, possible, dtype).tensor : Expanded(possible, dtype));
}

Tensor Holding(CallChecker& checker, IntSpan sizes, DType dtype, IntSpan values) {
  Tensor tensor = Output(checker, sizes, dtype);
  if (tensor.numel() > kMostElements || values.empty()) return tensor;
  std::vector<int64_t> elements(tensor.numel());
  for (size_t i = 0; i < elements.size(); ++i) elements[i] = values[i % values.size()];
  SW_LOG(checker.source(), "  # holding ", FormatInts(values));
  const Context& context = ReferenceContext();
  Copy(context, tensor, *FromValues<int64_t>(context, tensor.sizes(), elements)).IgnoreError();
  return tensor;
}

Tensor Flat(CallChecker& checker, OperandRole role, int64_t numel, DType dtype) {
  if (checker.DrawInvalid() || numel < 0 || numel > kMostElements)
    return InvalidTensor(checker, role, {numel}, dtype);
  return Watched(checker, role, Zeros(ReferenceContext(), {numel}, dtype).value());
}

MxForm MxForm::Draw(CallChecker& checker) {
  Source& source = checker.source();
  const MxForm form{{source.PickFrom(kMxElements)},
                    source.PickFrom(kMxDirections),
                    source.PickFrom(kMxScaleLayouts)};
  source.Log("# element ", form.options.element, ", direction ", form.direction, ", scale layout ",
             form.scale_layout);
  return form;
}

IntVector MxSizes(CallChecker& checker) {
  IntVector sizes = {Size(checker, {1, 3, 33, 0}), Size(checker, {32, 64, 0})};
  if (checker.source().OneIn(3)) sizes.insert(sizes.begin(), Size(checker, {2, 1, 0}));
  return Ints(checker, sizes);
}

MxTensor Mx(CallChecker& checker, OperandRole role, IntSpan sizes, const MxForm& form) {
  const MxElement element = form.options.element;
  IntVector data_sizes(sizes.begin(), sizes.end());
  if (!sizes.empty()) data_sizes.back() /= MxElementsPerByte(element);
  const auto scale_sizes = MxScaleSizes(sizes, form.direction, form.scale_layout);
  return {Argument(checker, role, data_sizes, MxDataType(element)),
          Argument(checker, role, scale_sizes.value_or(IntVector{1}),
                   checker.source().Pick({DType::kFloat8E8M0, DType::kUInt8})),
          checker.DrawInvalid() ? checker.source().PickFrom(kMxDirections) : form.direction,
          form.scale_layout};
}

std::optional<GroupLayout> TokenLayout(CallChecker& checker, IntSpan rows, int64_t spare_rows,
                                       int64_t cols) {
  uint64_t capacity = spare_rows;
  for (const int64_t count : rows) capacity += count;
  SW_LOG(checker.source(), "# rows ", FormatInts(rows), ", spare ", spare_rows, ", cols ", cols);
  return SW_TRY(checker, GroupLayout::VaryingFirst(rows, cols, static_cast<int64_t>(capacity)));
}

std::optional<GroupLayout> AnyGroupLayout(CallChecker& checker) {
  Source& source = checker.source();
  IntVector rows(source.Int(1, 3));
  IntVector cols(rows.size());
  for (int64_t& count : rows) count = Size(checker, {1, 0, 3, 33});
  for (int64_t& count : cols) count = Size(checker, {32, 64, 0});
  const int64_t kind = source.Int(0, 4);
  if (kind < 2) return TokenLayout(checker, rows, Size(checker, {0, 2}), cols[0]);
  const IntVector all_cols = Ints(checker, cols);
  const int64_t members = Size(checker, {2, 1, 0});
  std::optional<int64_t> capacity;
  if (checker.DrawInvalid()) capacity = HostileSize(source);
  SW_LOG(source, "# rows ", FormatInts(rows), ", cols ", FormatInts(all_cols));
  if (kind == 2) return SW_TRY(checker, GroupLayout::Uniform(members, rows[0], cols[0]));
  if (kind == 3) return SW_TRY(checker, GroupLayout::VaryingLast(rows[0], all_cols, capacity));
  return SW_TRY(checker, GroupLayout::VaryingBoth(rows, all_cols, capacity));
}

MxBuffers GroupBuffers(CallChecker& checker, OperandRole role, const GroupLayout& layout,
                       const MxForm& form) {
  const MxElement element = form.options.element;
  const auto offsets = SW_TRY(checker, MxScaleOffsets(layout, form.direction, form.scale_layout));
  return {Flat(checker, role, layout.capacity() / MxElementsPerByte(element), MxDataType(element)),
          Flat(checker, role, offsets ? offsets->back() : 1, DType::kFloat8E8M0),
          form.scale_layout};
}

std::optional<GroupedTensor> Group(CallChecker& checker, OperandRole role, GroupLayout layout,
                                   DType dtype, std::optional<MxForm> form) {
  if (checker.DrawInvalid()) {
    if (checker.source().Bool()) {
      layout = AnyGroupLayout(checker).value_or(layout);
    } else {
      form = checker.source().Bool() ? std::optional(MxForm::Draw(checker)) : std::nullopt;
    }
  }
  if (!form) {
    const Tensor values = Flat(checker, role, layout.capacity(), dtype);
    return SW_TRY(checker, GroupedTensor::Wrap(layout, values));
  }
  std::optional<MxBuffers> rowwise;
  std::optional<MxBuffers> columnwise;
  const bool both = checker.source().OneIn(3);
  for (const MxDirection direction : {MxDirection::kRowwise, MxDirection::kColumnwise}) {
    if ((!both && direction != form->direction) || checker.DrawInvalid()) continue;
    const MxOptions options = checker.DrawInvalid() ? MxForm::Draw(checker).options : form->options;
    (direction == MxDirection::kRowwise ? rowwise : columnwise) =
        GroupBuffers(checker, role, layout, {options, direction, form->scale_layout});
  }
  return SW_TRY(checker, GroupedTensor::WrapMx(layout, rowwise, columnwise));
}

}  // namespace stridewise::proptest
