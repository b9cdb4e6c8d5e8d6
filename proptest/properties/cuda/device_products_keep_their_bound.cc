// Every form of GroupedMm with `offs` on a device, in any two formats, lies within the manual's
// bound of the float64 product of the dequantized values. Ends that the host refuses are reported.
// Most sizes suit the kernels' fast paths, which other properties seldom reach.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "stridewise/core/grouped/ragged_mx.h"
#include "stridewise/core/matmul/grouped_mm.h"
#include "stridewise/core/ops/copy.h"
#include "stridewise/core/ops/create.h"
#include "stridewise/core/ops/mx.h"
#include "stridewise/core/ops/transfer.h"
#include "stridewise/core/tensor/access.h"
#include "stridewise/proptest/generators.h"
#include "stridewise/proptest/generators/block_formats.h"
#include "stridewise/proptest/generators/devices.h"
#include "stridewise/proptest/generators/enums.h"
#include "stridewise/proptest/property.h"

namespace stridewise::proptest {
namespace {

using enum DType;
using enum MxDirection;

enum class Cut : uint8_t { kRows, kDepth, kCols };

const Context& Host() {
  static const Context& context = *new Context({.threads = 1});
  return context;
}

// Something on the host, and its copy on the device.
template <typename T>
struct Both {
  T here;
  T there;
};

struct Factor {
  Both<RaggedOperand> operand;
  std::vector<float> values;  // Row-major, as the product sees them.
};

class Case {
 public:
  explicit Case(Source& source) : source_(source), device_(DrawDevice(source)) {}

  absl::Status Check() {
    cut_ = source_.Pick({Cut::kRows, Cut::kDepth, Cut::kRows, Cut::kCols});
    const auto size = [&](bool wide) -> int64_t {
      if (source_.OneIn(8)) return source_.Pick({2, 0, 18, 130});
      return wide ? source_.Pick({160, 288}) : source_.Pick({32, 16, 64});
    };
    const int64_t wide = source_.Int(0, 4);
    rows_ = size(wide == 1);
    depth_ = size(wide == 2 || wide == 4);
    cols_ = size(wide >= 3);
    SW_RETURN_IF_ERROR(DrawEnds(cut_ == Cut::kRows ? rows_ : cut_ == Cut::kCols ? cols_ : depth_));
    SW_ASSIGN_OR_RETURN(const Factor a, DrawFactor(rows_, depth_, /*left=*/true));
    SW_ASSIGN_OR_RETURN(const Factor b, DrawFactor(depth_, cols_, /*left=*/false));
    const DType dtype = source_.Pick({kFloat32, kFloat32, kBFloat16});

    SW_ASSIGN_OR_RETURN(const Tensor out,
                        GroupedMm(device_, a.operand.there, b.operand.there, offs_->there, dtype));
    const absl::Status reported = device_.Synchronize();
    const absl::Status refusal =
        GroupedMm(Host(), a.operand.here, b.operand.here, offs_->here, dtype).status();
    SW_CLAIM(reported.code() == refusal.code() || out.empty(), reported, " but ", refusal);
    source_.Reached("refused ends", !reported.ok());
    if (!refusal.ok()) return absl::OkStatus();
    SW_ASSIGN_OR_RETURN(const Tensor here, ToHost(device_, out));
    SW_ASSIGN_OR_RETURN(const std::vector<float> got, Floats(here));
    for (int64_t i = 0; i < std::ssize(got); ++i) SW_RETURN_IF_ERROR(CheckSum(got, i, a, b, dtype));
    return absl::OkStatus();
  }

 private:
  static absl::StatusOr<std::vector<float>> Floats(const Tensor& tensor) {
    SW_ASSIGN_OR_RETURN(const Tensor floats, Cast(Host(), tensor, kFloat32));
    return ToVector<float>(floats);
  }

  absl::Status Upload(Tensor& tensor) const {
    SW_ASSIGN_OR_RETURN(tensor, ToDevice(device_, tensor));
    return absl::OkStatus();
  }

