// One thread's call of a function that no PTX defines, such as printf or a call of CUDA's device
// runtime. The interpreter knows what a launch from the device orders. Streams, events and error
// codes are left to whoever implements DeviceRuntime.

#ifndef STRIDEWISE_CUDA_INTERPRETER_DEVICE_CALL_H_
#define STRIDEWISE_CUDA_INTERPRETER_DEVICE_CALL_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "stridewise/cuda/interpreter/finding.h"
#include "stridewise/cuda/interpreter/launch.h"
#include "stridewise/cuda/interpreter/module.h"

namespace stridewise::cuda::interpreter {

class Warp;
struct Instruction;

// What a thread asks to have run. It follows all that the thread has done or knows of.
struct DeviceTask {
  const Kernel* kernel = nullptr;  // Null for one that only passes the order on, as an event does.
  Launch launch = {};              // Within a GPU's limits.
  // It also follows these earlier tasks of the same grid, and all that they launch.
  std::vector<size_t> after = {};
  bool is_tail = false;  // It follows the grid, its other tasks, and its earlier tails.
};

// Whatever is wrong throws a Finding. While it lasts, the calls of memory.h must not be made.
class DeviceCall {
 public:
  DeviceCall(Warp& warp, const Instruction& instruction, int lane)
      : warp_(warp), instruction_(instruction), lane_(lane) {}

  uint64_t block() const;
  int thread() const;

  // Takes the arguments in order. Each has a multiple of four bytes.
  template <typename T>
  T Next() {
    T value;
    TakeArgument(&value, sizeof(T));
    return value;
  }

  // Checked accesses by the thread. `nbytes` is 1, 2, 4 or 8.
  uint64_t Read(uint64_t address, uint32_t nbytes) const;
  std::string ReadString(uint64_t address, size_t most = std::string::npos) const;
  // These two move whole words of four bytes.
  void ReadWords(uint64_t address, void* to, size_t nbytes) const;
  void WriteWords(uint64_t address, const void* from, size_t nbytes) const;

  // As malloc and free.
  uint64_t Allocate(uint64_t nbytes) const;
  void Free(uint64_t address) const;

  // The address of a constant string, which lasts as long as the process.
  static uint64_t Intern(const std::string& text);

  // Shared or local memory, which no other grid may use.
  static bool IsPrivate(uint64_t address);

  // By its address in the caller's module.
  const Kernel& KernelAt(uint64_t address) const;
  // The kernel's parameters, from a buffer that Allocate gave. It frees that.
  std::vector<std::byte> TakeParameters(const Kernel& kernel, uint64_t buffer) const;

  // Returns the index by which later tasks name it, unless it is a tail.
  size_t Enqueue(DeviceTask task) const;

  [[noreturn]] void Report(Check check, std::string message) const;

 private:
  void TakeArgument(void* to, size_t nbytes);

  Warp& warp_;
  const Instruction& instruction_;
  const int lane_;
  int next_input_ = 0;
};

// A grid has one of its own, which is called by one thread at a time.
class DeviceRuntime {
 public:
  virtual ~DeviceRuntime() = default;

  // `name` is as in the PTX. Returns the function's result.
  virtual uint64_t Answer(std::string_view name, DeviceCall& call) = 0;
};

}  // namespace stridewise::cuda::interpreter

#endif  // STRIDEWISE_CUDA_INTERPRETER_DEVICE_CALL_H_
