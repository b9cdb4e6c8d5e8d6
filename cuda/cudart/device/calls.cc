#include "stridewise/cuda/cudart/device/calls.h"

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>

#include "stridewise/cuda/cudart/device/grid_streams.h"
#include "stridewise/cuda/cudart/device/transfers.h"
#include "stridewise/cuda/cudart/devices.h"
#include "stridewise/cuda/cudart/kernels.h"
#include "stridewise/cuda/cudart/properties.h"
#include "stridewise/cuda/cudart/runtime.h"

namespace stridewise::cuda::cudart {
namespace {

using interpreter::DeviceCall;
using interpreter::DeviceTask;
using interpreter::Kernel;

// A call's arguments, with the names of their usual types.
class Arguments {
 public:
  Arguments(DeviceCall& call, bool per_thread) : call_(call), per_thread_(per_thread) {}

  DeviceCall& call() const { return call_; }
  uint64_t Long() const { return call_.Next<uint64_t>(); }
  int Int() const { return call_.Next<int>(); }
  void* Pointer() const { return call_.Next<void*>(); }
  const Kernel& Function() const { return call_.KernelAt(Long()); }

  uint64_t Stream() const {
    const uint64_t stream = Long();
    return per_thread_ && stream == GridStreams::kOfBlock ? +GridStreams::kOfThread : stream;
  }

  Configuration Shape() const {
    return {call_.Next<dim3>(), call_.Next<dim3>(), call_.Next<unsigned>(), nullptr};
  }

  // Stores what `result` makes of the other arguments where the first one points.
  template <typename Result>
  void Give(Result result) const {
    const uint64_t address = Long();
    Require(address != 0);
    const auto value = result();
    call_.WriteWords(address, &value, sizeof(value));
  }

 private:
  DeviceCall& call_;
  const bool per_thread_;
};

DeviceTask Copy3D(const Arguments& a) {
  cudaMemcpy3DParms copy = {};
  a.call().ReadWords(a.Long(), &copy, offsetof(cudaMemcpy3DParms, kind) + sizeof(copy.kind));
  if (copy.srcArray != nullptr || copy.dstArray != nullptr)
    Fail(cudaErrorInvalidValue, Check::kRuntimeMisuse, "a kernel cannot copy an array");
  const auto moved = [](cudaPitchedPtr rows, cudaPos to) {
    rows.ptr = static_cast<std::byte*>(rows.ptr) + (to.z * rows.ysize + to.y) * rows.pitch + to.x;
    return rows;
  };
  return CopyTask(moved(copy.dstPtr, copy.dstPos), moved(copy.srcPtr, copy.srcPos), copy.extent,
                  copy.kind);
}

// It takes all arguments but the stream. Braces see to their order.
std::optional<DeviceTask> TransferOf(std::string_view name, const Arguments& a) {
  const bool flat = name == "MemcpyAsync" || name == "MemsetAsync";
  const auto rows = [&] { return cudaPitchedPtr{a.Pointer(), flat ? 0 : a.Long(), 0, 0}; };
  const auto extent = [&] { return cudaExtent{a.Long(), flat ? 1 : a.Long(), 1}; };
  if (name == "Memcpy3DAsync") return Copy3D(a);
  if (name == "MemcpyAsync" || name == "Memcpy2DAsync") {
    const cudaPitchedPtr to = rows(), from = rows();
    const cudaExtent size = extent();
    return CopyTask(to, from, size, static_cast<cudaMemcpyKind>(a.Int()));
  }
  const bool solid = name == "Memset3DAsync";
  if (!solid && name != "MemsetAsync" && name != "Memset2DAsync") return std::nullopt;
  const cudaPitchedPtr to = solid ? a.call().Next<cudaPitchedPtr>() : rows();
  const auto value = static_cast<uint8_t>(a.Int());
  return FillTask(to, value, solid ? a.call().Next<cudaExtent>() : extent());
}

// Those that change nothing, and false for any other.
bool AnswerQuestion(std::string_view name, const Arguments& a) {
  if (name == "GetDevice") {
    a.Give([] { return 0; });
  } else if (name == "GetDeviceCount") {
    a.Give([] { return 1; });
  } else if (name == "RuntimeGetVersion") {
    a.Give([] { return CUDART_VERSION; });
  } else if (name == "DeviceGetCacheConfig") {
    a.Give(PreferredCache);
  } else if (name == "DeviceGetSharedMemConfig") {
    a.Give([] { return cudaSharedMemBankSizeFourByte; });
  } else if (name == "DeviceGetLimit") {
    a.Give([&] { return LimitOf(static_cast<cudaLimit>(a.Int())); });
  } else if (name == "DeviceGetAttribute") {
    a.Give([&] {
      const int attribute = a.Int();
      RequireDevice(a.Int());
      Require(attribute > 0 && attribute < cudaDevAttrMax);
      return AttributeOf(Global<Runtime>().settings().architecture,
                         static_cast<cudaDeviceAttr>(attribute));
    });
  } else if (name == "FuncGetAttributes") {
    a.Give([&] { return AttributesOf(a.Function()); });
  } else if (name.starts_with("OccupancyMaxActiveBlocksPerMultiprocessor")) {
    a.Give([&] {
      const Kernel& kernel = a.Function();
      const int threads = a.Int();
      return ResidentBlocks(kernel, threads, a.Long());
    });
  } else {
    return false;
  }
  return true;
}

class GridRuntime : public interpreter::DeviceRuntime {
 public:
  uint64_t Answer(std::string_view symbol, DeviceCall& call) override {
    const bool per_thread = symbol.ends_with("_ptsz");
    std::string_view name = symbol.substr(0, symbol.size() - (per_thread ? 5 : 0));
    // The calls of the older interface differ only in this, but for cudaDeviceSynchronize.
    name.remove_prefix(name.starts_with("__cudaCDP2") ? 10 : name.find("cuda") + 4);
    const std::pair caller(call.block(), call.thread());
    try {
      if (name == "PeekAtLastError") return last_errors_[caller];
      if (name == "GetLastError") return std::exchange(last_errors_[caller], cudaSuccess);
      return Dispatch(name, Arguments(call, per_thread));
    } catch (const Failure& failure) {
      if (const std::optional<Finding>& finding = failure.finding) {
        // The user most likely wrote <<< >>>.
        call.Report(finding->check,
                    name.starts_with("LaunchDevice")
                        ? ptx::Text("in a launch", finding->kernel.empty() ? "" : " of ",
                                    finding->kernel, ", ", finding->message)
                        : ptx::Text("cuda", name, ": ", finding->message));
      }
      return last_errors_[caller] = failure.error;
    }
  }

