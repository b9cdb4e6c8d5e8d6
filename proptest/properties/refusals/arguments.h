// Draws the arguments of one call, of which at most one is wrong, and checks the call's verdict.
//
//   Arguments args(source);
//   const int64_t bits = args.Draw({2, 6}, {1, 7}, "exponent bits, not $");
//   return args.Check(Call(bits));

#ifndef STRIDEWISE_PROPTEST_PROPERTIES_REFUSALS_ARGUMENTS_H_
#define STRIDEWISE_PROPTEST_PROPERTIES_REFUSALS_ARGUMENTS_H_

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "stridewise/core/tensor/tensor.h"
#include "stridewise/proptest/source.h"

namespace stridewise::proptest {

// A *cause* is a text that the error must contain.
class Arguments {
 public:
  // With a `cause`, the call is known to be wrong already.
  explicit Arguments(Source& source, absl::string_view cause = "") : source_(source) {
    if (!cause.empty()) cause_ = cause;
  }

  // Whether to make the next argument wrong. True at most once.
  bool Spoil(absl::string_view cause);

  // A `$` in `cause` stands for the wrong value.
  int64_t Draw(std::initializer_list<int64_t> right, std::initializer_list<int64_t> wrong,
               absl::string_view cause);

  // Zeros of these sizes and this type, or else wrong in the type, the rank or one size.
  Tensor Exactly(IntSpan sizes, DType dtype, absl::string_view cause);

  // The same, but never wrong in a size.
  Tensor OfRank(IntSpan sizes, DType dtype, absl::string_view cause);

  bool valid() const { return !cause_; }

  absl::Status Check(const absl::Status& status) const;
  template <typename T>
  absl::Status Check(const absl::StatusOr<T>& result) const {
    return Check(result.status());
  }

 private:
  Tensor Like(IntSpan sizes, DType dtype, absl::string_view cause, bool sizes_matter);

  Source& source_;
  std::optional<std::string> cause_;
};

Tensor ZerosOf(IntSpan sizes, DType dtype = DType::kFloat32);

}  // namespace stridewise::proptest

#endif  // STRIDEWISE_PROPTEST_PROPERTIES_REFUSALS_ARGUMENTS_H_
