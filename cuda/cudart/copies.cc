// Copies and fills. When each waits is as in "API synchronization behavior" of CUDA's manual.

#include "stridewise/cuda/cudart/copies.h"

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <optional>
#include <vector>

#include "stridewise/cuda/cudart/allocations.h"
#include "stridewise/cuda/cudart/arrays.h"
#include "stridewise/cuda/cudart/capture.h"
#include "stridewise/cuda/cudart/runtime.h"
#include "stridewise/cuda/cudart/streams.h"
#include "stridewise/cuda/interpreter/memory.h"
#include "stridewise/cuda/interpreter/registry.h"

using namespace stridewise::cuda::cudart;
namespace interpreter = stridewise::cuda::interpreter;

namespace {

// An asynchronous copy from pageable memory is staged if it is no larger, and otherwise waits.
constexpr size_t kMaxStagedBytes = 64 << 10;

// A call without "Async" in its name has no stream of its own.
using MaybeStream = std::optional<cudaStream_t>;

// One side of a copy: slices of rows of bytes.
struct Rows {
  explicit Rows(const void* start, size_t row_pitch = 0, size_t slice_rows = 0)
      : first(static_cast<std::byte*>(const_cast<void*>(start))),
        pitch(row_pitch),
        rows_per_slice(slice_rows) {}

  std::byte* At(size_t row, size_t slice) const {
    return first + (slice * rows_per_slice + row) * pitch;
  }

