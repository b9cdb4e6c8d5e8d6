// gpu.cc against a stand-in for CUDA's runtime, which does everything at once, runs no kernels, and
// fails on request. It shows how we call CUDA, and nothing of what CUDA then does.

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/ops/copy.h"
#include "stridewise/core/ops/create.h"
#include "stridewise/core/ops/transfer.h"
#include "stridewise/core/testing/testing.h"
#include "stridewise/cuda/gpu.h"
#include "stridewise/cuda/kernels/copy/kernels.h"
#include "stridewise/cuda/kernels/copy/params.h"
#include "stridewise/cuda/runtime/backend.h"

namespace {

struct Fake {
  int driver = 13000;
  int current_device = 0;
  bool has_context = false;  // On this thread.
  std::set<int> contexts_made;
  std::map<void*, size_t> page_locked;
  std::map<void*, size_t> allocated;  // From the pool.
  uint64_t reserved = 0;              // By the pool, in use or not.
  uint64_t threshold = 0;
  std::vector<bool> wide_launches;
  bool idle = true;
  int fail_at = -1;
  std::vector<std::string> calls;
  std::set<void*> live;  // Memory, streams, events and pools.
  std::set<cudaStream_t> streams_used;
  std::set<int> devices_used;
} fake;

cudaError_t Call(const char* name) {
  fake.calls.emplace_back(name);
  return std::ssize(fake.calls) - 1 == fake.fail_at ? cudaErrorUnknown : cudaSuccess;
}

cudaError_t Queue(const char* name, cudaStream_t stream) {
  fake.streams_used.insert(stream);
  fake.devices_used.insert(fake.current_device);
  return Call(name);
}

template <typename T>
cudaError_t Create(cudaError_t result, T** out, size_t nbytes = 1) {
  if (result == cudaSuccess) fake.live.insert(*out = static_cast<T*>(std::calloc(nbytes, 1)));
  return result;
}

cudaError_t Destroy(cudaError_t result, void* object) {
  EXPECT_EQ(fake.live.erase(object), 1);
  std::free(object);
  return result;
}

// A context is the address of its device's entry here.
char contexts[2];

CUresult GetContext(CUcontext* context) {
  *context =
      fake.has_context ? reinterpret_cast<CUcontext>(&contexts[fake.current_device]) : nullptr;
  return static_cast<CUresult>(Call("cuCtxGetCurrent"));
}

CUresult SetContext(CUcontext context) {
  fake.has_context = context != nullptr;
  fake.current_device = context == reinterpret_cast<CUcontext>(&contexts[1]) ? 1 : 0;
  return static_cast<CUresult>(Call("cuCtxSetCurrent"));
}

uint64_t Total(const std::map<void*, size_t>& blocks) {
  uint64_t total = 0;
  for (const auto& [memory, nbytes] : blocks) total += nbytes;
  return total;
}

uint64_t PageLockedMiB() { return Total(fake.page_locked) >> 20; }

}  // namespace

