// The one device: choosing it, its limits, and resetting it.

#include "stridewise/cuda/cudart/devices.h"

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdio>
#include <map>

#include "stridewise/cuda/cudart/allocations.h"
#include "stridewise/cuda/cudart/arrays.h"
#include "stridewise/cuda/cudart/capture.h"
#include "stridewise/cuda/cudart/graphs.h"
#include "stridewise/cuda/cudart/kernels.h"
#include "stridewise/cuda/cudart/properties.h"
#include "stridewise/cuda/cudart/runtime.h"
#include "stridewise/cuda/cudart/streams.h"
#include "stridewise/cuda/cudart/textures.h"

using namespace stridewise::cuda::cudart;

namespace {

// These are kept and given back, and only the size of the heap changes anything.
struct Preferences {
  unsigned flags = cudaDeviceMapHost;
  cudaFuncCache cache = cudaFuncCachePreferNone;
  std::map<cudaLimit, size_t> limits = {
      {cudaLimitStackSize, 1 << 10},        {cudaLimitPrintfFifoSize, 1 << 20},
      {cudaLimitMallocHeapSize, 8 << 20},   {cudaLimitDevRuntimePendingLaunchCount, 2048},
      {cudaLimitMaxL2FetchGranularity, 64}, {cudaLimitPersistingL2CacheSize, 0},
  };
};

void SetFlags(unsigned flags) {
  Require((flags & ~cudaDeviceMask) == 0);
  Global<Preferences>().flags = flags | cudaDeviceMapHost;
}

}  // namespace

namespace stridewise::cuda::cudart {

size_t& LimitOf(cudaLimit limit) {
  auto& limits = Global<Preferences>().limits;
  Require(limits.contains(limit), cudaErrorUnsupportedLimit);
  return limits[limit];
}

cudaFuncCache PreferredCache() { return Global<Preferences>().cache; }

}  // namespace stridewise::cuda::cudart

cudaError_t cudaDriverGetVersion(int* version) {
  return Query([&](Runtime&) { Given(version) = CUDART_VERSION; });
}

cudaError_t cudaRuntimeGetVersion(int* version) { return cudaDriverGetVersion(version); }

cudaError_t cudaGetDeviceCount(int* count) {
  return Query([&](Runtime&) { Given(count) = 1; });
}

cudaError_t cudaGetDevice(int* device) {
  return Query([&](Runtime&) { Given(device) = 0; });
}

cudaError_t cudaChooseDevice(int* device, const cudaDeviceProp*) { return cudaGetDevice(device); }

cudaError_t cudaSetDevice(int device) {
  return Query([&](Runtime&) { RequireDevice(device); });
}

cudaError_t cudaInitDevice(int device, unsigned device_flags, unsigned flags) {
  return Query([&](Runtime&) {
    RequireDevice(device);
    if ((flags & cudaInitDeviceFlagsAreValid) != 0) SetFlags(device_flags);
  });
}

cudaError_t cudaSetDeviceFlags(unsigned flags) {
  return Query([&](Runtime&) { SetFlags(flags); });
}

cudaError_t cudaGetDeviceFlags(unsigned* flags) {
  return Query([&](Runtime&) { Given(flags) = Global<Preferences>().flags; });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  return Query([&](Runtime& runtime) {
    RequireDevice(device);
    Require(attribute > 0 && attribute < cudaDevAttrMax);
    Given(value) = AttributeOf(runtime.settings().architecture, attribute);
  });
}

cudaError_t cudaDeviceGetPCIBusId(char* text, int size, int device) {
  return Query([&](Runtime&) {
    RequireDevice(device);
    Require(text != nullptr && size > 0);
    std::snprintf(text, size, "0000:00:00.0");
  });
}

cudaError_t cudaDeviceCanAccessPeer(int* can, int device, int peer) {
  return Query([&](Runtime&) {
    RequireDevice(device);
    RequireDevice(peer);
    Given(can) = 0;  // A device is not its own peer.
  });
}

cudaError_t cudaDeviceSetLimit(cudaLimit limit, size_t value) {
  return Call([&](Runtime&) { LimitOf(limit) = value; });
}

cudaError_t cudaDeviceGetLimit(size_t* value, cudaLimit limit) {
  return Call([&](Runtime&) { Given(value) = LimitOf(limit); });
}

cudaError_t cudaDeviceSetCacheConfig(cudaFuncCache cache) {
  return Call([&](Runtime&) { Global<Preferences>().cache = cache; });
}

cudaError_t cudaDeviceGetCacheConfig(cudaFuncCache* cache) {
  return Call([&](Runtime&) { Given(cache) = PreferredCache(); });
}

cudaError_t cudaCtxResetPersistingL2Cache() {
  return Call([](Runtime&) {});
}

// The banks of an A100 or H100 have one width.
cudaError_t cudaDeviceSetSharedMemConfig(cudaSharedMemConfig) {
  return Call([](Runtime&) {});
}

cudaError_t cudaDeviceGetSharedMemConfig(cudaSharedMemConfig* config) {
  return Call([&](Runtime&) { Given(config) = cudaSharedMemBankSizeFourByte; });
}

cudaError_t cudaDeviceSynchronize() {
  return Call([](Runtime& runtime) {
    RequireNoCapture();
    runtime.queue().FinishAll();
  });
}

cudaError_t cudaDeviceReset() {
  return Query([](Runtime& runtime) {
    runtime.queue().FinishAll();
    ReportLeaks(runtime, "at cudaDeviceReset");
    AbandonCaptures();
    DestroyGraphs();
    DestroyTextures();
    DestroyArrays();
    FreeEverything();
    DestroyStreamsAndEvents();
    ForgetKernelAttributes();
    Global<Preferences>() = {};
    runtime.ClearFault();
    Runtime::LastError() = cudaSuccess;
  });
}

// As on a GPU with no profiler attached. Their header is a package of its own.
extern "C" cudaError_t cudaProfilerStart() { return cudaSuccess; }
extern "C" cudaError_t cudaProfilerStop() { return cudaSuccess; }
