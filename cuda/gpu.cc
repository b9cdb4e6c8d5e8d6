#include "stridewise/cuda/gpu.h"

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "stridewise/core/base/status.h"
#include "stridewise/cuda/runtime/backend.h"
#include "stridewise/cuda/runtime/kernel_table.h"
#include "stridewise/cuda/runtime/runtime.h"

// The result of a CUDA call, as a status that names the call.
#define SW_CUDA(function, ...) StatusOf(function(__VA_ARGS__), #function)

namespace stridewise::cuda {
namespace {

absl::Status StatusOf(cudaError_t error, absl::string_view call) {
  if (error == cudaSuccess) return absl::OkStatus();
  // Or the caller's own next check would find it, though we have dealt with it.
  static_cast<void>(cudaGetLastError());
  const auto code = error == cudaErrorMemoryAllocation ? absl::StatusCode::kResourceExhausted
                                                       : absl::StatusCode::kInternal;
  return MakeError(code, call, ": ", cudaGetErrorString(error), " (", cudaGetErrorName(error), ")");
}

template <typename... Pieces>
absl::Status Unavailable(const Pieces&... pieces) {
  return MakeError(absl::StatusCode::kUnavailable, pieces...);
}

std::string VersionText(int version) {
  return absl::StrCat(version / 1000, ".", version % 1000 / 10);
}

struct Machine {
  int driver;  // The version of CUDA that it supports.
  int devices;
};

absl::StatusOr<Machine> CheckDevice(int device) {
  int driver = 0;
  SW_RETURN_IF_ERROR(SW_CUDA(cudaDriverGetVersion, &driver));
  if (driver == 0) return Unavailable("no NVIDIA driver is installed");
  int count = 0;
  if (const absl::Status status = SW_CUDA(cudaGetDeviceCount, &count); !status.ok()) {
    return Unavailable(status.message(), "; the driver is for CUDA ", VersionText(driver),
                       ", and this program for ", VersionText(CUDART_VERSION));
  }
  if (device < 0 || device >= count)
    return InvalidArgument("there is no device ", device, " among ", count);
  return Machine{driver, count};
}

// The runtime cannot go back to a device without making a context there, and the driver can. Its
// functions are looked up, so that a program starts without it.
struct Driver {
  decltype(&cuCtxGetCurrent) get_context = nullptr;
  decltype(&cuCtxSetCurrent) set_context = nullptr;
};

template <typename Function>
absl::Status FindInDriver(const char* name, Function& function) {
  constexpr unsigned kAsOfVersion = 12000;
  void* address = nullptr;
  SW_RETURN_IF_ERROR(SW_CUDA(cudaGetDriverEntryPointByVersion, name, &address, kAsOfVersion,
                             cudaEnableDefault, nullptr));
  if (address == nullptr) return Unavailable("the driver lacks ", name);
  function = reinterpret_cast<Function>(address);
  return absl::OkStatus();
}

// The driver and the runtime number their errors alike.
absl::Status StatusOf(CUresult result, absl::string_view call) {
  return StatusOf(static_cast<cudaError_t>(result), call);
}

dim3 ToDim3(Extent extent) {
  return {static_cast<unsigned>(extent.x), static_cast<unsigned>(extent.y),
          static_cast<unsigned>(extent.z)};
}

class Gpu final : public Runtime {
 public:
  Gpu(int device, Driver driver) : device_(device), driver_(driver) {}

  // CUDA defers each of these until its work has ended. Nobody is left to hear of a failure.
  ~Gpu() override {
    OnDevice([&] {
      absl::Status status;
      for (cudaEvent_t event : pending_) status.Update(SW_CUDA(cudaEventDestroy, event));
      for (cudaEvent_t event : idle_) status.Update(SW_CUDA(cudaEventDestroy, event));
      if (pool_ != nullptr) status.Update(SW_CUDA(cudaMemPoolDestroy, pool_));
      if (owns_stream_) status.Update(SW_CUDA(cudaStreamDestroy, stream_));
      return status;
    }).IgnoreError();
  }