// clang-format off
cudaError_t cudaGetLastError() { return cudaSuccess; }
cudaError_t cudaPeekAtLastError() { return cudaSuccess; }
const char* cudaGetErrorString(cudaError_t) { return "failing on request"; }
const char* cudaGetErrorName(cudaError_t) { return "cudaErrorUnknown"; }
cudaError_t cudaDriverGetVersion(int* version) { *version = fake.driver; return Call(__func__); }
cudaError_t cudaGetDeviceCount(int* count) { *count = 2; return Call(__func__); }
cudaError_t cudaGetDevice(int* device) { *device = fake.current_device; return Call(__func__); }
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes*, const void*) { return Call(__func__); }
cudaError_t cudaStreamCreateWithFlags(cudaStream_t* out, unsigned) { return Create(Call(__func__), out); }
cudaError_t cudaStreamDestroy(cudaStream_t stream) { return Destroy(Call(__func__), stream); }
cudaError_t cudaMemPoolCreate(cudaMemPool_t* out, const cudaMemPoolProps*) { return Create(Call(__func__), out); }
cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t, cudaMemPoolAttr, void* in) { fake.threshold = *static_cast<uint64_t*>(in); return Call(__func__); }
cudaError_t cudaMemPoolGetAttribute(cudaMemPool_t, cudaMemPoolAttr, void* out) { *static_cast<uint64_t*>(out) = fake.reserved; return Call(__func__); }
cudaError_t cudaMemPoolDestroy(cudaMemPool_t pool) { return Destroy(Call(__func__), pool); }
cudaError_t cudaFreeAsync(void* memory, cudaStream_t stream) { fake.allocated.erase(memory); return Destroy(Queue(__func__, stream), memory); }
cudaError_t cudaFreeHost(void* memory) { fake.page_locked.erase(memory); return Destroy(Call(__func__), memory); }
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* out, unsigned) { return Create(Call(__func__), out); }
cudaError_t cudaEventDestroy(cudaEvent_t event) { return Destroy(Call(__func__), event); }
cudaError_t cudaEventRecord(cudaEvent_t, cudaStream_t stream) { return Queue(__func__, stream); }
cudaError_t cudaEventQuery(cudaEvent_t) { return fake.idle ? Call(__func__) : cudaErrorNotReady; }
cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode*) { return cudaSuccess; }
cudaError_t cudaStreamIsCapturing(cudaStream_t, cudaStreamCaptureStatus* out) { *out = cudaStreamCaptureStatusNone; return cudaSuccess; }
// graph_test.cc has a runtime that can capture.
cudaError_t cudaStreamBeginCapture(cudaStream_t, cudaStreamCaptureMode) { return cudaErrorNotSupported; }
cudaError_t cudaStreamEndCapture(cudaStream_t, cudaGraph_t*) { return cudaErrorNotSupported; }
cudaError_t cudaStreamWaitEvent(cudaStream_t, cudaEvent_t, unsigned) { return cudaErrorNotSupported; }
cudaError_t cudaMalloc(void**, size_t) { return cudaErrorNotSupported; }
cudaError_t cudaGraphInstantiate(cudaGraphExec_t*, cudaGraph_t, unsigned long long) { return cudaErrorNotSupported; }  // NOLINT: CUDA's type.
cudaError_t cudaGraphLaunch(cudaGraphExec_t, cudaStream_t) { return cudaErrorNotSupported; }
cudaError_t cudaGraphDestroy(cudaGraph_t) { return cudaErrorNotSupported; }
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t) { return cudaErrorNotSupported; }
// clang-format on

cudaError_t cudaSetDevice(int device) {
  fake.current_device = device;
  fake.has_context = true;
  fake.contexts_made.insert(device);
  return Call(__func__);
}
cudaError_t cudaGetDriverEntryPointByVersion(const char* symbol, void** out, unsigned /*version*/,
                                             unsigned long long /*flags*/,  // NOLINT: CUDA's type.
                                             cudaDriverEntryPointQueryResult* /*result*/) {
  const std::map<std::string, void*> functions = {
      {"cuCtxGetCurrent", reinterpret_cast<void*>(GetContext)},
      {"cuCtxSetCurrent", reinterpret_cast<void*>(SetContext)}};
  *out = functions.at(symbol);
  return Call(__func__);
}
cudaError_t cudaHostAlloc(void** out, size_t nbytes, unsigned /*flags*/) {
  const cudaError_t result = Create(Call(__func__), out, nbytes);
  if (result == cudaSuccess) fake.page_locked[*out] = nbytes;
  return result;
}
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* out, int /*device*/) {
  *out = {};
  std::strcpy(out->name, "Fake");
  out->major = 7;
  out->minor = 5;
  return Call(__func__);
}
cudaError_t cudaMallocFromPoolAsync(void** out, size_t nbytes, cudaMemPool_t /*pool*/,
                                    cudaStream_t stream) {
  if (nbytes > 1 << 20) return cudaErrorMemoryAllocation;
  const cudaError_t result = Create(Queue(__func__, stream), out, nbytes);
  if (result == cudaSuccess) fake.allocated[*out] = nbytes;
  fake.reserved = std::max(fake.reserved, Total(fake.allocated));
  return result;
}
// As CUDA documents: the pool shrinks to its threshold, which counts the memory in use too.
cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  fake.reserved = std::max(std::min(fake.reserved, fake.threshold), Total(fake.allocated));
  return Queue(__func__, stream);
}
cudaError_t cudaMemcpyAsync(void* dst, const void* src, size_t nbytes, cudaMemcpyKind /*kind*/,
                            cudaStream_t stream) {
  std::memcpy(dst, src, nbytes);
  return Queue(__func__, stream);
}
cudaError_t cudaMemsetAsync(void* dst, int value, size_t nbytes, cudaStream_t stream) {
  std::memset(dst, value, nbytes);
  return Queue(__func__, stream);
}
cudaError_t cudaLaunchKernel(const void* /*kernel*/, dim3 grid, dim3 block, void** arguments,
                             size_t /*shared*/, cudaStream_t stream) {
  EXPECT_EQ(grid.x * grid.y * grid.z, 1);
  EXPECT_EQ(block.x, stridewise::cuda::kThreads);
  // These tests only copy and fill.
  fake.wide_launches.push_back(static_cast<stridewise::cuda::MoveParams*>(arguments[0])->walk.wide);
  return Queue(__func__, stream);
}

