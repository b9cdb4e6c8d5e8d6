#include "stridewise/cuda/cudart/properties.h"

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string_view>
#include <vector>

#include "stridewise/cuda/cudart/allocations.h"
#include "stridewise/cuda/cudart/kernels.h"
#include "stridewise/cuda/cudart/textures.h"
#include "stridewise/cuda/interpreter/launch.h"

namespace stridewise::cuda::cudart {
namespace {

enum class Form : uint8_t {
  kInt,
  kSize,
  kIntOfCuda12,  // A field that CUDA 13 has not.
  kZeroInts,     // As many as the value says.
};

struct Field {
  std::optional<cudaDeviceAttr> attribute;
  size_t value;
  Form form = Form::kInt;
};

Field Zeros(size_t count) { return {std::nullopt, count, Form::kZeroInts}; }

// After the name and the identifiers, which are kHeadBytes in all.
constexpr size_t kHeadBytes = offsetof(cudaDeviceProp, totalGlobalMem);

// In the order of cudaDeviceProp.
std::vector<Field> FieldsOf(int architecture) {
  using enum Form;
  const interpreter::GpuModel gpu = interpreter::GpuModel::Of(architecture);
  const auto either = [&](size_t a100, size_t h100) { return architecture == 90 ? h100 : a100; };
  return {
      {std::nullopt, kDeviceBytes, kSize},
      {cudaDevAttrMaxSharedMemoryPerBlock, kDefaultSharedBytes, kSize},
      {cudaDevAttrMaxRegistersPerBlock, 65536},
      {cudaDevAttrWarpSize, 32},
      {cudaDevAttrMaxPitch, INT32_MAX, kSize},
      {cudaDevAttrMaxThreadsPerBlock, 1024},
      {cudaDevAttrMaxBlockDimX, 1024},
      {cudaDevAttrMaxBlockDimY, 1024},
      {cudaDevAttrMaxBlockDimZ, 64},
      {cudaDevAttrMaxGridDimX, INT32_MAX},
      {cudaDevAttrMaxGridDimY, 65535},
      {cudaDevAttrMaxGridDimZ, 65535},
      {cudaDevAttrClockRate, either(1410000, 1980000), kIntOfCuda12},
      {cudaDevAttrTotalConstantMemory, 65536, kSize},
      {cudaDevAttrComputeCapabilityMajor, either(8, 9)},
      {cudaDevAttrComputeCapabilityMinor, 0},
      {cudaDevAttrTextureAlignment, 512, kSize},
      {cudaDevAttrTexturePitchAlignment, 32, kSize},
      {cudaDevAttrGpuOverlap, 1, kIntOfCuda12},
      {cudaDevAttrMultiProcessorCount, static_cast<size_t>(gpu.multiprocessors)},
      {cudaDevAttrKernelExecTimeout, 0, kIntOfCuda12},
      {cudaDevAttrIntegrated, 0},
      {cudaDevAttrCanMapHostMemory, 1},
      {cudaDevAttrComputeMode, cudaComputeModeDefault, kIntOfCuda12},
      {cudaDevAttrMaxTexture1DWidth, 131072},
      {cudaDevAttrMaxTexture1DMipmappedWidth, 32768},
      {cudaDevAttrMaxTexture1DLinearWidth, kMaxLinearTexels, kIntOfCuda12},
      {cudaDevAttrMaxTexture2DWidth, 131072},
      {cudaDevAttrMaxTexture2DHeight, 65536},
      {cudaDevAttrMaxTexture2DMipmappedWidth, 32768},
      {cudaDevAttrMaxTexture2DMipmappedHeight, 32768},
      {cudaDevAttrMaxTexture2DLinearWidth, 131072},
      {cudaDevAttrMaxTexture2DLinearHeight, 65000},
      {cudaDevAttrMaxTexture2DLinearPitch, 2097120},
      {cudaDevAttrMaxTexture2DGatherWidth, 32768},
      {cudaDevAttrMaxTexture2DGatherHeight, 32768},
      {cudaDevAttrMaxTexture3DWidth, 16384},
      {cudaDevAttrMaxTexture3DHeight, 16384},
      {cudaDevAttrMaxTexture3DDepth, 16384},
      {cudaDevAttrMaxTexture3DWidthAlt, 8192},
      {cudaDevAttrMaxTexture3DHeightAlt, 8192},
      {cudaDevAttrMaxTexture3DDepthAlt, 16384},
      {cudaDevAttrMaxTextureCubemapWidth, 32768},
      {cudaDevAttrMaxTexture1DLayeredWidth, 32768},
      {cudaDevAttrMaxTexture1DLayeredLayers, 2048},
      {cudaDevAttrMaxTexture2DLayeredWidth, 32768},
      {cudaDevAttrMaxTexture2DLayeredHeight, 32768},
      {cudaDevAttrMaxTexture2DLayeredLayers, 2048},
      {cudaDevAttrMaxTextureCubemapLayeredWidth, 32768},
      {cudaDevAttrMaxTextureCubemapLayeredLayers, 2046},
      {cudaDevAttrMaxSurface1DWidth, 32768},
      {cudaDevAttrMaxSurface2DWidth, 131072},
      {cudaDevAttrMaxSurface2DHeight, 65536},
      {cudaDevAttrMaxSurface3DWidth, 16384},
      {cudaDevAttrMaxSurface3DHeight, 16384},
      {cudaDevAttrMaxSurface3DDepth, 16384},
      {cudaDevAttrMaxSurface1DLayeredWidth, 32768},
      {cudaDevAttrMaxSurface1DLayeredLayers, 2048},
      {cudaDevAttrMaxSurface2DLayeredWidth, 32768},
      {cudaDevAttrMaxSurface2DLayeredHeight, 32768},
      {cudaDevAttrMaxSurface2DLayeredLayers, 2048},
      {cudaDevAttrMaxSurfaceCubemapWidth, 32768},
      {cudaDevAttrMaxSurfaceCubemapLayeredWidth, 32768},
      {cudaDevAttrMaxSurfaceCubemapLayeredLayers, 2046},
      {cudaDevAttrSurfaceAlignment, 512, kSize},
      {cudaDevAttrConcurrentKernels, 1},
      {cudaDevAttrEccEnabled, 1},
      Zeros(4),  // Its place on the PCI bus, and Windows's driver.
      {cudaDevAttrAsyncEngineCount, 3},
      {cudaDevAttrUnifiedAddressing, 1},
      {cudaDevAttrMemoryClockRate, either(1593000, 2619000), kIntOfCuda12},
      {cudaDevAttrGlobalMemoryBusWidth, 5120},
      {cudaDevAttrL2CacheSize, either(40 << 20, 50 << 20)},
      {cudaDevAttrMaxPersistingL2CacheSize, 0},
      {cudaDevAttrMaxThreadsPerMultiProcessor, 2048},
      {cudaDevAttrStreamPrioritiesSupported, 1},
      {cudaDevAttrGlobalL1CacheSupported, 1},
      {cudaDevAttrLocalL1CacheSupported, 1},
      {cudaDevAttrMaxSharedMemoryPerMultiprocessor, gpu.max_shared_bytes + kReservedSharedBytes,
       kSize},
      {cudaDevAttrMaxRegistersPerMultiprocessor, 65536},
      {cudaDevAttrManagedMemory, 1},
      Zeros(3),  // Boards with several GPUs, and the host's atomics.
      {cudaDevAttrSingleToDoublePrecisionPerfRatio, 2, kIntOfCuda12},
      {cudaDevAttrPageableMemoryAccess, 0},
      {cudaDevAttrConcurrentManagedAccess, 1},
      {cudaDevAttrComputePreemptionSupported, 1},
      {cudaDevAttrCanUseHostPointerForRegisteredMem, 1},
      {cudaDevAttrCooperativeLaunch, 1},
      {std::nullopt, 0, kIntOfCuda12},  // The same on several devices.
      {cudaDevAttrMaxSharedMemoryPerBlockOptin, gpu.max_shared_bytes, kSize},
      Zeros(2),  // Memory that the host and the device share without migration.
      {cudaDevAttrMaxBlocksPerMultiprocessor, 32},
      {cudaDevAttrMaxAccessPolicyWindowSize, 0},
      {cudaDevAttrReservedSharedMemoryPerBlock, kReservedSharedBytes, kSize},
      {cudaDevAttrHostRegisterSupported, 1},
      Zeros(3),  // Sparse arrays, read-only registration and semaphores.
      {cudaDevAttrMemoryPoolsSupported, 1},
      Zeros(8 + 63),  // More features that we lack, and what is reserved.
  };
}

}  // namespace

int AttributeOf(int architecture, cudaDeviceAttr attribute) {
  for (const Field& field : FieldsOf(architecture)) {
    if (field.attribute == attribute) return static_cast<int>(field.value);
  }
  return 0;
}

void WriteProperties(int architecture, Abi abi, void* properties) {
  auto* const bytes = static_cast<std::byte*>(properties);
  const std::string_view name = architecture == 90 ? "Stridewise H100" : "Stridewise A100";
  std::memset(bytes, 0, kHeadBytes);
  std::memcpy(bytes, name.data(), name.size());

  size_t offset = kHeadBytes;
  const auto append = [&](auto value) {
    offset = (offset + sizeof(value) - 1) / sizeof(value) * sizeof(value);
    std::memcpy(bytes + offset, &value, sizeof(value));
    offset += sizeof(value);
  };
  for (const Field& field : FieldsOf(architecture)) {
    switch (field.form) {
      case Form::kInt:
        append(static_cast<int>(field.value));
        break;
      case Form::kSize:
        append(field.value);
        break;
      case Form::kIntOfCuda12:
        if (abi == Abi::kCuda12) append(static_cast<int>(field.value));
        break;
      case Form::kZeroInts:
        for (size_t i = 0; i < field.value; ++i) append(0);
        break;
    }
  }
}

}  // namespace stridewise::cuda::cudart
