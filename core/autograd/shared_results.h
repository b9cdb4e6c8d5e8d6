// Which results of a function share memory with an input or with each other.

#ifndef STRIDEWISE_CORE_AUTOGRAD_SHARED_RESULTS_H_
#define STRIDEWISE_CORE_AUTOGRAD_SHARED_RESULTS_H_

#include <cstddef>

#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"
#include "stridewise/core/autograd/variable.h"

namespace stridewise::autograd::internal {

// The inputs are numbered first, and the results after them. For each result, gives the lowest
// number with which it shares memory, which is its own if there is no other.
//
// A result shares with an input on the same storage. It also shares with whatever spans some of the
// same addresses, which covers a second import of the same memory.
absl::InlinedVector<size_t, 1> FirstSharers(absl::Span<const Variable> inputs,
                                            absl::Span<const Value> results);

}  // namespace stridewise::autograd::internal

#endif  // STRIDEWISE_CORE_AUTOGRAD_SHARED_RESULTS_H_
