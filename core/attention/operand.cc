#include "stridewise/core/attention/operand.h"

#include <cstdint>

#include "stridewise/core/base/status.h"
#include "stridewise/core/layout/transforms.h"

namespace stridewise {

AttentionOperand::AttentionOperand(const Layout& base, DType dtype, bool realized,
                                   uintptr_t base_address)
    : base_(base),
      traced_(base),
      base_address_(base_address),
      dtype_(dtype),
      base_is_realized_(realized) {}

AttentionOperand AttentionOperand::Realized(const Layout& layout, DType dtype,
                                            uintptr_t base_address) {
  return {layout, dtype, true, base_address};
}

absl::StatusOr<AttentionOperand> AttentionOperand::Unrealized(IntSpan sizes, DType dtype) {
  SW_ASSIGN_OR_RETURN(const Layout layout, Layout::RowMajor(sizes), "unrealized");
  return AttentionOperand(layout, dtype, false, 0);
}

absl::StatusOr<AttentionOperand> AttentionOperand::Slice(int64_t dim, int64_t start, int64_t end,
                                                         int64_t step) const {
  return ViewedAs(stridewise::Slice(traced_, dim, start, end, step));
}

absl::StatusOr<AttentionOperand> AttentionOperand::Expand(IntSpan sizes) const {
  return ViewedAs(stridewise::Expand(traced_, sizes));
}

absl::StatusOr<AttentionOperand> AttentionOperand::Permute(IntSpan dims) const {
  return ViewedAs(stridewise::Permute(traced_, dims));
}

absl::StatusOr<AttentionOperand> AttentionOperand::Reshape(IntSpan sizes) const {
  SW_ASSIGN_OR_RETURN(const IntVector inferred, InferSizes("reshape", sizes, traced_.numel()));
  if (const absl::StatusOr<Layout> view = View(traced_, inferred); view.ok()) return ViewedAs(view);
  SW_ASSIGN_OR_RETURN(AttentionOperand copy, ViewedAs(Layout::RowMajor(inferred)));
  copy.addresses_base_ = false;
  return copy;
}

absl::StatusOr<AttentionOperand> AttentionOperand::WithTrace(const Layout& traced,
                                                             bool addresses_base) const {
  if (addresses_base && !traced.empty() &&
      (traced.span_begin() < base_.span_begin() || traced.span_end() > base_.span_end())) {
    return InvalidArgument("a view of ", traced, " reaches outside its base of ", base_);
  }
  SW_ASSIGN_OR_RETURN(AttentionOperand view, ViewedAs(traced));
  view.addresses_base_ = addresses_base;
  return view;
}

absl::StatusOr<AttentionOperand> AttentionOperand::ViewedAs(
    const absl::StatusOr<Layout>& traced) const {
  if (!traced.ok()) return traced.status();
  AttentionOperand view = *this;
  view.traced_ = *traced;
  view.is_view_ = true;
  return view;
}

}  // namespace stridewise
