// The parameters of the kernels in embedding.cu.

#ifndef STRIDEWISE_CUDA_KERNELS_EMBEDDING_PARAMS_H_
#define STRIDEWISE_CUDA_KERNELS_EMBEDDING_PARAMS_H_

#include <cstdint>

#include "stridewise/core/embedding/kernels/args.h"
#include "stridewise/core/numeric/bits.h"

namespace stridewise::cuda {

// A thread sums one piece of the rows of one bag. Pieces count from a row's first byte, header
// included, so that they are aligned if the row is. One is a vector, or 16 elements if that is
// less.
SW_HOST_DEVICE constexpr int PieceBytes(EmbeddingFormat format) {
  return EmbeddingBits(format) >= 8 ? 16 : 2 * EmbeddingBits(format);
}

struct LookupJob {
  EmbeddingBags bags;
  int64_t pieces;  // At least 1.
};

struct LookupParams {
  LookupEmbeddingsArgs args;  // Its features and its count of bad indices are not used.
  const LookupJob* jobs;
  const uint32_t* starts;  // The first warp of each job.
  int job_count;
  uint32_t warps;
  unsigned long long* bad;  // The type of CUDA's atomicAdd.
};

struct OffsetsParams {
  int64_t* offsets;
  int64_t count;
  int64_t indices;
  int* disordered;
};

}  // namespace stridewise::cuda

#endif  // STRIDEWISE_CUDA_KERNELS_EMBEDDING_PARAMS_H_
