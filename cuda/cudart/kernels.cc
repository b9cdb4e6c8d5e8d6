#include "stridewise/cuda/cudart/kernels.h"

#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstddef>
#include <cstdio>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "stridewise/cuda/cudart/capture.h"
#include "stridewise/cuda/cudart/device/calls.h"
#include "stridewise/cuda/cudart/devices.h"
#include "stridewise/cuda/cudart/runtime.h"
#include "stridewise/cuda/cudart/streams.h"
#include "stridewise/cuda/interpreter/launch.h"
#include "stridewise/cuda/interpreter/module.h"
#include "stridewise/cuda/interpreter/registry.h"

namespace stridewise::cuda::cudart {
namespace {

using interpreter::GpuModel;
using interpreter::Kernel;

// Only ptxas knows how many a kernel needs. With this many, registers limit nothing.
constexpr int kRegisters = 32;

struct Attributes {
  std::optional<size_t> opted_shared_bytes;
  int carveout = cudaSharedmemCarveoutDefault;
};

using AllAttributes = std::map<const Kernel*, Attributes>;

// Between <<< >>> and the launch. The arguments of one launch may make others. It is plain data,
// since a static destructor may launch after the thread's own destructors have run.
struct PushedConfigurations {
  static constexpr int kMaxDepth = 16;
  Configuration stack[kMaxDepth];
  int depth;
};
thread_local PushedConfigurations pushed;

void RequireKernel(const void* function) {
  if (!interpreter::IsRegistered(function)) {
    Fail(cudaErrorInvalidDeviceFunction, Check::kRuntimeMisuse,
         "the address is not that of a __global__ function");
  }
}

// By the kernel's address on the host, which also serves as its cudaKernel_t.
const Kernel& KernelOf(Runtime& runtime, const void* function) {
  RequireKernel(function);
  return interpreter::KernelAt(function, runtime.settings().architecture);
}

size_t MaxDynamicSharedBytes(const Kernel& kernel) {
  return Global<AllAttributes>()[&kernel].opted_shared_bytes.value_or(
      kDefaultSharedBytes - std::min<size_t>(kernel.static_shared_bytes, kDefaultSharedBytes));
}

bool IsExempt(const Kernel& kernel, const Settings& settings) {
  std::string_view parts(settings.exempt.data(), settings.exempt.size());
  for (size_t end; (end = parts.find('\n')) != std::string_view::npos;
       parts.remove_prefix(end + 1)) {
    if (kernel.name.find(parts.substr(0, end)) != std::string::npos) return true;
  }
  return false;
}

// What CUDA returns for a launch that passes a limit.
cudaError_t ErrorOfLimit(const Kernel& kernel, interpreter::Launch launch) {
  launch.cooperative = false;
  if (!BrokenLimit(kernel, launch)) return cudaErrorCooperativeLaunchTooLarge;
  launch.shared_bytes = 0;
  return BrokenLimit(kernel, launch) ? cudaErrorInvalidConfiguration : cudaErrorInvalidValue;
}

void Launch(Runtime& runtime, const void* function, const Configuration& configuration,
            void** arguments) {
  const Stream stream = StreamOf(configuration.stream);
  Submit(runtime, stream, cudaGraphNodeTypeKernel,
         LaunchStep(runtime, function, configuration, arguments));
}

// The user wrote <<< >>>, so a finding names no call.
cudaError_t LaunchUnnamed(const void* function, const Configuration& configuration,
                          void** arguments) {
  return Call([&](Runtime& runtime) { Launch(runtime, function, configuration, arguments); }, "");
}

void Apply(const cudaLaunchAttribute& attribute, Configuration& configuration) {
  switch (attribute.id) {
    case cudaLaunchAttributeCooperative:
      configuration.cooperative = attribute.val.cooperative != 0;
      return;
    case cudaLaunchAttributeClusterDimension:
      if (const auto& size = attribute.val.clusterDim; size.x != 1 || size.y != 1 || size.z != 1) {
        Unsupported("a cluster of several blocks");
      }
      return;
    // These only permit or advise.
    case cudaLaunchAttributeIgnore:
    case cudaLaunchAttributeAccessPolicyWindow:
    case cudaLaunchAttributeClusterSchedulingPolicyPreference:
    case cudaLaunchAttributeMemSyncDomain:
    case cudaLaunchAttributeMemSyncDomainMap:
    case cudaLaunchAttributePreferredSharedMemoryCarveout:
    case cudaLaunchAttributePriority:
    case cudaLaunchAttributeProgrammaticStreamSerialization:
      return;
    default:  // The list grows with each toolkit.
      Unsupported("launch attribute ", attribute.id);
  }
}

}  // namespace

int ResidentBlocks(const Kernel& kernel, int threads, size_t dynamic_bytes) {
  Require(threads > 0);
  if (static_cast<uint32_t>(threads) > kernel.max_threads ||
      dynamic_bytes > MaxDynamicSharedBytes(kernel))
    return 0;
  return GpuModel::Of(Global<Runtime>().settings().architecture)
      .BlocksPerMultiprocessor(threads, kernel.static_shared_bytes + dynamic_bytes);
}

cudaFuncAttributes AttributesOf(const Kernel& kernel) {
  cudaFuncAttributes attributes = {};
  attributes.sharedSizeBytes = kernel.static_shared_bytes;
  attributes.localSizeBytes = kernel.local_bytes;
  attributes.maxThreadsPerBlock = static_cast<int>(kernel.max_threads);
  attributes.numRegs = kRegisters;
  attributes.ptxVersion = kernel.architecture;  // CUB picks its tuning by this.
  attributes.binaryVersion =
      std::max(kernel.architecture, Global<Runtime>().settings().architecture);
  attributes.maxDynamicSharedSizeBytes = static_cast<int>(MaxDynamicSharedBytes(kernel));
  attributes.preferredShmemCarveout = Global<AllAttributes>()[&kernel].carveout;
  return attributes;
}

interpreter::Launch CheckedLaunch(const Kernel& kernel, const Configuration& configuration,
                                  std::vector<std::byte> parameters) {
  const Settings& settings = Global<Runtime>().settings();
  const dim3 grid = configuration.grid, block = configuration.block;
  interpreter::Launch launch = {
      .grid = {grid.x, grid.y, grid.z},
      .block = {block.x, block.y, block.z},
      .shared_bytes = configuration.shared_bytes,
      .opted_shared_bytes = Global<AllAttributes>()[&kernel].opted_shared_bytes,
      .cooperative = configuration.cooperative,
      .parameters = std::move(parameters),
      .architecture = settings.architecture,
      .schedule = settings.schedule,
      .early_exit = settings.early_exit,
      .may_copy_unwritten = settings.may_copy_unwritten,
      .exempt = IsExempt(kernel, settings),
      .counts_accesses = settings.counts,
      .heap_bytes = LimitOf(cudaLimitMallocHeapSize),
      .device_runtime = NewDeviceRuntime,
  };
  if (const std::optional<std::string> limit = BrokenLimit(kernel, launch)) {
    throw Failure{ErrorOfLimit(kernel, launch), Finding{Check::kLaunchLimit, *limit, kernel.name}};
  }
  return launch;
}

Step LaunchStep(Runtime& runtime, const void* function, const Configuration& configuration,
                void** arguments) {
  const Kernel& kernel = KernelOf(runtime, function);
  if (arguments == nullptr && !kernel.parameters.empty()) {
    Fail(cudaErrorInvalidValue, Check::kRuntimeMisuse, kernel.name, " is given no arguments");
  }
  return [&kernel, launch = CheckedLaunch(kernel, configuration, kernel.Pack(arguments))](
             Runtime& r, Stream stream) {
    r.EnqueueKernel(stream, [&kernel, launch] {
      const interpreter::Outcome outcome = Run(kernel, launch);
      std::fwrite(outcome.printed.data(), 1, outcome.printed.size(), stdout);
      if (launch.counts_accesses && !outcome.finding) Runtime::Report(kernel.name, outcome.counts);
      return outcome.finding;
    });
  };
}

void ForgetKernelAttributes() { Global<AllAttributes>().clear(); }

}  // namespace stridewise::cuda::cudart

