// Samples of control flow, calls, and the checks of single accesses.

#include <cassert>
#include <cstdio>

#include "stridewise/cuda/tests/samples.h"

namespace stridewise::cuda::samples {
namespace {

constexpr unsigned kAll = 0xFFFFFFFF;

extern __shared__ int dynamic[];
__constant__ int kSquares[4] = {0, 1, 4, 9};
__device__ const char* const kWords[2] = {"even", "odd"};

SAMPLE(Coordinates) {
  const int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  const int thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  const int id = block * blockDim.x * blockDim.y * blockDim.z + thread;
  data[id] += id;
}

// The first block writes what the others copy only if it is faulty.
SAMPLE(ReadsFirstBlock) {
  if (blockIdx.x != 0) {
    data[blockIdx.x] = data[0];
  } else if (faulty) {
    data[0] = 1;
  }
}

SAMPLE(Architecture) {
#ifdef __CUDA_ARCH__
  data[0] = __CUDA_ARCH__;
#endif
}

// The steps that 3n + 1 takes to reach 1, which are different in every lane.
SAMPLE(Collatz) {
  int steps = 0;
  for (long long n = data[threadIdx.x]; n != 1; ++steps) n = n % 2 == 0 ? n / 2 : 3 * n + 1;
  data[threadIdx.x] = steps;
}

__device__ __noinline__ int Fibonacci(int n) {
  return n < 2 ? n : Fibonacci(n - 1) + Fibonacci(n - 2);
}
__device__ __noinline__ int Negated(int n) { return -n; }
__device__ int (*functions[2])(int) = {Fibonacci, Negated};

SAMPLE(Calls) { data[threadIdx.x] = functions[threadIdx.x % 2](data[threadIdx.x]); }

SAMPLE(Shuffles) {
  const int t = threadIdx.x;
  data[t] = __shfl_sync(kAll, t, 11, 8);
  data[32 + t] = __shfl_up_sync(kAll, t, 3, 8);
  data[64 + t] = __shfl_down_sync(kAll, t, 3, 8);
  data[96 + t] = __shfl_xor_sync(kAll, t, 8, 8);
  data[128 + t] = static_cast<int>(__shfl_xor_sync(kAll, t + 0.5, 1) * 2);
}

SAMPLE(Votes) {
  const int t = threadIdx.x;
  const int votes[] = {static_cast<int>(__ballot_sync(kAll, t % 16 == 1)),
                       __any_sync(kAll, t == 40),
                       __all_sync(kAll, t < 40),
                       __syncthreads_count(t % 3 == 0),
                       __syncthreads_or(t == 40),
                       __syncthreads_and(t < 40)};
  for (int i = 0; i < 6 && t == 0; ++i) data[i] = votes[i];
}

SAMPLE(Prints) {
  printf("%d.%u is %-4s|%5.2f %llx%%\n", blockIdx.x, threadIdx.x, kWords[threadIdx.x % 2], 0.5F,
         1LL << 40);
}

SAMPLE(Asserts) {
  if (faulty && threadIdx.x == 3) __assert_fail("x != 3", "some.cu", 7, "Asserts");
}

SAMPLE(ReadsLast) {
  if (threadIdx.x == 5) data[0] = data[count - 1 + faulty];
}

SAMPLE(WritesFirst) { data[static_cast<int>(threadIdx.x) - faulty] = 1; }

SAMPLE(CopiesVector) {
  reinterpret_cast<int4*>(data)[0] = reinterpret_cast<const int4*>(data)[count / 4 - 1 + faulty];
}

SAMPLE(AlignsVector) {
  reinterpret_cast<int4*>(data)[2] = *reinterpret_cast<const int4*>(data + (faulty ? 2 : 4));
}

SAMPLE(IndexesShared) {
  __shared__ int tile[32];
  __shared__ int next[32];
  next[threadIdx.x] = 1;
  tile[threadIdx.x + faulty] = 2;
  __syncthreads();
  data[threadIdx.x] = tile[31 - threadIdx.x] + next[31 - threadIdx.x];
}

SAMPLE(IndexesDynamicShared) { dynamic[threadIdx.x + faulty] = 1; }

SAMPLE(AlignsShared) { *reinterpret_cast<int2*>(dynamic + faulty) = make_int2(count, 2); }

SAMPLE(IndexesLocal) {
  int values[16];
  for (int i = 0; i < 16; ++i) values[i] = data[i];
  data[0] = values[count - 1 + faulty];
}

SAMPLE(IndexesConstant) { data[threadIdx.x] = kSquares[threadIdx.x + faulty]; }

SAMPLE(UsesHeap) {
  auto* const value = static_cast<volatile int*>(malloc(sizeof(int)));
  *value = 7;
  if (faulty) free(const_cast<int*>(value));
  data[0] = *value;
  free(const_cast<int*>(value));
}

// The last element is never written. Every thread reads one, but the right code discards that one.
__device__ int ReadReversed(int count) {
  if (threadIdx.x < count - 1) dynamic[threadIdx.x] = threadIdx.x;
  __syncthreads();
  return *static_cast<volatile int*>(&dynamic[count - 1 - threadIdx.x]);
}

SAMPLE(StoresUnwritten) {
  const int value = ReadReversed(count) * 3;
  data[threadIdx.x] = threadIdx.x > 0 || faulty ? value : -1;
}

SAMPLE(BranchesOnUnwritten) {
  const int value = ReadReversed(count);
  if ((threadIdx.x > 0 || faulty) && value > 5) atomicAdd(data, 1);
}

SAMPLE(IndexesByUnwritten) {
  const int value = Negated(Negated(ReadReversed(count)));
  if (threadIdx.x > 0 || faulty) data[value] = 1;
}

// Three bytes of a word are written.
SAMPLE(UsesPartOfWord) {
  for (int i = 0; i < 3; ++i) reinterpret_cast<volatile char*>(dynamic)[i] = 1;
  const unsigned word = *static_cast<volatile int*>(dynamic);
  data[0] = (word << 8 >> count & (faulty ? ~0U : ~0U >> 8)) + (word >> (faulty ? 17 : 16) & 0xFF);
}

SAMPLE(WritesBitField) {
  volatile int& word = dynamic[0];
  word = (word & ~7) | 5;
  data[0] = word & (faulty ? 0x107 : 7);
}

SAMPLE(WritesSharedInEachBlock) {
  if (blockIdx.x < 2 || !faulty) dynamic[threadIdx.x] = 1;
  __syncthreads();
  data[blockIdx.x * blockDim.x + threadIdx.x] = dynamic[threadIdx.x];
}

SAMPLE(CountsInShared) {
  if (threadIdx.x == 0 && !faulty) dynamic[0] = 0;
  __syncthreads();
  atomicAdd(dynamic, 1);
}

// As in NVIDIA's reduction sample, the upper lanes add what they get from absent ones, in vain.
SAMPLE(ShufflesFromAbsent) {
  int sum = 1;
  if (threadIdx.x >= 16) return;
  for (int distance = 8; distance > 0; distance /= 2)
    sum += __shfl_down_sync(0xFFFF, sum, distance);
  if (threadIdx.x == (faulty ? 1 : 0)) data[0] = sum;
}

SAMPLE(CopiesSecondHalf) { data[threadIdx.x] = data[count / 2 + threadIdx.x]; }

}  // namespace

void LinkMemorySamples() {}

}  // namespace stridewise::cuda::samples