  absl::Status DrawEnds(int64_t size) {
    const int64_t step = source_.Pick({1, 32, 16, 128});
    ends_.resize(source_.OneIn(16) ? source_.Pick({0, 34}) : source_.Pick({1, 2, 3}));
    for (int32_t& end : ends_) {
      end = static_cast<int32_t>(std::max<int64_t>(0, size - source_.Int(0, size / step) * step));
      if (end != size) end = static_cast<int32_t>(end / step * step);
    }
    std::ranges::sort(ends_);
    source_.Reached("idle group", std::ranges::adjacent_find(ends_) != ends_.end());
    source_.Reached("spare", ends_.empty() || ends_.back() < size);
    source_.Log("cut ", cut_, " of ", rows_, " x ", depth_, " x ", cols_, " at ",
                FormatInts(IntVector(ends_.begin(), ends_.end())));
    SW_ASSIGN_OR_RETURN(const Tensor offs, FromValues<int32_t>(Host(), {std::ssize(ends_)}, ends_));
    return Upload(offs_.emplace(Both<Tensor>{offs, offs}).there);
  }

  absl::StatusOr<Factor> DrawFactor(int64_t rows, int64_t cols, bool left) {
    const bool stack = cut_ == (left ? Cut::kCols : Cut::kRows);
    const bool transposed = source_.OneIn(3) == left;
    IntVector sizes = transposed ? IntVector{cols, rows} : IntVector{rows, cols};
    const bool cuts_stored_rows = !stack && ((cut_ == Cut::kDepth) == left) == transposed;
    if (stack) sizes.insert(sizes.begin(), std::ssize(ends_));
    const Operand drawn = DenseOperand(sizes, kBFloat16);
    drawn.SetElements(DrawBlockValues(source_, kBFloat16, drawn.tensor.numel(), /*tame=*/true));
    source_.Log(left ? "a" : "b", " is stored as ", FormatInts(sizes),
                transposed ? ", transposed" : "");

    const int64_t kind = source_.Int(0, 3);
    Tensor values = drawn.tensor;
    std::optional<Both<RaggedOperand>> operand;
    if (kind == 3 && cuts_stored_rows) {
      SW_ASSIGN_OR_RETURN(const Both<RaggedMx> members, Members(values));
      operand = {members.here, members.there};
      if (transposed) operand = {Transposed(members.here), Transposed(members.there)};
    } else {
      SW_ASSIGN_OR_RETURN(Both<MatmulOperand> dense, kind == 0 ? Plain(values) : Quantized(values));
      if (transposed) dense = {Transposed(dense.here), Transposed(dense.there)};
      operand = {dense.here, dense.there};
    }
    SW_ASSIGN_OR_RETURN(std::vector<float> floats,
                        Floats(transposed ? *values.Transpose(-2, -1) : values));
    return Factor{*std::move(operand), std::move(floats)};
  }

  // These three replace `values` with what the operand stands for.
  absl::StatusOr<Both<MatmulOperand>> Plain(Tensor& values) const {
    const DType dtype = source_.Pick({kBFloat16, kFloat16, kBFloat16, kFloat8E4M3, kFloat32});
    source_.Log("  of ", dtype);
    // Every bit of the type is used, and none overflows.
    SW_ASSIGN_OR_RETURN(std::vector<float> floats, Floats(values));
    for (float& value : floats) value = std::clamp(value * 0.7F, -448.0F, 448.0F);
    SW_ASSIGN_OR_RETURN(values, FromValues<float>(Host(), values.sizes(), floats));
    SW_ASSIGN_OR_RETURN(values, Cast(Host(), values, dtype));
    Tensor there = values;
    SW_RETURN_IF_ERROR(Upload(there));
    return Both<MatmulOperand>{values, there};
  }

  MxDirection DrawDirection(const MxOptions& options, const Tensor& values) const {
    const bool fits =
        !options.format().microscaled() || values.sizes().back() % options.block.cols == 0;
    const MxDirection direction = !source_.OneIn(3) && fits ? kRowwise : kColumnwise;
    source_.Log("  in ", options.format(), ", direction ", direction);
    return direction;
  }