using namespace stridewise::cuda::cudart;

// What <<< >>> becomes.
extern "C" {

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes,
                                     cudaStream_t stream) {
  if (pushed.depth == PushedConfigurations::kMaxDepth) {
    return Call([](Runtime&) { Unsupported("such deep nesting of launches in arguments"); }, "");
  }
  pushed.stack[pushed.depth++] = {grid, block, shared_bytes, stream};
  return cudaSuccess;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared_bytes,
                                       void* stream) {
  if (pushed.depth == 0) {
    const auto refuse = [](Runtime&) {
      Fail(cudaErrorMissingConfiguration, Check::kRuntimeMisuse,
           "a __global__ function is called without <<< >>>");
    };
    return Call(refuse, "");
  }
  const Configuration& configuration = pushed.stack[--pushed.depth];
  *grid = configuration.grid;
  *block = configuration.block;
  *shared_bytes = configuration.shared_bytes;
  *static_cast<cudaStream_t*>(stream) = configuration.stream;
  return cudaSuccess;
}

cudaError_t __cudaGetKernel(cudaKernel_t* kernel, const void* function) {
  *kernel = static_cast<cudaKernel_t>(const_cast<void*>(function));
  return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(cudaKernel_t kernel, dim3 grid, dim3 block, void** arguments,
                               size_t shared_bytes, cudaStream_t stream) {
  return LaunchUnnamed(kernel, {grid, block, shared_bytes, stream}, arguments);
}

}  // extern "C"

