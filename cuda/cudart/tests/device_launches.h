// What device_launches.cu and its test share.

#ifndef STRIDEWISE_CUDA_CUDART_TESTS_DEVICE_LAUNCHES_H_
#define STRIDEWISE_CUDA_CUDART_TESTS_DEVICE_LAUNCHES_H_

#include <cstdint>

namespace stridewise::cuda::cudart {

// One step of the kernel Script, whose grids have kBlocks blocks of one thread.
struct Action {
  static constexpr int kBlocks = 2;
  static constexpr int kPerBlock = 5;

  enum Kind : uint8_t { kNothing, kWrite, kRead, kLaunch, kRecord, kWait };
  enum Stream : uint8_t { kFirst, kSecond, kOfBlock, kFireAndForget, kTail };

  Kind kind;
  Stream stream;
  uint8_t number;  // Of the grid or the event, or the value to write.
};

}  // namespace stridewise::cuda::cudart

#endif  // STRIDEWISE_CUDA_CUDART_TESTS_DEVICE_LAUNCHES_H_