  std::byte* first;
  size_t pitch;
  size_t rows_per_slice;
};

bool IsEmpty(cudaExtent extent) {
  return extent.width == 0 || extent.height == 0 || extent.depth == 0;
}

// Returns how many bytes the rows span.
size_t CheckRows(const Rows& rows, cudaExtent extent, const char* role) {
  CheckPitches({rows.first, rows.pitch, rows.pitch, rows.rows_per_slice}, extent, role);
  size_t span = 0;
  if (__builtin_mul_overflow(extent.depth - 1, rows.rows_per_slice, &span) ||
      __builtin_add_overflow(span, extent.height - 1, &span) ||
      __builtin_mul_overflow(span, rows.pitch, &span) ||
      __builtin_add_overflow(span, extent.width, &span)) {
    span = SIZE_MAX;
  }
  CheckRange(rows.first, span, role);
  return span;
}

template <typename Visit>
std::optional<Finding> ForEachRow(cudaExtent extent, Visit visit) {
  for (size_t slice = 0; slice < extent.depth; ++slice) {
    for (size_t row = 0; row < extent.height; ++row) {
      if (std::optional<Finding> finding = visit(row, slice)) return finding;
    }
  }
  return std::nullopt;
}

void CheckDirection(cudaMemcpyKind kind, Space to, Space from) {
  const auto check = [&](bool to_device, bool from_device) {
    const auto side = [](const char* role, Space space, bool said_device) {
      if (space != (said_device ? Space::kPageable : Space::kDevice)) return;
      Fail(cudaErrorInvalidValue, Check::kRuntimeMisuse, role, " is memory of the ",
           said_device ? "host" : "device", ", which is not what the kind of copy says");
    };
    side("the destination", to, to_device);
    side("the source", from, from_device);
  };
  switch (kind) {
    case cudaMemcpyHostToHost:
      return check(false, false);
    case cudaMemcpyHostToDevice:
      return check(true, false);
    case cudaMemcpyDeviceToHost:
      return check(false, true);
    case cudaMemcpyDeviceToDevice:
      return check(true, true);
    case cudaMemcpyDefault:
      return;
  }
  Fail(cudaErrorInvalidMemcpyDirection, Check::kRuntimeMisuse, "there is no such kind of copy");
}

struct Copy {
  Rows dst;
  Rows src;
  cudaExtent extent;
  cudaMemcpyKind kind;
};

// Returns how many bytes the source spans.
size_t CheckCopy(const Copy& copy) {
  if (IsEmpty(copy.extent)) return 0;
  CheckRows(copy.dst, copy.extent, "the destination");
  const size_t span = CheckRows(copy.src, copy.extent, "the source");
  CheckDirection(copy.kind, SpaceOf(copy.dst.first), SpaceOf(copy.src.first));
  return span;
}

using Bytes = std::vector<std::byte>;

// `staged` takes the place of the source's memory, if it is given.
Step StepOf(Copy copy, const std::shared_ptr<Bytes>& staged = nullptr) {
  if (staged) copy.src.first = staged->data();
  return [copy, staged](Runtime& runtime, Stream stream) {
    runtime.EnqueueOnDevice(stream, [copy, staged] {
      return ForEachRow(copy.extent, [&](size_t row, size_t slice) {
        return interpreter::Copy(copy.dst.At(row, slice), copy.src.At(row, slice),
                                 copy.extent.width);
      });
    });
  };
}

void SubmitCopy(Runtime& runtime, const Copy& copy, MaybeStream handle) {
  const Stream stream = StreamOf(handle.value_or(nullptr));
  const size_t span = CheckCopy(copy);
  if (span == 0) return;
  const Space to = SpaceOf(copy.dst.first), from = SpaceOf(copy.src.first);
  const auto on_host = [](Space space) {
    return space == Space::kPageable || space == Space::kPinned;
  };
  bool waits = false;
  std::shared_ptr<Bytes> staged;
  if (!handle) {
    RequireUncaptured(stream);
    waits = to != Space::kDevice || from != Space::kDevice;
  } else if (!CapturePointOf(stream)) {
    waits = to == Space::kPageable || (on_host(to) && on_host(from)) ||
            (from == Space::kPageable && span > kMaxStagedBytes);
    if (!waits && from == Space::kPageable)
      staged = std::make_shared<Bytes>(copy.src.first, copy.src.first + span);
  }
  Submit(runtime, stream, cudaGraphNodeTypeMemcpy, StepOf(copy, staged));
  if (waits) runtime.Wait(stream);
}

void CopyRows(Runtime& runtime, Rows dst, Rows src, cudaExtent extent, cudaMemcpyKind kind,
              MaybeStream handle) {
  SubmitCopy(runtime, {dst, src, extent, kind}, handle);
}

void CheckFill(const Rows& dst, cudaExtent extent) {
  if (IsEmpty(extent)) return;
  CheckRows(dst, extent, "the destination");
  if (SpaceOf(dst.first) == Space::kPageable) {
    Fail(cudaErrorInvalidValue, Check::kRuntimeMisuse, "the destination is memory of the host");
  }
}

Step StepOf(Rows dst, uint8_t value, cudaExtent extent) {
  return [=](Runtime& runtime, Stream stream) {
    runtime.EnqueueOnDevice(stream, [=] {
      return ForEachRow(extent, [&](size_t row, size_t slice) {
        return interpreter::Fill(dst.At(row, slice), value, extent.width);
      });
    });
  };
}

void FillRows(Runtime& runtime, Rows dst, int value, cudaExtent extent, MaybeStream handle) {
  const Stream stream = StreamOf(handle.value_or(nullptr));
  if (IsEmpty(extent)) return;
  CheckFill(dst, extent);
  Submit(runtime, stream, cudaGraphNodeTypeMemset,
         StepOf(dst, static_cast<uint8_t>(value), extent));
  if (handle || SpaceOf(dst.first) == Space::kDevice) return;
  RequireUncaptured(stream);
  runtime.Wait(stream);
}

Rows RowsOf(const cudaPitchedPtr& pitched, cudaPos position = {}) {
  Rows rows(pitched.ptr, pitched.pitch, pitched.ysize);
  rows.first = rows.At(position.y, position.z) + position.x;
  return rows;
}

// The first member of each counts bytes.
Rows InArray(cudaArray_const_t array, cudaPos position, cudaExtent extent) {
  const interpreter::Image& image = ArrayOf(array).image;
  const auto fits = [](size_t first, size_t count, size_t size) {
    return first <= size && count <= size - first;
  };
  if (!fits(position.x, extent.width, image.pitch) ||
      !fits(position.y, extent.height, image.size[1]) ||
      !fits(position.z, extent.depth, image.size[2])) {
    Fail(cudaErrorInvalidValue, Check::kOutOfBounds, "the copy spans ", extent.width, " bytes by ",
         extent.height, " by ", extent.depth, " at (", position.x, ", ", position.y, ", ",
         position.z, ") of an array of ", image.pitch, " bytes by ", image.size[1], " by ",
         image.size[2]);
  }
  return RowsOf({image.first, image.pitch, image.pitch, image.size[1]}, position);
}

// The older copies run on from one row into the next.
Rows InArray(cudaArray_const_t array, size_t x, size_t y) {
  return InArray(array, {x, y, 0}, {0, 1, 1});
}

// With an array, the width and its position count texels.
Copy CopyOf(const cudaMemcpy3DParms& copy) {
  cudaExtent extent = copy.extent;
  const cudaArray_const_t either = copy.srcArray != nullptr ? copy.srcArray : copy.dstArray;
  const size_t texel_bytes = either != nullptr ? ArrayOf(either).format.nbytes() : 1;
  Require(!__builtin_mul_overflow(extent.width, texel_bytes, &extent.width));
  const auto side = [&](cudaArray_const_t array, const cudaPitchedPtr& pitched, cudaPos position) {
    if (array == nullptr) return RowsOf(pitched, position);
    Require(pitched.ptr == nullptr && ArrayOf(array).format.nbytes() == texel_bytes &&
            !__builtin_mul_overflow(position.x, texel_bytes, &position.x));
    return InArray(array, position, extent);
  };
  return {side(copy.dstArray, copy.dstPtr, copy.dstPos),
          side(copy.srcArray, copy.srcPtr, copy.srcPos), extent, copy.kind};
}

interpreter::Allocation VariableOf(Runtime& runtime, const void* symbol) {
  if (interpreter::IsRegistered(symbol)) {
    return interpreter::VariableAt(symbol, runtime.settings().architecture);
  }
  // The host's name for a __managed__ variable is the variable itself.
  if (SpaceOf(symbol) == Space::kManaged) return *interpreter::FindAllocation(symbol);
  Fail(cudaErrorInvalidSymbol, Check::kRuntimeMisuse,
       "the symbol is not a __device__ or __constant__ variable");
}

Rows InVariable(Runtime& runtime, const void* symbol, size_t offset, size_t nbytes) {
  const interpreter::Allocation variable = VariableOf(runtime, symbol);
  if (offset > variable.nbytes || nbytes > variable.nbytes - offset) {
    Fail(cudaErrorInvalidValue, Check::kOutOfBounds, "the copy spans ", nbytes, " bytes at offset ",
         offset, " of a variable of ", variable.nbytes, " bytes");
  }
  return Rows(static_cast<const std::byte*>(variable.first) + offset);
}

}  // namespace

