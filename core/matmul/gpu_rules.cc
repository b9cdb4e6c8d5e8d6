#include "stridewise/core/matmul/gpu_rules.h"

#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/string_view.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/matmul/products.h"

namespace stridewise {
namespace {

constexpr int64_t kSizeMultiple = 16;
constexpr int64_t kLineAlignment = 16;
constexpr char kName[] = "scaled_mm on a GPU";

using Reasons = std::vector<std::string>;

bool IsE2M1(const MatmulOperand& operand) {
  return operand.mx() != nullptr && operand.mx()->format.element == MxElement::kE2M1;
}

void CheckTypes(const MatmulOperand& a, const MatmulOperand& b, Reasons& reasons) {
  const DType left = a.data().dtype();
  const DType right = b.data().dtype();
  if (ElementSize(left) != 1 || ElementSize(right) != 1) {
    reasons.push_back(absl::StrCat("both must be 8-bit floats or MX, not ", left, " and ", right));
  } else if ((a.mx() == nullptr) != (b.mx() == nullptr)) {
    reasons.emplace_back("both or neither must be MX");
  } else if (IsE2M1(a) != IsE2M1(b)) {
    reasons.emplace_back("both or neither must be E2M1");
  } else if (a.mx() != nullptr && a.mx()->format.block != b.mx()->format.block) {
    reasons.push_back(absl::StrCat(a.mx()->format, " does not go with ", b.mx()->format));
  } else if (left == DType::kFloat8E5M2 && right == DType::kFloat8E5M2) {
    reasons.emplace_back("only one may be E5M2");
  }
}

// `depth_last` says whether K is the last dimension of the operand as the product sees it.
absl::Status CheckMemory(const MatmulOperand& operand, absl::string_view name, bool depth_last,
                         Reasons& reasons) {
  if (operand.data().empty()) return absl::OkStatus();
  const auto add = [&](const auto&... pieces) { reasons.push_back(absl::StrCat(name, pieces...)); };
  const bool stored_depth_last = depth_last != operand.transposed();
  SW_ASSIGN_OR_RETURN(const Tensor swapped, operand.data().Transpose(-2, -1));
  const Tensor& seen = operand.transposed() ? swapped : operand.data();
  const Tensor& lines = stored_depth_last ? operand.data() : swapped;  // With K last.

  if (lines.sizes().back() > 1 && lines.strides().back() != 1) {
    add(" must be ", depth_last ? "row" : "column", "-major, but has strides ",
        FormatInts(seen.strides()));
  } else if (const int64_t pitch = lines.strides()[lines.rank() - 2];
             lines.sizes()[lines.rank() - 2] > 1 && pitch < lines.sizes().back()) {
    add(" needs a leading stride of at least ", lines.sizes().back(), ", not ", pitch);
  } else if (lines.RowAlignment() < kLineAlignment) {
    add(" needs each ", depth_last ? "row" : "column", " on a multiple of ", kLineAlignment,
        " bytes, not ", lines.RowAlignment());
  }

  if (const MxTensor* mx = operand.mx()) {
    if ((mx->direction == MxDirection::kRowwise) != stored_depth_last) {
      add(" must have its MX blocks along K");
    }
    if (IsE2M1(operand) && !stored_depth_last) {
      add(" must have its E2M1 pairs along K");
    }
    if (mx->scale_layout != MxScaleLayout::kSwizzled || !mx->scales.IsContiguous()) {
      add(" must have contiguous swizzled scales");
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckGpuScaledMm(const MatmulOperand& a, const MatmulOperand& b) {
  SW_RETURN_IF_ERROR(Annotate(internal::CheckOperand(a), "a"), kName);
  SW_RETURN_IF_ERROR(Annotate(internal::CheckOperand(b), "b"), kName);
  const IntVector left = a.sizes();
  const IntVector right = b.sizes();
  if (left.size() < 2 || right.size() < 2 || left.back() != right[right.size() - 2]) {
    return InvalidArgument(kName, ": sizes ", FormatInts(left), " and ", FormatInts(right),
                           " are not (M, K) and (K, N)");
  }
  for (const MxTensor* mx : {a.mx(), b.mx()}) {
    if (mx == nullptr || mx->format.microscaled()) continue;
    return MakeError(absl::StatusCode::kUnimplemented, kName, ": the rules for the scales of ",
                     mx->format, " are not known here; pass the data alone to check that");
  }
  Reasons reasons;
  CheckTypes(a, b, reasons);
  if (left.back() % kSizeMultiple != 0) {
    reasons.push_back(absl::StrCat("K = ", left.back(), " must be a multiple of ", kSizeMultiple));
  }
  if (right.back() % kSizeMultiple != 0) {
    reasons.push_back(absl::StrCat("N = ", right.back(), " must be a multiple of ", kSizeMultiple));
  }
  SW_RETURN_IF_ERROR(CheckMemory(a, "a", /*depth_last=*/true, reasons), kName);
  SW_RETURN_IF_ERROR(CheckMemory(b, "b", /*depth_last=*/false, reasons), kName);
  if (reasons.empty()) return absl::OkStatus();
  return InvalidArgument(kName, ": ", absl::StrJoin(reasons, "; "));
}

}  // namespace stridewise
