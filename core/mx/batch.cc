#include "stridewise/core/mx/batch.h"

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/base/wide_float.h"
#include "stridewise/core/mx/kernels/kernels.h"
#include "stridewise/core/ops/copy.h"
#include "stridewise/core/ops/create.h"
#include "stridewise/core/tensor/addresses.h"

namespace stridewise::internal {
namespace {

// Bounds the memory that a tall stack of tiny matrices takes to describe.
constexpr size_t kMatricesPerCall = 1024;

// The distance to matrix `index` of a stack whose first `stack_rank` dimensions count matrices.
int64_t MatrixOffset(const Tensor& tensor, int64_t stack_rank, int64_t index) {
  int64_t offset = 0;
  for (int64_t d = stack_rank - 1; d >= 0; index /= tensor.sizes()[d--]) {
    offset += index % tensor.sizes()[d] * ByteStride(tensor, d);
  }
  return offset;
}

class Pins {
 public:
  explicit Pins(const Context& context) : context_(context) {}

  absl::Status Add(const Tensor& tensor, const std::byte*& data) {
    SW_ASSIGN_OR_RETURN(ReadPin pin, tensor.PinRead(context_.stream()));
    data = reads_.emplace_back(std::move(pin)).data();
    return absl::OkStatus();
  }
  absl::Status Add(const Tensor& tensor, std::byte*& data) {
    if (reading_) return Add(tensor, const_cast<const std::byte*&>(data));
    SW_ASSIGN_OR_RETURN(WritePin pin, tensor.PinWrite(context_.stream()));
    data = writes_.emplace_back(std::move(pin)).data();
    return absl::OkStatus();
  }

  // Describes the first matrix of `mx`.
  template <typename Byte>
  absl::Status Add(const std::optional<MxTensor>& mx, MxMatrixBytes<Byte>& bytes) {
    if (!mx) return absl::OkStatus();
    SW_RETURN_IF_ERROR(Add(mx->data, bytes.codes), "data");
    SW_RETURN_IF_ERROR(Add(mx->scales, bytes.scales), "scales");
    if (mx->tensor_scale) {
      SW_RETURN_IF_ERROR(Add(*mx->tensor_scale, bytes.tensor_scale), "tensor scale");
    }
    bytes.row_stride = ByteStride(mx->data, mx->data.rank() - 2);
    bytes.col_stride = ByteStride(mx->data, mx->data.rank() - 1);
    bytes.scale_map = mx->scale_map();
    return absl::OkStatus();
  }

  // The same for an input, though the pointers are not const.
  template <typename Byte>
  absl::Status AddToRead(const std::optional<MxTensor>& mx, MxMatrixBytes<Byte>& bytes) {
    reading_ = true;
    const absl::Status status = Add(mx, bytes);
    reading_ = false;
    return status;
  }

