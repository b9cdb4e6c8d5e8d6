#include "stridewise/cuda/interpreter/device_call.h"

#include <bit>
#include <cstdint>
#include <cstring>
#include <map>
#include <new>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "stridewise/cuda/interpreter/checks/access.h"
#include "stridewise/cuda/interpreter/machine/block.h"
#include "stridewise/cuda/interpreter/machine/family.h"
#include "stridewise/cuda/ptx/error.h"

namespace stridewise::cuda::interpreter {
namespace {

using ptx::Text;

// The instruction's site and the next three read 1, 2, 4 and 8 bytes, and this one writes 4.
constexpr int kWritingSite = 4;

Addresses Everywhere(uint64_t address) {
  return {Broadcast(static_cast<uint32_t>(address)),
          Broadcast(static_cast<uint32_t>(address >> 32))};
}

}  // namespace

uint64_t DeviceCall::block() const { return warp_.block().index(); }
int DeviceCall::thread() const { return warp_.ThreadOf(lane_); }

// Each argument starts at an even input.
void DeviceCall::TakeArgument(void* to, size_t nbytes) {
  const auto words = static_cast<int>(nbytes / 4);
  if (next_input_ + words > instruction_.inputs)
    Report(Check::kUnsupported, "the function is declared with too few parameters");
  for (int i = 0; i < words; ++i) {
    const uint32_t word = warp_[instruction_.input(next_input_ + i)][lane_];
    std::memcpy(static_cast<std::byte*>(to) + sizeof(word) * i, &word, sizeof(word));
  }
  next_input_ += words + words % 2;
}

uint64_t DeviceCall::Read(uint64_t address, uint32_t nbytes) const {
  Payload payload;
  Load(warp_, warp_.program().sites[instruction_.mode + std::countr_zero(nbytes)],
       Everywhere(address), Only(lane_), payload);
  if (payload.undefined != 0) {
    ReportUndefined(warp_, instruction_, lane_, payload.origin(lane_),
                    "prints the value, or passes it to CUDA");
  }
  return Join(nbytes == 8 ? payload.words[1][lane_] : 0, payload.words[0][lane_]);
}

std::string DeviceCall::ReadString(uint64_t address, size_t most) const {
  std::string text;
  for (char c; text.size() < most && (c = static_cast<char>(Read(address++, 1))) != 0;) text += c;
  return text;
}

void DeviceCall::ReadWords(uint64_t address, void* to, size_t nbytes) const {
  for (size_t i = 0; i < nbytes; i += 4) {
    const uint64_t word = Read(address + i, 4);
    std::memcpy(static_cast<std::byte*>(to) + i, &word, 4);
  }
}

void DeviceCall::WriteWords(uint64_t address, const void* from, size_t nbytes) const {
  Payload payload = {};
  for (size_t i = 0; i < nbytes; i += 4) {
    std::memcpy(&payload.words[0][lane_], static_cast<const std::byte*>(from) + i, 4);
    Store(warp_, warp_.program().sites[instruction_.mode + kWritingSite], Everywhere(address + i),
          Only(lane_), payload);
  }
}

uint64_t DeviceCall::Allocate(uint64_t nbytes) const {
  const Launch& launch = warp_.block().grid().launch();
  Buffer* const buffer =
      nbytes > launch.heap_bytes ? nullptr : Heap::Get().Allocate(nbytes, launch.device);
  if (buffer == nullptr) return 0;
  buffer->from_kernel = true;
  return buffer->address();
}

void DeviceCall::Free(uint64_t address) const {
  if (address == 0) return;
  const Buffer* const buffer = Heap::Get().Find(address);
  const std::optional<Finding> finding =
      buffer != nullptr && !buffer->from_kernel
          ? Finding{Check::kInvalidFree, "a kernel frees memory that no kernel allocated"}
          : Heap::Get().Free(address);
  if (finding) warp_.Report(finding->check, finding->message, lane_, instruction_, "frees");
  warp_.block().grid().ForgetBuffers();
}

uint64_t DeviceCall::Intern(const std::string& text) {
  static auto* const addresses =
      new std::map<std::string, uint64_t>;  // The heap's mutex guards it.
  const auto entry = addresses->try_emplace(text).first;
  if (entry->second == 0) {
    auto* const bytes = reinterpret_cast<std::byte*>(const_cast<char*>(entry->first.c_str()));
    Buffer* const buffer = Heap::Get().Map(bytes, text.size() + 1);
    if (buffer == nullptr) throw std::bad_alloc();
    buffer->read_only = true;
    entry->second = buffer->address();
  }
  return entry->second;
}

bool DeviceCall::IsPrivate(uint64_t address) {
  return address >> 32 == kSharedWindow || address >> 32 == kLocalWindow;
}

const Kernel& DeviceCall::KernelAt(uint64_t address) const {
  const Kernel* kernel = nullptr;
  try {
    kernel = warp_.block().grid().kernel().module->KernelAt(address);
  } catch (const ptx::Error& error) {
    Report(Check::kUnsupported, error.what());
  }
  if (kernel == nullptr)
    Report(Check::kRuntimeMisuse,
           "the address is not that of a __global__ function of this module");
  return *kernel;
}

std::vector<std::byte> DeviceCall::TakeParameters(const Kernel& kernel, uint64_t buffer) const {
  std::vector<std::byte> bytes(kernel.parameter_bytes);
  if (!bytes.empty()) {
    const Buffer* const found = Heap::Get().Find(buffer);
    if (found == nullptr || !found->Holds(buffer, bytes.size())) {
      Report(Check::kOutOfBounds, Text("the buffer does not hold the ", bytes.size(),
                                       " bytes of the parameters of ", kernel.name));
    }
    // Unchecked, since the padding between them is unwritten.
    std::memcpy(bytes.data(), found->PageAt(buffer).bytes + buffer % kPageBytes, bytes.size());
  }
  for (int number = 1; const Kernel::Parameter& parameter : kernel.parameters) {
    uint64_t value = 0;
    if (parameter.may_point) std::memcpy(&value, &bytes[parameter.offset], sizeof(value));
    if (IsPrivate(value)) {
      Report(Check::kRuntimeMisuse,
             Text("argument ", number, " of ", kernel.name,
                  " points to shared or local memory, which another grid cannot use"));
    }
    ++number;
  }
  Free(buffer);
  return bytes;
}

size_t DeviceCall::Enqueue(DeviceTask task) const {
  Block& block = warp_.block();
  Event launch = task.kernel == nullptr ? Event() : warp_.EventOf(lane_, instruction_, "");
  return block.grid().family()->Enqueue(std::move(task), block.order().PastOf(thread()),
                                        std::move(launch));
}

void DeviceCall::Report(Check check, std::string message) const {
  warp_.Report(check, std::move(message), lane_, instruction_, "calls");
}

}  // namespace stridewise::cuda::interpreter