namespace stridewise::cuda::cudart {

void CheckPitches(const cudaPitchedPtr& rows, cudaExtent extent, const char* role) {
  if (extent.depth > 1 && rows.ysize < extent.height) {
    Fail(cudaErrorInvalidValue, Check::kRuntimeMisuse, role, " has slices of ", rows.ysize,
         " rows, and the height is ", extent.height);
  }
  if ((extent.height > 1 || extent.depth > 1) && rows.pitch < extent.width) {
    Fail(cudaErrorInvalidPitchValue, Check::kRuntimeMisuse, role, " has a pitch of ", rows.pitch,
         " bytes, and the width is ", extent.width);
  }
}

Step CopyStep(const cudaMemcpy3DParms& parameters) {
  const Copy copy = CopyOf(parameters);
  CheckCopy(copy);
  return StepOf(copy);
}

// A wider element is copied from one row of them.
Step FillStep(const cudaMemsetParams& fill) {
  const size_t size = fill.elementSize;
  Require((size == 1 || size == 2 || size == 4) && fill.width <= kDeviceBytes && fill.height > 0);
  const Rows dst(fill.dst, fill.pitch);
  const cudaExtent extent = {fill.width * size, fill.height, 1};
  CheckFill(dst, extent);
  if (size == 1) return StepOf(dst, static_cast<uint8_t>(fill.value), extent);
  const auto row = std::make_shared<Bytes>(extent.width);
  for (size_t i = 0; i < extent.width; i += size) std::memcpy(&(*row)[i], &fill.value, size);
  return StepOf({dst, Rows(nullptr), extent, cudaMemcpyDefault}, row);
}

}  // namespace stridewise::cuda::cudart

cudaError_t cudaMemcpy(void* dst, const void* src, size_t nbytes, cudaMemcpyKind kind) {
  return Call([&](Runtime& r) { CopyRows(r, Rows(dst), Rows(src), {nbytes, 1, 1}, kind, {}); });
}

cudaError_t cudaMemcpyAsync(void* dst, const void* src, size_t nbytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return Call([&](Runtime& r) { CopyRows(r, Rows(dst), Rows(src), {nbytes, 1, 1}, kind, stream); });
}

