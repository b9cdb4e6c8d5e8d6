// Kernels that call CUDA's device runtime. Those that the host launches take 64 ints of zeros, and
// a number that chooses a fault, or 0 for none.

#include <cstdio>

#include "device_launches.h"

using stridewise::cuda::cudart::Action;

#define KERNEL extern "C" __global__ void

KERNEL Add(int* data, int amount) { data[threadIdx.x] += amount; }
KERNEL Set(int* data, int value) { *data = value; }

// The child reads what other threads of the parent wrote, and the tail what the child wrote.
KERNEL Generations(int* data, int fault) {
  data[threadIdx.x] = static_cast<int>(threadIdx.x);
  if (fault != 1) __syncthreads();
  if (threadIdx.x != 0) return;
  Add<<<1, 64, 0, fault == 2 ? cudaStreamFireAndForget : cudaStreamTailLaunch>>>(data, 1000);
  Add<<<1, fault == 3 ? 65 : 64>>>(data, 100);
  if (fault == 4) data[0] = 7;
}

// Each block fills its own element, and the last to end launches a grid that reads them all.
KERNEL LastBlock(int* data, int fault) {
  data[blockIdx.x] = 1;
  if (fault == 0) __threadfence();
  if (atomicAdd(&data[63], 1) + 1 == static_cast<int>(gridDim.x)) Add<<<1, gridDim.x>>>(data, 1);
}

KERNEL CountUnderLock(int* data, int fault) {
  while (atomicCAS(&data[0], 0, 1) != 0) continue;
  ++data[1];
  if (fault == 0) __threadfence();
  atomicExch(&data[0], 0);
}

// Grids in no order may share a lock, and may write equal values.
KERNEL Siblings(int* data, int fault) {
  CountUnderLock<<<2, 1, 0, cudaStreamFireAndForget>>>(data, fault & 1);
  Set<<<1, 1, 0, cudaStreamPerThread>>>(data + 2, fault == 2 ? static_cast<int>(threadIdx.x) : 5);
}

KERNEL Countdown(int* data, int left) {
  ++data[0];
  if (left > 0)
    Countdown<<<1, 1, 0, data[1] != 0 ? cudaStreamTailLaunch : nullptr>>>(data, left - 1);
}

struct Mixed {
  char small;
  double large;
};

KERNEL Describe(char first, Mixed mixed, int* data) {
  extern __shared__ int tile[];
  tile[2] = first + mixed.small + static_cast<int>(mixed.large);
  if (blockIdx.y == 2 && threadIdx.z == 1)
    data[0] = tile[2] + 1000 * static_cast<int>(gridDim.y * blockDim.z);
}

KERNEL Arguments(int* data, int) {
  Describe<<<dim3(1, 3), dim3(1, 1, 2), 12>>>(1, {20, 300}, data);
  // As a compiler of another language would launch it.
  auto* const buffer = static_cast<int**>(cudaGetParameterBuffer(8, 12));
  buffer[0] = data + 1;
  *reinterpret_cast<int*>(buffer + 1) = 9;
  data[2] = cudaLaunchDevice(reinterpret_cast<void*>(Set), buffer, 1, 1, 0, nullptr);
}

KERNEL Release(int* memory) { cudaFree(memory); }

KERNEL Transfers(int* data, int fault) {
  int* scratch = nullptr;
  cudaMalloc(&scratch, 32);
  cudaMemset3DAsync({scratch, 8, 8, 2}, 1, {8, 2, 2});
  cudaMemsetAsync(scratch, 2, 5);
  cudaMemset2DAsync(scratch + 4, 8, 3, 4, 2);
  cudaMemcpyAsync(data, scratch, fault == 1 ? 36 : 32, cudaMemcpyDeviceToDevice,
                  fault == 2 ? cudaStreamFireAndForget : nullptr);
  cudaMemcpy2DAsync(data + 8, 4, scratch, 16, 4, 2, cudaMemcpyDefault);
  cudaMemcpy3DParms copy = {};
  copy.srcPtr = {scratch, 8, 8, 2};
  copy.srcPos = {3, 1, 0};
  copy.dstPtr = {data + 10, 2, 2, 1};
  copy.extent = {2, 1, 2};
  copy.kind = fault == 3 ? cudaMemcpyDeviceToHost : cudaMemcpyDeviceToDevice;
  cudaMemcpy3DAsync(&copy);
  if (fault == 4) cudaFree(scratch);
  Release<<<1, 1, 0, cudaStreamTailLaunch>>>(fault == 5 ? data : scratch);
}