 private:
  struct Prepared {
    const Kernel* kernel;
    Configuration configuration;
  };

  uint64_t Dispatch(std::string_view name, const Arguments& a) {
    if (name == "GetErrorName")
      return DeviceCall::Intern(cudaGetErrorName(static_cast<cudaError_t>(a.Int())));
    if (name == "GetErrorString")
      return DeviceCall::Intern(cudaGetErrorString(static_cast<cudaError_t>(a.Int())));
    if (name == "GetParameterBuffer") {
      a.Long();  // Any alignment is met.
      return a.call().Allocate(a.Long());
    }
    if (name == "GetParameterBufferV2") {
      const Prepared launch = {&a.Function(), a.Shape()};
      const uint64_t buffer = a.call().Allocate(launch.kernel->parameter_bytes);
      // A program takes null for a failure, and would skip the launch without a word.
      if (buffer == 0) Unsupported("a launch with more parameters than cudaLimitMallocHeapSize");
      return prepared_.emplace(buffer, launch).first->first;
    }
    if (std::optional<DeviceTask> task = TransferOf(name, a)) {
      streams_.Enqueue(a.call(), a.Stream(), *std::move(task));
    } else if (!Launch(name, a) && !Manage(name, a) && !AnswerQuestion(name, a)) {
      Unsupported("in device code, this call");
    }
    return cudaSuccess;
  }

  // These two are false for any other call.

  bool Launch(std::string_view name, const Arguments& a) {
    const auto enqueue = [&](const Kernel& kernel, uint64_t buffer, const Configuration& shape) {
      streams_.Enqueue(
          a.call(), a.Stream(),
          {&kernel, CheckedLaunch(kernel, shape, a.call().TakeParameters(kernel, buffer))});
    };
    if (name == "LaunchDevice") {
      const Kernel& kernel = a.Function();
      const uint64_t buffer = a.Long();
      enqueue(kernel, buffer, a.Shape());
    } else if (name == "LaunchDeviceV2") {
      const auto node = prepared_.extract(a.Long());
      if (node.empty()) {
        Fail(cudaErrorInvalidValue, Check::kRuntimeMisuse,
             "the buffer is not from cudaGetParameterBufferV2, or has been used");
      }
      enqueue(*node.mapped().kernel, node.key(), node.mapped().configuration);
    } else {
      return false;
    }
    return true;
  }

  bool Manage(std::string_view name, const Arguments& a) {
    const auto require_flag = [&](int flag, const char* flag_name) {
      if ((a.Int() & flag) == 0)
        Fail(cudaErrorInvalidValue, Check::kRuntimeMisuse, "device code must pass ", flag_name);
    };
    if (name == "Malloc") {
      a.Give([&] {
        const uint64_t first = a.call().Allocate(a.Long());
        Require(first != 0, cudaErrorMemoryAllocation);
        return first;
      });
    } else if (name == "Free") {
      a.call().Free(a.Long());
    } else if (name == "StreamCreateWithFlags") {
      a.Give([&] {
        return require_flag(cudaStreamNonBlocking, "cudaStreamNonBlocking"), streams_.NewStream();
      });
    } else if (name == "EventCreateWithFlags") {
      a.Give([&] {
        return require_flag(cudaEventDisableTiming, "cudaEventDisableTiming"), streams_.NewEvent();
      });
    } else if (name == "StreamDestroy") {
      streams_.DestroyStream(a.Long());
    } else if (name == "EventDestroy") {
      streams_.DestroyEvent(a.Long());
    } else if (name == "EventRecord" || name == "EventRecordWithFlags") {
      const uint64_t event = a.Long();
      streams_.Record(a.call(), event, a.Stream());
    } else if (name == "StreamWaitEvent") {
      const uint64_t stream = a.Stream();
      streams_.Wait(a.call(), stream, a.Long());
    } else {
      return false;
    }
    return true;
  }

  GridStreams streams_;
  std::map<uint64_t, Prepared> prepared_;  // By the buffer for the parameters.
  std::map<std::pair<uint64_t, int>, cudaError_t> last_errors_;  // By block and thread.
};

}  // namespace

std::unique_ptr<interpreter::DeviceRuntime> NewDeviceRuntime() {
  return std::make_unique<GridRuntime>();
}

}  // namespace stridewise::cuda::cudart