  absl::Status Open(const GpuOptions& options, const void* any_kernel) {
    return BesideCapture([&]() -> absl::Status {
      cudaFuncAttributes attributes;
      if (const absl::Status status = SW_CUDA(cudaFuncGetAttributes, &attributes, any_kernel);
          !status.ok()) {
        return Unavailable("the kernels do not load on ", DescribeGpu(device_).value_or("it"),
                           "; is it among those of --@stridewise//cuda:archs? ", status.message());
      }
      if (options.stream) {
        stream_ = *options.stream;
      } else {
        SW_RETURN_IF_ERROR(SW_CUDA(cudaStreamCreateWithFlags, &stream_, cudaStreamNonBlocking));
        owns_stream_ = true;
      }
      // A pool of our own, because the default one's threshold belongs to the whole process.
      cudaMemPoolProps properties = {};
      properties.allocType = cudaMemAllocationTypePinned;
      properties.location.type = cudaMemLocationTypeDevice;
      properties.location.id = device_;
      cudaMemPool_t pool = nullptr;
      SW_RETURN_IF_ERROR(SW_CUDA(cudaMemPoolCreate, &pool, &properties));
      pool_ = pool;
      // Small enough that adding the live bytes cannot overflow.
      return AddToThreshold(
          static_cast<int64_t>(std::min(options.cached_bytes, uint64_t{1} << 62)));
    });
  }

  Device device() const override { return {Device::Kind::kCuda, device_}; }

  absl::StatusOr<std::byte*> Allocate(int64_t nbytes) override {
    void* memory = nullptr;
    SW_RETURN_IF_ERROR(OnDevice([&]() -> absl::Status {
      // What a graph allocates by itself could not outlive one launch.
      SW_RETURN_IF_ERROR(own_capture_
                             ? SW_CUDA(cudaMalloc, &memory, nbytes)
                             : SW_CUDA(cudaMallocFromPoolAsync, &memory, nbytes, pool_, stream_));
      Remember(AddToThreshold(nbytes));
      return absl::OkStatus();
    }));
    return static_cast<std::byte*>(memory);
  }
  void Free(std::byte* memory, int64_t nbytes) override {
    Remember(OnDevice([&] {
      absl::Status status = SW_CUDA(cudaFreeAsync, memory, stream_);
      status.Update(AddToThreshold(-nbytes));
      return status;
    }));
  }
  absl::Status Trim() override {
    return OnDevice([&]() -> absl::Status {
      uint64_t reserved = 0;
      SW_RETURN_IF_ERROR(
          SW_CUDA(cudaMemPoolGetAttribute, pool_, cudaMemPoolAttrReservedMemCurrent, &reserved));
      // CUDA releases only the memory whose freeing a synchronization has seen.
      return reserved > threshold_ ? SW_CUDA(cudaStreamSynchronize, stream_) : absl::OkStatus();
    });
  }

  absl::StatusOr<std::byte*> AllocateStaging(int64_t nbytes) override {
    void* memory = nullptr;
    SW_RETURN_IF_ERROR(
        OnDevice([&] { return SW_CUDA(cudaHostAlloc, &memory, nbytes, cudaHostAllocDefault); }));
    return static_cast<std::byte*>(memory);
  }
  void FreeStaging(std::byte* memory) override {
    Remember(OnDevice([&] { return SW_CUDA(cudaFreeHost, memory); }));
  }

  absl::StatusOr<std::byte*> AllocateMapped(int64_t nbytes) override {
    void* memory = nullptr;
    SW_RETURN_IF_ERROR(BesideCapture(
        [&] { return SW_CUDA(cudaHostAlloc, &memory, nbytes, cudaHostAllocMapped); }));
    return static_cast<std::byte*>(memory);
  }
  void FreeMapped(std::byte* memory) override { FreeStaging(memory); }

  absl::Status Copy(std::byte* dst, const std::byte* src, int64_t nbytes) override {
    return OnDevice(
        [&] { return SW_CUDA(cudaMemcpyAsync, dst, src, nbytes, cudaMemcpyDefault, stream_); });
  }
  absl::Status Zero(std::byte* dst, int64_t nbytes) override {
    return OnDevice([&] { return SW_CUDA(cudaMemsetAsync, dst, 0, nbytes, stream_); });
  }

  absl::Status Launch(const internal::LaunchCall& call) override {
    return OnDevice([&] {
      return SW_CUDA(cudaLaunchKernel, reinterpret_cast<const void*>(call.function),
                     ToDim3(call.shape.grid), ToDim3(call.shape.block), call.arguments,
                     call.shape.shared_bytes, stream_);
    });
  }

