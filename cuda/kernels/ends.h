// PyTorch's `offs` as a kernel takes it, and how the kernel tells the host of a bad one.

#ifndef STRIDEWISE_CUDA_KERNELS_ENDS_H_
#define STRIDEWISE_CUDA_KERNELS_ENDS_H_

#include <cstddef>
#include <cstdint>

namespace stridewise::cuda {

// The first bad end since the host last looked. It is in the host's memory, and kernels write to it
// only if they find one, so good ends cost no copy and no wait.
struct BadEnd {
  const char* operation;  // Null if there is none. It is written last.
  int64_t size;
  int64_t unit;
  int32_t member;
  int32_t end;
};

// Cuts a dimension of `size` into `count` ranges.
struct Ends {
  const std::byte* data;  // int32.
  int64_t stride;         // In bytes.
  int64_t count;
  int64_t size;
  int64_t unit;           // A power of two. An end is a multiple of it, or else is `size`.
  const char* operation;  // A literal of the host's.
  BadEnd* report;
};

}  // namespace stridewise::cuda

#endif  // STRIDEWISE_CUDA_KERNELS_ENDS_H_