  absl::StatusOr<Both<MatmulOperand>> Quantized(Tensor& values) const {
    const MxOptions options =
        source_.Bool() ? DrawBlockOptions(source_) : MxOptions{source_.PickFrom(kMxElements)};
    const MxDirection direction = DrawDirection(options, values);
    SW_ASSIGN_OR_RETURN(
        const MxTensor here,
        QuantizeMx(Host(), values, options, direction, DrawScaleLayout(source_, options.format())));
    SW_ASSIGN_OR_RETURN(values, DequantizeMx(Host(), here));
    MxTensor there = here;
    SW_RETURN_IF_ERROR(Upload(there.data));
    SW_RETURN_IF_ERROR(Upload(there.scales));
    if (there.tensor_scale) SW_RETURN_IF_ERROR(Upload(*there.tensor_scale));
    return Both<MatmulOperand>{here, there};
  }

  absl::StatusOr<Both<RaggedMx>> Members(Tensor& values) const {
    source_.Reached("ragged members");
    const MxOptions options{source_.PickFrom(kMxElements)};
    const MxDirection direction = DrawDirection(options, values);
    SW_ASSIGN_OR_RETURN(const RaggedMx here,
                        QuantizeMxRagged(Host(), values, offs_->here, options, {direction},
                                         source_.PickFrom(kMxScaleLayouts)));
    SW_ASSIGN_OR_RETURN(values, DequantizeMxRagged(Host(), here));
    RaggedMx there = here;
    there.ends = offs_->there;
    MxBuffers& buffers = direction == kRowwise ? *there.rowwise : *there.columnwise;
    SW_RETURN_IF_ERROR(Upload(buffers.data));
    SW_RETURN_IF_ERROR(Upload(buffers.scales));
    return Both<RaggedMx>{here, there};
  }

  absl::Status CheckSum(const std::vector<float>& got, int64_t i, const Factor& a, const Factor& b,
                        DType dtype) const {
    const int64_t row = i / cols_ % rows_;
    const int64_t col = i % cols_;
    const int64_t group =
        cut_ == Cut::kDepth
            ? i / cols_ / rows_
            : std::ranges::upper_bound(ends_, cut_ == Cut::kRows ? row : col) - ends_.begin();
    const int64_t first = cut_ == Cut::kDepth && group > 0 ? ends_[group - 1] : 0;
    const int64_t end = group == std::ssize(ends_) ? 0
                        : cut_ == Cut::kDepth      ? ends_[group]
                                                   : depth_;
    double sum = 0;
    double magnitude = 0;
    for (int64_t k = first; k < end; ++k) {
      const double term =
          double{a.values[((cut_ == Cut::kCols ? group * rows_ : 0) + row) * depth_ + k]} *
          b.values[((cut_ == Cut::kRows ? group * depth_ : 0) + k) * cols_ + col];
      sum += term;
      magnitude += std::abs(term);
    }
    const auto terms = static_cast<double>(end - first);
    double bound = (terms + 16) * 0x1p-23 * magnitude + terms * 0x1p-117;
    if (dtype == kBFloat16) bound += 0x1p-8 * (std::abs(sum) + bound);
    SW_CLAIM(std::abs(got[i] - sum) <= bound, "group ", group, " has ", got[i], " at (", row, ", ",
             col, "), not ", sum);
    return absl::OkStatus();
  }

  Source& source_;
  const Context device_;
  Cut cut_ = Cut::kRows;
  int64_t rows_ = 0;
  int64_t depth_ = 0;
  int64_t cols_ = 0;
  std::vector<int32_t> ends_;
  std::optional<Both<Tensor>> offs_;
};

absl::Status DeviceProductsKeepTheirBound(Source& source) { return Case(source).Check(); }

}  // namespace

SW_PROPERTY(DeviceProductsKeepTheirBound, "kernel multiply_wide", "kernel multiply_any",
            "kernel multiply_few_rows", "kernel multiply_few_rows_general",
            "kernel multiply_floats", "ragged members", "idle group", "spare", "refused ends");

}  // namespace stridewise::proptest