 private:
  const Context& context_;
  bool reading_ = false;
  std::vector<ReadPin> reads_;
  std::vector<WritePin> writes_;
};

template <typename Byte>
void Advance(MxMatrixBytes<Byte>& bytes, const std::optional<MxTensor>& mx, int64_t index) {
  if (!mx) return;
  bytes.codes += MatrixOffset(mx->data, mx->data.rank() - 2, index);
  bytes.scales += MatrixOffset(mx->scales, mx->data.rank() - 2, index);
  if (!mx->tensor_scale) return;
  bytes.tensor_scale += MatrixOffset(*mx->tensor_scale, mx->data.rank() - 2, index);
}

int64_t MatrixCount(const Tensor& values) {
  const IntSpan sizes = StackSizes(values);
  return values.empty() ? 0
                        : std::reduce(sizes.begin(), sizes.end(), int64_t{1}, std::multiplies());
}

// Largest magnitudes, for the items that have elements: one each, or one for each of its matrices.
struct Maxima {
  std::optional<Tensor> floats = std::nullopt;
  bool per_matrix = false;
};

// Pins the operands, and calls `run` on lists that together hold every matrix with elements.
template <typename Matrix>
absl::Status ForEachList(const Context& context, absl::Span<const MxOperands> batch,
                         const Maxima& maxima,
                         absl::FunctionRef<absl::Status(const std::vector<Matrix>&)> run) {
  Pins pins(context);
  std::byte* next_amax = nullptr;
  if (maxima.floats) SW_RETURN_IF_ERROR(pins.Add(*maxima.floats, next_amax));
  std::vector<Matrix> list;
  for (const auto& [values, rowwise, columnwise, from_rowwise] : batch) {
    if (values.empty()) continue;
    const int64_t stack_rank = values.rank() - 2;
    Matrix first{};
    first.rows = values.sizes()[stack_rank];
    first.cols = values.sizes()[stack_rank + 1];
    first.row_stride = ByteStride(values, stack_rank);
    first.col_stride = ByteStride(values, stack_rank + 1);
    if (from_rowwise) {
      SW_RETURN_IF_ERROR(pins.AddToRead(rowwise, first.rowwise));
    } else {
      SW_RETURN_IF_ERROR(pins.Add(values, first.values), "values");
      SW_RETURN_IF_ERROR(pins.Add(rowwise, first.rowwise));
    }
    SW_RETURN_IF_ERROR(pins.Add(columnwise, first.columnwise));

    const int64_t count = MatrixCount(values);
    for (int64_t i = 0; i < count; ++i) {
      Matrix& matrix = list.emplace_back(first);
      matrix.amax = next_amax;
      if (next_amax != nullptr && (maxima.per_matrix || i + 1 == count)) next_amax += sizeof(float);
      matrix.values += MatrixOffset(values, stack_rank, i);
      Advance(matrix.rowwise, rowwise, i);
      Advance(matrix.columnwise, columnwise, i);
      if (list.size() < kMatricesPerCall) continue;
      SW_RETURN_IF_ERROR(run(list));
      list.clear();
    }
  }
  return list.empty() ? absl::OkStatus() : run(list);
}

// Takes `options.amax` if that is given.
absl::StatusOr<Maxima> Measure(const Context& context, absl::Span<const MxOperands> batch,
                               const MxOptions& options) {
  if (!options.uses_amax()) return Maxima{};
  std::vector<MxOperands> plain;
  int64_t count = 0;
  for (const MxOperands& item : batch) {
    plain.push_back({item.values, {}, {}});
    count += options.per_matrix ? MatrixCount(item.values) : item.values.empty() ? 0 : 1;
  }
  SW_ASSIGN_OR_RETURN(Tensor floats, Empty(context, {count}, DType::kFloat32));
  SW_RETURN_IF_ERROR(Fill(context, floats, options.amax));
  const Maxima maxima{std::move(floats), options.per_matrix};
  if (options.amax > 0 || batch[0].from_rowwise) return maxima;
  // NVFP4's blocks have scales of their own, so a NaN need spoil only one of them.
  const bool finite_only = options.format().has_tensor_scale();
  using Matrix = LargestMagnitudesArgs::Matrix;
  SW_RETURN_IF_ERROR(ForEachList<Matrix>(context, plain, maxima, [&](const auto& list) {
    return context.Run(kLargestMagnitudesKernel,
                       {list.data(), std::ssize(list), batch[0].values.dtype(), finite_only});
  }));
  return maxima;
}

// No kernel sees an empty matrix, yet a scale for a whole row or matrix exists all the same.
absl::Status SetScalesOfEmpty(const Context& context, const std::optional<MxTensor>& mx) {
  if (!mx || !mx->data.empty()) return absl::OkStatus();
  if (mx->tensor_scale) SW_RETURN_IF_ERROR(Fill(context, *mx->tensor_scale, 1.0));
  if (mx->scales.empty()) return absl::OkStatus();
  return Fill(context, *mx->scales.ViewAsDType(mx->format.scale_type), 1.0);
}

absl::Status CheckOptions(const MxOptions& options) {
  const BlockFormat format = options.format();
  const bool four_bits = format.element == MxElement::kE2M1;
  if (options.rounding == MxRounding::kSearch && !four_bits) {
    return InvalidArgument("the scale search is for 4-bit formats, not for ", format);
  }
  if (options.rounding != MxRounding::kSearch && options.rounding != MxRounding::kRceil &&
      !IsMx(format)) {
    return InvalidArgument("that rounding is for MX formats; the recipe sets the scales of ",
                           format);
  }
  const auto has_recipe = [&] {
    switch (options.recipe) {
      case MxRecipe::kDefault:
        return true;
      case MxRecipe::kTorchao:
        return format.scale_type != DType::kFloat8E8M0;
      case MxRecipe::kCompressedTensors:
        return format.has_tensor_scale();
      case MxRecipe::kTransformerEngine:
        return !IsMx(format);
      case MxRecipe::kTransformers:
      case MxRecipe::kDeepSeek:
        break;
    }
    return !format.microscaled();
  };
  if (!has_recipe()) {
    return InvalidArgument("there is no ", MxRecipeName(options.recipe), " recipe for ", format);
  }
  if (!(options.amax >= 0) || std::isinf(options.amax)) {
    return InvalidArgument("amax must be finite and not negative, but is ", options.amax);
  }
  if (options.amax > 0 && !options.uses_amax()) {
    return InvalidArgument(format, " has no scale for a whole tensor, so it takes no amax");
  }
  return absl::OkStatus();
}

bool HasPadding(const std::optional<MxTensor>& mx) {
  if (!mx || mx->scale_layout == MxScaleLayout::kCompact || mx->scales.empty()) return false;
  return mx->scales.numel() !=
         mx->data.numel() / (mx->format.block.cols / mx->format.elements_per_byte());
}

// Zeroes the whole of each scale tensor that has padding, which is quicker than finding the
// padding. The scales of a group's members are adjacent and are zeroed together, since on a device
// each fill is a launch.
absl::Status ZeroPadding(const Context& context, absl::Span<const MxOperands> batch,
                         std::optional<MxTensor> MxOperands::* form) {
  std::optional<Tensor> run;
  for (const MxOperands& item : batch) {
    if (!HasPadding(item.*form)) continue;
    const Tensor& scales = (item.*form)->scales;
    if (run && run->IsContiguous() && scales.IsContiguous() && run->storage() == scales.storage() &&
        run->offset() + run->numel() == scales.offset()) {
      SW_ASSIGN_OR_RETURN(run, run->AsStrided({run->numel() + scales.numel()}, {1}));
      continue;
    }
    if (run) SW_RETURN_IF_ERROR(Fill(context, *run, 0.0));
    run = scales;
  }
  return run ? Fill(context, *run, 0.0) : absl::OkStatus();
}

}  // namespace

absl::Status CheckMxValueType(DType dtype) { return CheckWideFloat("values", dtype); }

absl::Status CheckOutputFormat(const BlockFormat& output, MxOptions options) {
  const BlockFormat wanted = options.format();
  if (output == wanted) return CheckOptions(options);
  return InvalidArgument("data must be ", wanted.data_type(), " (", wanted, "), not ",
                         output.data_type(), " (", output, ")");
}

absl::StatusOr<Tensor> PrepareToWrite(const Context& context, absl::Span<const Tensor> outputs,
                                      const Tensor& input) {
  SW_RETURN_IF_ERROR(input.PinRead(context.stream()).status(), "input");
  const size_t each = outputs.size() % 3 == 0 ? 3 : 2;  // The buffers of one form.
  bool overlaps = false;
  for (size_t i = 0; i < outputs.size(); ++i) {
    SW_RETURN_IF_ERROR(outputs[i].CheckWritable(context.stream()),
                       outputs.size() == 1 ? "values" : (i % each == 0 ? "data" : "scales"));
    for (const Tensor& other : outputs.first(i)) {
      if (MemoryOverlap(outputs[i], other) != Overlap::kNo) {
        return InvalidArgument("the output's data and scales overlap");
      }
    }
    overlaps |= MemoryOverlap(outputs[i], input) != Overlap::kNo;
  }
  return overlaps ? Clone(context, input) : input;
}

absl::StatusOr<MxOperands> MxOperands::Requantizing(const MxTensor& rowwise,
                                                    const MxTensor& columnwise) {
  SW_ASSIGN_OR_RETURN(Tensor sizes,
                      rowwise.data.AsStrided(rowwise.sizes(), IntVector(rowwise.data.rank(), 0)));
  return MxOperands{std::move(sizes), rowwise, columnwise, /*from_rowwise=*/true};
}

bool RequantizesDirectly(const Context& context, const MxOptions& options, int64_t matrices) {
  if (context.stream() == nullptr && options.format().block.cols == kWholeExtent) return false;
  // The kernel measures only the matrices of its own call.
  const bool shares_amax = options.uses_amax() && !options.per_matrix;
  return !shares_amax || matrices <= int64_t{kMatricesPerCall};
}

absl::Status QuantizeMxBatch(const Context& context, absl::Span<const MxOperands> batch,
                             MxOptions options) {
  if (batch.empty()) return absl::OkStatus();
  using Matrix = QuantizeMxMatricesArgs::Matrix;
  const bool from_rowwise = batch[0].from_rowwise;
  const auto run = [&](const std::vector<Matrix>& list) {
    if (from_rowwise) {
      return context.Run(kRequantizeMxMatricesKernel, {list.data(), std::ssize(list), options});
    }
    return context.Run(kQuantizeMxMatricesKernel,
                       {list.data(), std::ssize(list), batch[0].values.dtype(), options});
  };
  SW_RETURN_IF_ERROR(run({}));  // A backend without the kernel refuses before anything is written.
  SW_ASSIGN_OR_RETURN(const Maxima maxima, Measure(context, batch, options));
  for (const auto form : {&MxOperands::rowwise, &MxOperands::columnwise}) {
    if (from_rowwise && form == &MxOperands::rowwise) continue;
    SW_RETURN_IF_ERROR(ZeroPadding(context, batch, form));
    for (const MxOperands& item : batch) SW_RETURN_IF_ERROR(SetScalesOfEmpty(context, item.*form));
  }
  return ForEachList<Matrix>(context, batch, maxima, run);
}

absl::StatusOr<Tensor> LargestFinite(const Context& context, const Tensor& values) {
  MxOptions options = MxOptions::For(kNvFp4);
  options.per_matrix = true;
  SW_ASSIGN_OR_RETURN(const Maxima maxima, Measure(context, {{values, {}, {}}}, options));
  return *maxima.floats;
}

absl::Status DequantizeMxBatch(const Context& context, absl::Span<const MxOperands> batch) {
  using Matrix = DequantizeMxMatricesArgs::Matrix;
  return ForEachList<Matrix>(context, batch, {}, [&](const std::vector<Matrix>& list) {
    return context.Run(kDequantizeMxMatricesKernel,
                       {list.data(), std::ssize(list), batch[0].values.dtype(), batch[0].format()});
  });
}

}  // namespace stridewise::internal
