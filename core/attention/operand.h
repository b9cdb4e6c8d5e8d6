// An operand of attention as a compiler knows it, perhaps before any memory exists.
//
//   const auto frozen = AttentionOperand::Realized(*Layout::Make({5, 13}, {16, 1}), dtype);
//   SW_ASSIGN_OR_RETURN(auto bias, AttentionOperand::Unrealized({2, 1, 5, 13}, dtype));
//   SW_ASSIGN_OR_RETURN(auto for_each_head, bias.Expand({2, 4, 5, 13}));  // A lazy view.

#ifndef STRIDEWISE_CORE_ATTENTION_OPERAND_H_
#define STRIDEWISE_CORE_ATTENTION_OPERAND_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "stridewise/core/base/dtype.h"
#include "stridewise/core/layout/layout.h"

namespace stridewise {

class AttentionOperand {
 public:
  // It has strides. `base_address` is that of offset 0; the default stands for any fresh buffer.
  static AttentionOperand Realized(const Layout& layout, DType dtype, uintptr_t base_address = 0);

  // It is yet to be computed, into a layout that the planner chooses.
  static absl::StatusOr<AttentionOperand> Unrealized(IntSpan sizes, DType dtype);

  // Lazy views, with the arguments and refusals of layout/transforms.h. Unlike View, Reshape also
  // takes sizes that no strides can give.
  absl::StatusOr<AttentionOperand> Slice(int64_t dim, int64_t start, int64_t end,
                                         int64_t step = 1) const;
  absl::StatusOr<AttentionOperand> Expand(IntSpan sizes) const;
  absl::StatusOr<AttentionOperand> Permute(IntSpan dims) const;
  absl::StatusOr<AttentionOperand> Reshape(IntSpan sizes) const;

  // The view of base() that has this traced() and addresses_base(), whichever views led there.
  // InvalidArgument if it is to address base(), and reaches outside that.
  absl::StatusOr<AttentionOperand> WithTrace(const Layout& traced, bool addresses_base) const;

  IntSpan sizes() const { return traced_.sizes(); }
  DType dtype() const { return dtype_; }

  // What lies under all the views: the operand itself if there are none. An unrealized base is
  // shown as row-major.
  const Layout& base() const { return base_; }
  bool base_is_realized() const { return base_is_realized_; }
  uintptr_t base_address() const { return base_address_; }
  bool is_view() const { return is_view_; }

  // The layout that running the views one by one would give. It addresses base(), unless a Reshape
  // on the way would have copied.
  const Layout& traced() const { return traced_; }
  bool addresses_base() const { return addresses_base_; }

  // Whether its elements lie in memory, at traced().
  bool has_strides() const { return base_is_realized_ && addresses_base_; }

 private:
  AttentionOperand(const Layout& base, DType dtype, bool realized, uintptr_t base_address);

  absl::StatusOr<AttentionOperand> ViewedAs(const absl::StatusOr<Layout>& traced) const;

  Layout base_;
  Layout traced_;
  uintptr_t base_address_;
  DType dtype_;
  bool base_is_realized_;
  bool is_view_ = false;
  bool addresses_base_ = true;
};

}  // namespace stridewise

#endif  // STRIDEWISE_CORE_ATTENTION_OPERAND_H_
