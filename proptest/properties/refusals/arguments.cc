#include "stridewise/proptest/properties/refusals/arguments.h"

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "stridewise/core/ops/create.h"
#include "stridewise/proptest/generators/contexts.h"
#include "stridewise/proptest/property.h"

namespace stridewise::proptest {

bool Arguments::Spoil(absl::string_view cause) {
  if (cause_ || !source_.OneIn(6)) return false;
  source_.Log("spoil: ", cause);
  cause_ = cause;
  return true;
}

int64_t Arguments::Draw(std::initializer_list<int64_t> right, std::initializer_list<int64_t> wrong,
                        absl::string_view cause) {
  const bool spoiled = Spoil(cause);
  const int64_t value = source_.Pick(spoiled ? wrong : right);
  source_.Log(value);
  if (spoiled) absl::StrReplaceAll({{"$", absl::StrCat(value)}}, &*cause_);
  return value;
}

Tensor Arguments::Exactly(IntSpan sizes, DType dtype, absl::string_view cause) {
  return Like(sizes, dtype, cause, true);
}

Tensor Arguments::OfRank(IntSpan sizes, DType dtype, absl::string_view cause) {
  return Like(sizes, dtype, cause, false);
}

Tensor Arguments::Like(IntSpan sizes, DType dtype, absl::string_view cause, bool sizes_matter) {
  IntVector drawn(sizes.begin(), sizes.end());
  const int64_t flaw = Spoil(cause) ? source_.Int(1, sizes_matter && !sizes.empty() ? 3 : 2) : 0;
  if (flaw == 1) dtype = DType::kInt16;
  if (flaw == 2) drawn.push_back(1);
  if (flaw == 3) drawn[source_.Int(0, std::ssize(drawn) - 1)] += 3;
  SW_LOG(source_, dtype, " of ", FormatInts(drawn));
  return ZerosOf(drawn, dtype);
}

absl::Status Arguments::Check(const absl::Status& status) const {
  source_.Reached(valid() ? "accepted" : "refused");
  SW_CLAIM(status.ok() == valid(), status);
  SW_CLAIM(valid() || absl::StrContains(status.message(), *cause_), "no ", *cause_, " in ", status);
  return absl::OkStatus();
}

Tensor ZerosOf(IntSpan sizes, DType dtype) {
  return Zeros(ReferenceContext(), sizes, dtype).value();
}

}  // namespace stridewise::proptest