  absl::StatusOr<int64_t> Mark() override {
    const std::lock_guard lock(mutex_);
    SW_RETURN_IF_ERROR(OnDevice([&]() -> absl::Status {
      if (idle_.empty()) {
        cudaEvent_t event = nullptr;
        SW_RETURN_IF_ERROR(SW_CUDA(cudaEventCreateWithFlags, &event, cudaEventDisableTiming));
        idle_.push_back(event);
      }
      SW_RETURN_IF_ERROR(SW_CUDA(cudaEventRecord, idle_.back(), stream_));
      pending_.push_back(idle_.back());
      idle_.pop_back();
      return absl::OkStatus();
    }));
    return marks_passed_ + std::ssize(pending_);
  }

  absl::StatusOr<int64_t> MarksPassed() override {
    const std::lock_guard lock(mutex_);
    SW_RETURN_IF_ERROR(OnDevice([&]() -> absl::Status {
      for (; !pending_.empty(); pending_.pop_front(), ++marks_passed_) {
        const cudaError_t state = cudaEventQuery(pending_.front());
        if (state == cudaErrorNotReady) {
          if (cudaPeekAtLastError() == state) static_cast<void>(cudaGetLastError());
          break;
        }
        SW_RETURN_IF_ERROR(StatusOf(state, "cudaEventQuery"));
        idle_.push_back(pending_.front());
      }
      return absl::OkStatus();
    }));
    return marks_passed_;
  }

  absl::Status Synchronize() override {
    absl::Status status = OnDevice([&] { return SW_CUDA(cudaStreamSynchronize, stream_); });
    const std::lock_guard lock(mutex_);
    status.Update(std::exchange(late_error_, absl::OkStatus()));
    return status;
  }

  absl::Status BeginCapture() override {
    return OnDevice([&]() -> absl::Status {
      SW_RETURN_IF_ERROR(SW_CUDA(cudaStreamBeginCapture, stream_, cudaStreamCaptureModeRelaxed));
      own_capture_ = true;
      return absl::OkStatus();
    });
  }

  absl::StatusOr<std::unique_ptr<Recording>> EndCapture() override {
    own_capture_ = false;
    auto recording = std::make_unique<GraphExec>(*this);
    SW_RETURN_IF_ERROR(OnDevice([&]() -> absl::Status {
      cudaGraph_t graph = nullptr;
      SW_RETURN_IF_ERROR(SW_CUDA(cudaStreamEndCapture, stream_, &graph));
      absl::Status status = SW_CUDA(cudaGraphInstantiate, &recording->exec, graph, 0);
      status.Update(SW_CUDA(cudaGraphDestroy, graph));
      return status;
    }));
    return recording;
  }

  bool Capturing() override {
    // CUDA cannot capture the default stream.
    if (stream_ == nullptr || stream_ == cudaStreamLegacy) return false;
    cudaStreamCaptureStatus state = cudaStreamCaptureStatusNone;
    Remember(OnDevice([&] { return SW_CUDA(cudaStreamIsCapturing, stream_, &state); }));
    return state != cudaStreamCaptureStatusNone;
  }

  absl::Status MakeWait(cudaStream_t other) {
    if (other == stream_) return absl::OkStatus();
    return OnDevice([&]() -> absl::Status {
      cudaEvent_t event = nullptr;
      SW_RETURN_IF_ERROR(SW_CUDA(cudaEventCreateWithFlags, &event, cudaEventDisableTiming));
      absl::Status status = SW_CUDA(cudaEventRecord, event, stream_);
      if (status.ok()) status = SW_CUDA(cudaStreamWaitEvent, other, event, cudaEventWaitDefault);
      status.Update(SW_CUDA(cudaEventDestroy, event));
      return status;
    });
  }

 private:
  struct GraphExec final : Recording {
    explicit GraphExec(Gpu& its_gpu) : gpu(its_gpu) {}
    // CUDA defers this until a running launch has ended.
    ~GraphExec() override {
      if (exec == nullptr) return;
      gpu.Remember(gpu.OnDevice([&] { return SW_CUDA(cudaGraphExecDestroy, exec); }));
    }
    absl::Status Launch() override {
      return gpu.OnDevice([&] { return SW_CUDA(cudaGraphLaunch, exec, gpu.stream_); });
    }

    Gpu& gpu;
    cudaGraphExec_t exec = nullptr;
  };

