// The reference backend's attention: one query at a time, in float64 from the scores on.

#ifndef STRIDEWISE_CORE_ATTENTION_KERNELS_REFERENCE_H_
#define STRIDEWISE_CORE_ATTENTION_KERNELS_REFERENCE_H_

#include "stridewise/core/attention/kernels/args.h"

namespace stridewise::reference {

void Attention(const AttentionArgs& args);
void AttentionBackward(const AttentionBackwardArgs& args);

}  // namespace stridewise::reference

#endif  // STRIDEWISE_CORE_ATTENTION_KERNELS_REFERENCE_H_
