#include "stridewise/core/matmul/products.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/base/wide_float.h"
#include "stridewise/core/matmul/kernels/kernels.h"
#include "stridewise/core/ops/arithmetic.h"
#include "stridewise/core/tensor/addresses.h"

namespace stridewise::internal {
namespace {

bool HasEntries(const MatmulOperand& operand) {
  return operand.data().rank() == 3 && operand.data().sizes()[0] != 1;
}

absl::StatusOr<MatmulOperand> EntryOf(const MatmulOperand& operand, int64_t index) {
  if (operand.data().rank() == 2) return operand;
  return SelectMatrix(operand, HasEntries(operand) ? index : 0);
}

// From one matrix of an operand to the next, in bytes.
struct EntrySteps {
  explicit EntrySteps(const MatmulOperand& operand) {
    if (!HasEntries(operand) || operand.data().empty()) return;
    data = ByteStride(operand.data(), 0);
    const MxTensor* mx = operand.mx();
    if (mx == nullptr) return;
    scales = ByteStride(mx->scales, 0);
    if (mx->tensor_scale) tensor_scale = ByteStride(*mx->tensor_scale, 0);
  }

  void Advance(MatmulInput& input) const {
    input.data += data;
    input.scales += scales;
    input.tensor_scale += tensor_scale;
  }