KERNEL Questions(int* data, int) {
  size_t heap = 0;
  cudaFuncAttributes attributes;
  if (threadIdx.x == 0) {
    cudaGetDeviceCount(&data[0]);
    cudaDeviceGetAttribute(&data[1], cudaDevAttrMultiProcessorCount, 0);
    cudaDeviceGetLimit(&heap, cudaLimitMallocHeapSize);
    data[2] = static_cast<int>(heap >> 20);
    cudaFuncGetAttributes(&attributes, Add);
    data[3] = attributes.maxThreadsPerBlock;
    cudaOccupancyMaxActiveBlocksPerMultiprocessor(&data[4], Add, 512, 0);
    void* memory = nullptr;
    data[5] = cudaMalloc(&memory, heap);
    cudaFree(memory);
    cudaMalloc(&memory, heap + 1);
    printf("%s: %s\n", cudaGetErrorName(cudaPeekAtLastError()),
           cudaGetErrorString(cudaPeekAtLastError()));
  }
  __syncthreads();
  data[6 + 2 * threadIdx.x] = cudaGetLastError();
  data[7 + 2 * threadIdx.x] = cudaGetLastError();
}

KERNEL UseStream(int* data, cudaStream_t stream) { Set<<<1, 1, 0, stream>>>(data, 1); }

KERNEL Misuses(int* data, int fault) {
  __shared__ int tile;
  cudaStream_t stream = nullptr;
  cudaEvent_t event = nullptr;
  cudaStreamCreateWithFlags(&stream, fault == 1 ? cudaStreamDefault : cudaStreamNonBlocking);
  cudaEventCreateWithFlags(&event, cudaEventDisableTiming);
  cudaEventRecord(event, fault == 2 ? cudaStreamTailLaunch : stream);
  cudaEventDestroy(event);
  if (fault == 3) cudaStreamWaitEvent(stream, event, 0);
  if (fault == 4) UseStream<<<1, 1>>>(data, stream);
  int* volatile target = fault == 5 ? &tile : data;
  Set<<<1, fault == 6 ? 2048 : 1, 0, stream>>>(target, 1);
  cudaStreamDestroy(stream);
  if (fault == 7) cudaGraphLaunch(nullptr, cudaStreamGraphTailLaunch);
}

KERNEL Script(int* data, const Action* actions, int grid) {
  cudaStream_t streams[] = {nullptr, nullptr, nullptr, cudaStreamFireAndForget,
                            cudaStreamTailLaunch};
  cudaEvent_t events[2];
  for (int i = 0; i < 2; ++i) {
    cudaStreamCreateWithFlags(&streams[i], cudaStreamNonBlocking);
    cudaEventCreateWithFlags(&events[i], cudaEventDisableTiming);
  }
  for (int i = 0; i < Action::kPerBlock; ++i) {
    const Action action = actions[(grid * Action::kBlocks + blockIdx.x) * Action::kPerBlock + i];
    const cudaStream_t stream = streams[action.stream];
    if (action.kind == Action::kWrite) data[0] = action.number;
    if (action.kind == Action::kRead) data[1] = data[0];
    if (action.kind == Action::kLaunch)
      Script<<<Action::kBlocks, 1, 0, stream>>>(data, actions, action.number);
    if (action.kind == Action::kRecord) cudaEventRecord(events[action.number], stream);
    if (action.kind == Action::kWait) cudaStreamWaitEvent(stream, events[action.number], 0);
  }
}