// Before CUDA 13, <<< >>> becomes this.
cudaError_t cudaLaunchKernel(const void* function, dim3 grid, dim3 block, void** arguments,
                             size_t shared_bytes, cudaStream_t stream) {
  return LaunchUnnamed(function, {grid, block, shared_bytes, stream}, arguments);
}

cudaError_t cudaLaunchCooperativeKernel(const void* function, dim3 grid, dim3 block,
                                        void** arguments, size_t shared_bytes,
                                        cudaStream_t stream) {
  return LaunchUnnamed(function, {grid, block, shared_bytes, stream, /*cooperative=*/true},
                       arguments);
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* function,
                                void** arguments) {
  return Call([&](Runtime& runtime) {
    Require(config != nullptr && (config->attrs != nullptr || config->numAttrs == 0));
    Configuration configuration = {config->gridDim, config->blockDim, config->dynamicSmemBytes,
                                   config->stream};
    for (const cudaLaunchAttribute& attribute : std::span(config->attrs, config->numAttrs)) {
      Apply(attribute, configuration);
    }
    Launch(runtime, function, configuration, arguments);
  });
}

cudaError_t cudaGetKernel(cudaKernel_t* kernel, const void* function) {
  return Call([&](Runtime&) {
    RequireKernel(function);
    __cudaGetKernel(&Given(kernel), function);
  });
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* function) {
  return Call(
      [&](Runtime& runtime) { Given(attributes) = AttributesOf(KernelOf(runtime, function)); });
}

cudaError_t cudaFuncSetAttribute(const void* function, cudaFuncAttribute attribute, int value) {
  return Call([&](Runtime& runtime) {
    const Kernel& kernel = KernelOf(runtime, function);
    Attributes& attributes = Global<AllAttributes>()[&kernel];
    if (attribute == cudaFuncAttributeMaxDynamicSharedMemorySize) {
      const size_t most = GpuModel::Of(runtime.settings().architecture).max_shared_bytes;
      Require(value >= 0 && kernel.static_shared_bytes + static_cast<size_t>(value) <= most);
      attributes.opted_shared_bytes = value;
    } else if (attribute == cudaFuncAttributePreferredSharedMemoryCarveout) {
      Require(value >= cudaSharedmemCarveoutDefault && value <= cudaSharedmemCarveoutMaxShared);
      attributes.carveout = value;
    } else {
      Unsupported("attribute ", attribute, ", like all that concern clusters,");
    }
  });
}

// These two only advise.
cudaError_t cudaFuncSetCacheConfig(const void* function, cudaFuncCache) {
  return Call([&](Runtime&) { RequireKernel(function); });
}

cudaError_t cudaFuncSetSharedMemConfig(const void* function, cudaSharedMemConfig) {
  return Call([&](Runtime&) { RequireKernel(function); });
}

cudaError_t cudaFuncGetParamInfo(const void* function, size_t index, size_t* offset,
                                 size_t* nbytes) {
  return Call([&](Runtime& runtime) {
    const Kernel& kernel = KernelOf(runtime, function);
    Require(index < kernel.parameters.size());
    Given(offset) = kernel.parameters[index].offset;
    if (nbytes != nullptr) *nbytes = kernel.parameters[index].nbytes;
  });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks,
                                                                   const void* function,
                                                                   int threads, size_t shared_bytes,
                                                                   unsigned) {
  return Call([&](Runtime& runtime) {
    Given(blocks) = ResidentBlocks(KernelOf(runtime, function), threads, shared_bytes);
  });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* function,
                                                          int threads, size_t shared_bytes) {
  return cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(blocks, function, threads,
                                                                shared_bytes, cudaOccupancyDefault);
}

cudaError_t cudaOccupancyAvailableDynamicSMemPerBlock(size_t* shared_bytes, const void* function,
                                                      int blocks, int threads) {
  return Call([&](Runtime& runtime) {
    Require(blocks > 0 && ResidentBlocks(KernelOf(runtime, function), threads, 0) >= blocks);
    size_t enough = 0;
    for (size_t step = size_t{1} << 20; step > 0; step /= 2) {
      if (ResidentBlocks(KernelOf(runtime, function), threads, enough + step) >= blocks)
        enough += step;
    }
    Given(shared_bytes) = enough;
  });
}
