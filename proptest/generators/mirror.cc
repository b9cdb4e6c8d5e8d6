#include "stridewise/proptest/generators/mirror.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <utility>
#include <vector>

#include "stridewise/core/base/status.h"
#include "stridewise/core/cpu/cpu_backend.h"
#include "stridewise/core/kernel/backend.h"
#include "stridewise/core/kernel/operands.h"

namespace stridewise::proptest {
namespace {

// Host bytes that have been copied to the device.
struct Uploaded {
  std::byte* begin;
  size_t skew;  // The marker bytes before them, which give them the host's alignment.
  bool written;
  std::vector<std::byte> before;
  Buffer buffer;
};

// Points each operand at a copy on the device. Those that overlap share a buffer.
absl::StatusOr<std::vector<Uploaded>> Upload(const Context& device,
                                             std::vector<OperandList::Entry> spans) {
  std::vector<Uploaded> copies;
  std::ranges::sort(spans, {}, &OperandList::Entry::begin);
  for (size_t first = 0, last = 0; first < spans.size(); first = last) {
    OperandList::Entry all = spans[first];
    for (; last < spans.size() && spans[last].begin < all.end; ++last) {
      all.end = std::max(all.end, spans[last].end);
      all.written |= spans[last].written;
    }
    const size_t skew = reinterpret_cast<uintptr_t>(all.begin) % kBufferAlignment;
    std::vector<std::byte> bytes(skew, std::byte{0xA5});
    bytes.insert(bytes.end(), all.begin, all.end);
    SW_ASSIGN_OR_RETURN(Buffer buffer, device.allocator()->Allocate(std::ssize(bytes)));
    SW_RETURN_IF_ERROR(device.stream()->Upload(buffer.data(), bytes));
    for (size_t i = first; i < last; ++i) {
      const std::byte* moved = buffer.data() + skew + (spans[i].origin - all.begin);
      std::memcpy(spans[i].pointer, static_cast<const void*>(&moved), sizeof(moved));
    }
    copies.push_back({all.begin, skew, all.written, std::move(bytes), std::move(buffer)});
  }
  return copies;
}

// Copies the outputs back, and checks that nothing else changed.
absl::Status Download(const Context& device, const std::vector<Uploaded>& copies) {
  for (const Uploaded& copy : copies) {
    std::vector<std::byte> now(copy.before.size());
    SW_RETURN_IF_ERROR(device.stream()->Download(absl::MakeSpan(now), copy.buffer.data()));
    if (std::memcmp(now.data(), copy.before.data(), copy.written ? copy.skew : now.size()) != 0) {
      return absl::InternalError("a kernel wrote to an input, or before an operand");
    }
    if (copy.written) std::memcpy(copy.begin, now.data() + copy.skew, now.size() - copy.skew);
  }
  return absl::OkStatus();
}

class Mirror final : public Backend {
 public:
  explicit Mirror(Context device) : device_(std::move(device)) {}

  absl::Status Run(const KernelCall& call, ThreadPool& pool) const override {
    OperandList operands;
    const KernelCall moved = call.ListOperands(operands);
    SW_ASSIGN_OR_RETURN(const std::vector<Uploaded> copies, Upload(device_, operands.entries()));
    const absl::Status status = device_.backend().Run(moved, device_.pool());
    SW_RETURN_IF_ERROR(device_.Synchronize());
    if (absl::IsUnimplemented(status)) return call.RunVector(CpuTuning(), pool);
    SW_RETURN_IF_ERROR(status);
    return Download(device_, copies);
  }

 private:
  const Context device_;
};

}  // namespace

Context Mirrored(const Context& device) {
  return Context({.threads = 1, .backend = std::make_shared<Mirror>(device)});
}

bool IsMirrored(const Context& context) {
  return dynamic_cast<const Mirror*>(&context.backend()) != nullptr;
}

}  // namespace stridewise::proptest