  // For calls that are no work of a stream, which a capture by this thread would still forbid.
  absl::Status BesideCapture(absl::FunctionRef<absl::Status()> work) const {
    return OnDevice([&]() -> absl::Status {
      cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
      SW_RETURN_IF_ERROR(SW_CUDA(cudaThreadExchangeStreamCaptureMode, &mode));
      absl::Status status = work();
      status.Update(SW_CUDA(cudaThreadExchangeStreamCaptureMode, &mode));
      return status;
    });
  }

  absl::Status OnDevice(absl::FunctionRef<absl::Status()> work) const {
    int current = 0;
    SW_RETURN_IF_ERROR(SW_CUDA(cudaGetDevice, &current));
    if (current == device_) return work();
    CUcontext context = nullptr;  // Stays null on a thread that has not used CUDA.
    SW_RETURN_IF_ERROR(StatusOf(driver_.get_context(&context), "cuCtxGetCurrent"));
    SW_RETURN_IF_ERROR(SW_CUDA(cudaSetDevice, device_));
    absl::Status status = work();
    status.Update(StatusOf(driver_.set_context(context), "cuCtxSetCurrent"));
    return status;
  }

  // CUDA's release threshold counts live memory as well as freed, so it must follow the live bytes.
  // It is always current, since the stream's owner may synchronize without us.
  absl::Status AddToThreshold(int64_t nbytes) {
    const std::lock_guard lock(threshold_mutex_);
    uint64_t threshold = threshold_ += nbytes;
    return BesideCapture([&] {
      return SW_CUDA(cudaMemPoolSetAttribute, pool_, cudaMemPoolAttrReleaseThreshold, &threshold);
    });
  }

  void Remember(const absl::Status& status) {
    if (status.ok()) return;
    const std::lock_guard lock(mutex_);
    late_error_.Update(status);
  }

  const int device_;
  const Driver driver_;
  cudaStream_t stream_ = nullptr;
  bool owns_stream_ = false;
  cudaMemPool_t pool_ = nullptr;
  std::atomic<bool> own_capture_ = false;

  std::mutex threshold_mutex_;           // Keeps CUDA's copy in step with this one.
  std::atomic<uint64_t> threshold_ = 0;  // cached_bytes, and the live bytes.

  std::mutex mutex_;  // Guards all below.
  std::deque<cudaEvent_t> pending_;
  std::vector<cudaEvent_t> idle_;
  int64_t marks_passed_ = 0;
  absl::Status late_error_;
};

}  // namespace

absl::StatusOr<Context> GpuContext(const GpuOptions& options) {
  if (options.stream == cudaStreamPerThread) {
    return InvalidArgument(
        "gpu: cudaStreamPerThread is another stream on each thread, and a context needs one");
  }
  SW_ASSIGN_OR_RETURN(const Machine machine, CheckDevice(options.device), "gpu");
  Driver driver;
  if (machine.devices > 1) {
    SW_RETURN_IF_ERROR(FindInDriver("cuCtxGetCurrent", driver.get_context), "gpu");
    SW_RETURN_IF_ERROR(FindInDriver("cuCtxSetCurrent", driver.set_context), "gpu");
  }
  KernelTable kernels = GpuKernels();
  auto gpu = std::make_shared<Gpu>(options.device, driver);
  SW_RETURN_IF_ERROR(
      gpu->Open(options, reinterpret_cast<const void*>(kernels.functions()[0].address)), "gpu");
  return MakeContext(std::move(gpu), std::move(kernels), /*wide_indices=*/false,
                     options.keeps_operands);
}

absl::Status MakeStreamWait(const Context& gpu, CUstream_st* stream) {
  SW_ASSIGN_OR_RETURN(const auto queue, QueueOf(gpu));
  if (auto* runtime = dynamic_cast<Gpu*>(&queue->runtime())) return runtime->MakeWait(stream);
  return InvalidArgument("the context is for ", gpu.device(), " memory, and not a GPU's");
}

absl::Status TakeReport(const Context& gpu) {
  SW_ASSIGN_OR_RETURN(const auto queue, QueueOf(gpu));
  return queue->TakeReport();
}

absl::StatusOr<std::string> DescribeGpu(int device) {
  SW_ASSIGN_OR_RETURN(const Machine machine, CheckDevice(device), "gpu");
  cudaDeviceProp properties;
  SW_RETURN_IF_ERROR(SW_CUDA(cudaGetDeviceProperties, &properties, device), "gpu");
  return absl::StrCat(properties.name, ", sm_", properties.major, properties.minor,
                      ", CUDA driver ", VersionText(machine.driver));
}

}  // namespace stridewise::cuda