cudaError_t cudaMemcpyPeerAsync(void* dst, int dst_device, const void* src, int src_device,
                                size_t nbytes, cudaStream_t stream) {
  return Call([&](Runtime& r) {
    RequireDevice(dst_device);
    RequireDevice(src_device);
    CopyRows(r, Rows(dst), Rows(src), {nbytes, 1, 1}, cudaMemcpyDeviceToDevice, stream);
  });
}

cudaError_t cudaMemcpyPeer(void* dst, int dst_device, const void* src, int src_device,
                           size_t nbytes) {
  return cudaMemcpyPeerAsync(dst, dst_device, src, src_device, nbytes, cudaStreamLegacy);
}

cudaError_t cudaMemcpy2D(void* dst, size_t dst_pitch, const void* src, size_t src_pitch,
                         size_t width, size_t height, cudaMemcpyKind kind) {
  return Call([&](Runtime& r) {
    CopyRows(r, Rows(dst, dst_pitch), Rows(src, src_pitch), {width, height, 1}, kind, {});
  });
}

cudaError_t cudaMemcpy2DAsync(void* dst, size_t dst_pitch, const void* src, size_t src_pitch,
                              size_t width, size_t height, cudaMemcpyKind kind,
                              cudaStream_t stream) {
  return Call([&](Runtime& r) {
    CopyRows(r, Rows(dst, dst_pitch), Rows(src, src_pitch), {width, height, 1}, kind, stream);
  });
}

cudaError_t cudaMemcpy3D(const cudaMemcpy3DParms* copy) {
  return Call([&](Runtime& r) { SubmitCopy(r, CopyOf(Given(copy)), {}); });
}

cudaError_t cudaMemcpy3DAsync(const cudaMemcpy3DParms* copy, cudaStream_t stream) {
  return Call([&](Runtime& r) { SubmitCopy(r, CopyOf(Given(copy)), stream); });
}

cudaError_t cudaMemcpy2DToArray(cudaArray_t dst, size_t x, size_t y, const void* src, size_t pitch,
                                size_t width, size_t height, cudaMemcpyKind kind) {
  const cudaExtent extent = {width, height, 1};
  return Call([&](Runtime& r) {
    CopyRows(r, InArray(dst, {x, y, 0}, extent), Rows(src, pitch), extent, kind, {});
  });
}

cudaError_t cudaMemcpy2DToArrayAsync(cudaArray_t dst, size_t x, size_t y, const void* src,
                                     size_t pitch, size_t width, size_t height, cudaMemcpyKind kind,
                                     cudaStream_t stream) {
  const cudaExtent extent = {width, height, 1};
  return Call([&](Runtime& r) {
    CopyRows(r, InArray(dst, {x, y, 0}, extent), Rows(src, pitch), extent, kind, stream);
  });
}

cudaError_t cudaMemcpy2DFromArray(void* dst, size_t pitch, cudaArray_const_t src, size_t x,
                                  size_t y, size_t width, size_t height, cudaMemcpyKind kind) {
  const cudaExtent extent = {width, height, 1};
  return Call([&](Runtime& r) {
    CopyRows(r, Rows(dst, pitch), InArray(src, {x, y, 0}, extent), extent, kind, {});
  });
}

cudaError_t cudaMemcpy2DFromArrayAsync(void* dst, size_t pitch, cudaArray_const_t src, size_t x,
                                       size_t y, size_t width, size_t height, cudaMemcpyKind kind,
                                       cudaStream_t stream) {
  const cudaExtent extent = {width, height, 1};
  return Call([&](Runtime& r) {
    CopyRows(r, Rows(dst, pitch), InArray(src, {x, y, 0}, extent), extent, kind, stream);
  });
}

cudaError_t cudaMemcpy2DArrayToArray(cudaArray_t dst, size_t dst_x, size_t dst_y,
                                     cudaArray_const_t src, size_t src_x, size_t src_y,
                                     size_t width, size_t height, cudaMemcpyKind kind) {
  const cudaExtent extent = {width, height, 1};
  return Call([&](Runtime& r) {
    CopyRows(r, InArray(dst, {dst_x, dst_y, 0}, extent), InArray(src, {src_x, src_y, 0}, extent),
             extent, kind, {});
  });
}

cudaError_t cudaMemcpyToArray(cudaArray_t dst, size_t x, size_t y, const void* src, size_t nbytes,
                              cudaMemcpyKind kind) {
  return Call(
      [&](Runtime& r) { CopyRows(r, InArray(dst, x, y), Rows(src), {nbytes, 1, 1}, kind, {}); });
}

