#ifndef STRIDEWISE_TOOLS_BENCH_SUITES_H_
#define STRIDEWISE_TOOLS_BENCH_SUITES_H_

namespace stridewise::bench {

// Kernels, on data far larger than the cache.
void RegisterKernels();

// MX directions, scale layouts and MXFP4, for one matrix and for a group of uneven ones.
void RegisterMxForms();
// Matrix products, dense and for each expert.
void RegisterMatmul();
// Both passes of attention.
void RegisterAttention();

// Quantizing embedding tables, and looking rows up at random.
void RegisterEmbedding();

// Operations that touch no elements, or few.
void RegisterViews();

// Jobs at one size and at ten times that, and small ones on one thread and on many.
void RegisterScaling();

}  // namespace stridewise::bench

#endif  // STRIDEWISE_TOOLS_BENCH_SUITES_H_