namespace stridewise::cuda {

// These tests only copy and fill, and no kernel runs.
KernelTable GpuKernels() {
  KernelTable table;
  AddLaunchers(CopyFunctions(), table);
  return table;
}

namespace {

using namespace stridewise::testing;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::Not;

class FakeRuntime : public ::testing::Test {
 protected:
  void SetUp() override { fake = {}; }
  void TearDown() override { EXPECT_THAT(fake.live, IsEmpty()); }
};

// Uses every call of the runtime. Sets `checked` to the number made before the context goes.
absl::Status UseEverything(const GpuOptions& options, int64_t& checked) {
  SW_ASSIGN_OR_RETURN(const Context gpu, GpuContext(options));
  {
    SW_ASSIGN_OR_RETURN(const Tensor x, ToDevice(gpu, Counting({4})));
    SW_RETURN_IF_ERROR(Clone(gpu, x).status());
    SW_RETURN_IF_ERROR(gpu.Synchronize());
    SW_RETURN_IF_ERROR(x.storage().Resize(32));
    SW_ASSIGN_OR_RETURN(const Tensor back, ToHost(gpu, x));
    EXPECT_THAT(Values(back), ElementsAre(0, 1, 2, 3));
  }
  const absl::Status status = gpu.Synchronize();
  checked = std::ssize(fake.calls);
  return status;
}

TEST_F(FakeRuntime, ReportsTheFailureOfEveryCall) {
  int64_t count = 0;
  SW_ASSERT_OK(UseEverything({.device = 1}, count));
  const std::vector<std::string> calls = fake.calls;
  EXPECT_GE(std::set(calls.begin(), calls.begin() + count).size(), 18);
  for (int i = 0; i < count; ++i) {
    fake = {};
    fake.fail_at = i;
    int64_t ignored = 0;
    EXPECT_THAT(UseEverything({.device = 1}, ignored).message(),
                ::testing::HasSubstr(calls[i] + ": failing on request"))
        << "call " << i;
    // If the device cannot be selected or left, memory cannot be given back.
    if (!calls[i].ends_with("etDevice") && !calls[i].starts_with("cuCtx"))
      EXPECT_THAT(fake.live, IsEmpty()) << calls[i];
    for (void* object : std::exchange(fake.live, {})) std::free(object);
  }
}

TEST_F(FakeRuntime, UsesTheCallersStreamAndLeavesTheirDevice) {
  auto* const stream = reinterpret_cast<cudaStream_t>(&fake);
  fake.has_context = true;
  int64_t count = 0;
  SW_ASSERT_OK(UseEverything({.device = 1, .stream = stream}, count));
  EXPECT_THAT(fake.streams_used, ElementsAre(stream));
  EXPECT_THAT(fake.devices_used, ElementsAre(1));
  EXPECT_EQ(fake.current_device, 0);
  EXPECT_TRUE(fake.has_context);
  EXPECT_THAT(fake.calls, Not(Contains("cudaStreamDestroy")));
}

TEST_F(FakeRuntime, MakesNoContextOnAnotherGpu) {
  int64_t count = 0;
  SW_ASSERT_OK(UseEverything({.device = 1}, count));
  EXPECT_THAT(fake.contexts_made, ElementsAre(1));
  EXPECT_FALSE(fake.has_context);
}

TEST_F(FakeRuntime, BoundsPageLockedMemory) {
  const Context gpu = Ok(GpuContext());
  const std::vector<std::byte> src(16 << 20);
  std::vector<std::byte> dst(src.size());
  const auto upload = [&](size_t mebibytes) {
    return gpu.stream()->Upload(dst.data(), {src.data(), mebibytes << 20});
  };
  const auto waits = [] { return std::ranges::count(fake.calls, "cudaStreamSynchronize"); };
  fake.idle = false;
  for (int i = 0; i < 16; ++i) SW_ASSERT_OK(upload(16));
  EXPECT_EQ(waits(), 0);
  SW_ASSERT_OK(upload(16));  // Reuses one.
  EXPECT_EQ(waits(), 1);
  EXPECT_EQ(PageLockedMiB(), 256);
  SW_ASSERT_OK(upload(8));  // None has this size, so others make room.
  EXPECT_EQ(PageLockedMiB(), 32 + 8);
  SW_ASSERT_OK(gpu.Synchronize());
  EXPECT_EQ(PageLockedMiB(), 16 + 8);
}

TEST_F(FakeRuntime, CachesFreedMemoryHoweverMuchIsInUse) {
  const Context gpu = Ok(GpuContext({.cached_bytes = 1000}));
  const auto make = [&](int64_t nbytes) { return Ok(Empty(gpu, {nbytes}, DType::kUInt8)); };
  {
    const Tensor live = make(50'000);
    make(600);
    SW_ASSERT_OK(gpu.Synchronize());
    EXPECT_EQ(fake.reserved, 50'600);
    SW_ASSERT_OK(Fill(gpu, make(7000), 1));  // Only its pin keeps it until the wait.
    SW_ASSERT_OK(gpu.Synchronize());
    EXPECT_EQ(fake.reserved, 51'000);
  }
  cudaStreamSynchronize(nullptr);  // By the stream's owner.
  EXPECT_EQ(fake.reserved, 1000);
}

TEST_F(FakeRuntime, CachesEverythingOnRequest) {
  const Context gpu = Ok(GpuContext({.cached_bytes = UINT64_MAX}));
  const Tensor live = Ok(Empty(gpu, {100}, DType::kUInt8));
  SW_ASSERT_OK(Empty(gpu, {7000}, DType::kUInt8).status());
  SW_ASSERT_OK(gpu.Synchronize());
  EXPECT_EQ(fake.reserved, 7100);
}

TEST_F(FakeRuntime, TakesWideIndicesOnTheSameStream) {
  const Context gpu = Ok(GpuContext());
  const Context wide = WithWideIndices(gpu);
  EXPECT_EQ(wide.stream(), gpu.stream());
  const Tensor x = Ok(Empty(gpu, {4}, DType::kFloat32));
  SW_ASSERT_OK(Fill(wide, x, 1.0));
  SW_ASSERT_OK(Fill(gpu, x, 1.0));
  EXPECT_THAT(fake.wide_launches, ElementsAre(true, false));
}

TEST_F(FakeRuntime, DropsPinsOnceTheirEventHasPassedWithoutWaiting) {
  const Context gpu = Ok(GpuContext());
  EXPECT_EQ(gpu.device().ToString(), "cuda:0");
  fake.idle = false;
  const Tensor x = Ok(Zeros(gpu, {4}, DType::kFloat32));
  const Tensor y = Ok(Zeros(gpu, {4}, DType::kFloat32));
  EXPECT_EQ(x.storage().pin_count(), 1);
  fake.idle = true;
  SW_ASSERT_OK(Fill(gpu, y, 1.0));
  EXPECT_EQ(x.storage().pin_count(), 0);
  EXPECT_THAT(fake.calls, Not(Contains("cudaStreamSynchronize")));
}

TEST_F(FakeRuntime, SaysWhyItCannotServe) {
  EXPECT_THAT(GpuContext({.device = 2}), Fails(kInvalidArgument, "there is no device 2 among 2"));
  EXPECT_THAT(GpuContext({.stream = cudaStreamPerThread}),
              Fails(kInvalidArgument, "cudaStreamPerThread"));
  EXPECT_THAT(Empty(Ok(GpuContext()), {1 << 30}, DType::kUInt8),
              Fails(kResourceExhausted, "1073741824 bytes on cuda:0"));
  const auto failing = [](int call, int driver) {
    fake = {};
    fake.fail_at = call;
    fake.driver = driver;
    return GpuContext();
  };
  EXPECT_THAT(failing(-1, 0), Fails(kUnavailable, "no NVIDIA driver"));
  EXPECT_THAT(failing(1, 11080), Fails(kUnavailable, "the driver is for CUDA 11.8"));
  EXPECT_THAT(failing(5, 13000),
              Fails(kUnavailable, "do not load on Fake, sm_75, CUDA driver 13.0"));
}

}  // namespace
}  // namespace stridewise::cuda