cudaError_t cudaMemcpyToArrayAsync(cudaArray_t dst, size_t x, size_t y, const void* src,
                                   size_t nbytes, cudaMemcpyKind kind, cudaStream_t stream) {
  return Call([&](Runtime& r) {
    CopyRows(r, InArray(dst, x, y), Rows(src), {nbytes, 1, 1}, kind, stream);
  });
}

cudaError_t cudaMemcpyFromArray(void* dst, cudaArray_const_t src, size_t x, size_t y, size_t nbytes,
                                cudaMemcpyKind kind) {
  return Call(
      [&](Runtime& r) { CopyRows(r, Rows(dst), InArray(src, x, y), {nbytes, 1, 1}, kind, {}); });
}

cudaError_t cudaMemcpyFromArrayAsync(void* dst, cudaArray_const_t src, size_t x, size_t y,
                                     size_t nbytes, cudaMemcpyKind kind, cudaStream_t stream) {
  return Call([&](Runtime& r) {
    CopyRows(r, Rows(dst), InArray(src, x, y), {nbytes, 1, 1}, kind, stream);
  });
}

cudaError_t cudaMemcpyToSymbol(const void* symbol, const void* src, size_t nbytes, size_t offset,
                               cudaMemcpyKind kind) {
  return Call([&](Runtime& r) {
    CopyRows(r, InVariable(r, symbol, offset, nbytes), Rows(src), {nbytes, 1, 1}, kind, {});
  });
}

cudaError_t cudaMemcpyToSymbolAsync(const void* symbol, const void* src, size_t nbytes,
                                    size_t offset, cudaMemcpyKind kind, cudaStream_t stream) {
  return Call([&](Runtime& r) {
    CopyRows(r, InVariable(r, symbol, offset, nbytes), Rows(src), {nbytes, 1, 1}, kind, stream);
  });
}

cudaError_t cudaMemcpyFromSymbol(void* dst, const void* symbol, size_t nbytes, size_t offset,
                                 cudaMemcpyKind kind) {
  return Call([&](Runtime& r) {
    CopyRows(r, Rows(dst), InVariable(r, symbol, offset, nbytes), {nbytes, 1, 1}, kind, {});
  });
}

cudaError_t cudaMemcpyFromSymbolAsync(void* dst, const void* symbol, size_t nbytes, size_t offset,
                                      cudaMemcpyKind kind, cudaStream_t stream) {
  return Call([&](Runtime& r) {
    CopyRows(r, Rows(dst), InVariable(r, symbol, offset, nbytes), {nbytes, 1, 1}, kind, stream);
  });
}

cudaError_t cudaGetSymbolAddress(void** first, const void* symbol) {
  return Call([&](Runtime& r) { Given(first) = const_cast<void*>(VariableOf(r, symbol).first); });
}

cudaError_t cudaGetSymbolSize(size_t* nbytes, const void* symbol) {
  return Call([&](Runtime& r) { Given(nbytes) = VariableOf(r, symbol).nbytes; });
}

cudaError_t cudaMemset(void* dst, int value, size_t nbytes) {
  return Call([&](Runtime& r) { FillRows(r, Rows(dst), value, {nbytes, 1, 1}, {}); });
}

cudaError_t cudaMemsetAsync(void* dst, int value, size_t nbytes, cudaStream_t stream) {
  return Call([&](Runtime& r) { FillRows(r, Rows(dst), value, {nbytes, 1, 1}, stream); });
}

cudaError_t cudaMemset2D(void* dst, size_t pitch, int value, size_t width, size_t height) {
  return Call([&](Runtime& r) { FillRows(r, Rows(dst, pitch), value, {width, height, 1}, {}); });
}

cudaError_t cudaMemset2DAsync(void* dst, size_t pitch, int value, size_t width, size_t height,
                              cudaStream_t stream) {
  return Call(
      [&](Runtime& r) { FillRows(r, Rows(dst, pitch), value, {width, height, 1}, stream); });
}

cudaError_t cudaMemset3D(cudaPitchedPtr dst, int value, cudaExtent extent) {
  return Call([&](Runtime& r) { FillRows(r, RowsOf(dst), value, extent, {}); });
}

cudaError_t cudaMemset3DAsync(cudaPitchedPtr dst, int value, cudaExtent extent,
                              cudaStream_t stream) {
  return Call([&](Runtime& r) { FillRows(r, RowsOf(dst), value, extent, stream); });
}