  int64_t data = 0;
  int64_t scales = 0;
  int64_t tensor_scale = 0;
};

}  // namespace

absl::Status CheckOperandType(DType dtype) {
  if (IsWideFloat(dtype) || dtype == DType::kFloat8E4M3 || dtype == DType::kFloat8E5M2) {
    return absl::OkStatus();
  }
  return InvalidArgument("must be float32, bfloat16, float16, an 8-bit float or MX, not ", dtype);
}

absl::Status CheckOperand(const MatmulOperand& operand) {
  const MxTensor* mx = operand.mx();
  SW_RETURN_IF_ERROR(mx != nullptr ? mx->Check() : CheckOperandType(operand.data().dtype()));
  const int64_t least_rank = mx != nullptr || operand.transposed() ? 2 : 1;
  if (operand.data().rank() >= least_rank) return absl::OkStatus();
  return InvalidArgument("needs rank ", least_rank, " or more, but has sizes ",
                         FormatInts(operand.sizes()));
}

absl::Status CannotMultiply(IntSpan a, IntSpan b, const char* cause) {
  return InvalidArgument("cannot multiply ", FormatInts(a), " by ", FormatInts(b), ": ", cause);
}

absl::StatusOr<DType> ResultType(DType a, DType b, std::optional<DType> wanted) {
  if (wanted.has_value()) {
    SW_RETURN_IF_ERROR(CheckWideFloat("the result", *wanted));
    return *wanted;
  }
  if (IsWideFloat(a) && IsWideFloat(b)) return a == b ? a : DType::kFloat32;
  if (IsWideFloat(a)) return a;
  return IsWideFloat(b) ? b : DType::kBFloat16;
}

absl::Status CheckOutput(const Context& context, const Tensor& out, IntSpan sizes) {
  SW_RETURN_IF_ERROR(CheckWideFloat("the result", out.dtype()));
  if (out.sizes() != sizes) {
    return InvalidArgument("out must have sizes ", FormatInts(sizes), ", not ",
                           FormatInts(out.sizes()));
  }
  return Annotate(out.CheckWritable(context.stream()), "out");
}

absl::StatusOr<MatmulOperand> SelectMatrix(const MatmulOperand& stack, int64_t index) {
  const MxTensor* mx = stack.mx();
  SW_ASSIGN_OR_RETURN(const MatmulOperand matrix,
                      mx != nullptr ? absl::StatusOr<MatmulOperand>(mx->Select(0, index))
                                    : absl::StatusOr<MatmulOperand>(stack.data().Select(0, index)));
  return stack.transposed() ? Transposed(matrix) : matrix;
}

bool MayOverlap(const Tensor& out, const MatmulOperand& operand) {
  const auto overlaps = [&](const Tensor& in) { return MemoryOverlap(out, in) != Overlap::kNo; };
  return operand.mx() != nullptr ? std::ranges::any_of(operand.mx()->buffers(), overlaps)
                                 : overlaps(operand.data());
}

absl::StatusOr<MatmulInput> Products::Pin(const MatmulOperand& matrix) {
  const Tensor& data = matrix.data();
  SW_ASSIGN_OR_RETURN(ReadPin elements, data.PinRead(context_.stream()));
  MatmulInput input{elements.data(), ByteStride(data, 0), ByteStride(data, 1), data.dtype()};
  pins_.push_back(std::move(elements));
  if (const MxTensor* mx = matrix.mx(); mx != nullptr && !data.empty()) {
    SW_ASSIGN_OR_RETURN(ReadPin scales, mx->scales.PinRead(context_.stream()), "scales");
    input.blocks = mx->direction;
    input.scales = scales.data();
    input.scale_map = mx->scale_map();
    input.format = mx->format;
    pins_.push_back(std::move(scales));
    if (mx->tensor_scale) {
      SW_ASSIGN_OR_RETURN(ReadPin pin, mx->tensor_scale->PinRead(context_.stream()),
                          "tensor scale");
      input.tensor_scale = pins_.emplace_back(std::move(pin)).data();
    }
  }
  return matrix.transposed() ? input.Transposed() : input;
}

absl::Status Products::Add(const Tensor& out, const MatmulOperand& a, const MatmulOperand& b) {
  if (out.empty()) return absl::OkStatus();
  if (a.sizes()[1] > kMaxTerms) return InvalidArgument(a.sizes()[1], " terms are more than 2^40");
  SW_ASSIGN_OR_RETURN(const MatmulInput left, Pin(a), "a");
  SW_ASSIGN_OR_RETURN(const MatmulInput right, Pin(b), "b");
  products_.push_back({out.sizes()[0], out.sizes()[1], a.sizes()[1], left, right, nullptr,
                       ByteStride(out, 0), ByteStride(out, 1)});
  outputs_.push_back(out);
  return absl::OkStatus();
}

absl::Status Products::AddEach(const Tensor& out, const MatmulOperand& a, const MatmulOperand& b,
                               int64_t first, int64_t count) {
  SW_ASSIGN_OR_RETURN(Tensor entries, out.Narrow(0, first, count));
  if (entries.empty()) return absl::OkStatus();
  SW_ASSIGN_OR_RETURN(const Tensor result, entries.Select(0, 0));
  SW_ASSIGN_OR_RETURN(const MatmulOperand left, EntryOf(a, first));
  SW_ASSIGN_OR_RETURN(const MatmulOperand right, EntryOf(b, first));
  SW_RETURN_IF_ERROR(Add(result, left, right));  // A pin keeps the whole storage.
  outputs_.back() = std::move(entries);
  const EntrySteps a_steps(a);
  const EntrySteps b_steps(b);
  MatmulProduct next = products_.back();
  for (int64_t i = 1; i < count; ++i) {
    a_steps.Advance(next.a);
    b_steps.Advance(next.b);
    products_.push_back(next);
  }
  return absl::OkStatus();
}

absl::Status Products::Run(const MatmulEpilogue& epilogue) {
  [[maybe_unused]] const auto reads = std::exchange(pins_, {});
  const auto outputs = std::exchange(outputs_, {});
  auto products = std::exchange(products_, {});
  if (products.empty()) return absl::OkStatus();

  absl::InlinedVector<WritePin, 1> writes;
  writes.reserve(outputs.size());
  MatmulProduct* product = products.data();
  for (const Tensor& out : outputs) {
    SW_ASSIGN_OR_RETURN(WritePin pin, out.PinWrite(context_.stream()), "out");
    const int64_t count = out.rank() == 3 ? out.sizes()[0] : 1;
    for (int64_t i = 0; i < count; ++i) (product++)->out = pin.data() + i * ByteStride(out, 0);
    writes.push_back(std::move(pin));
  }
  return context_.Run(kMatmulKernel,
                      {products.data(), std::ssize(products), outputs.front().dtype(), epilogue});
}

}  // namespace stridewise::internal
