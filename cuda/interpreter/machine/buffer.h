// A range of addresses that kernels may use, and which of its bytes have been written.

#ifndef STRIDEWISE_CUDA_INTERPRETER_MACHINE_BUFFER_H_
#define STRIDEWISE_CUDA_INTERPRETER_MACHINE_BUFFER_H_

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "stridewise/cuda/interpreter/memory.h"

namespace stridewise::cuda::interpreter {

struct History;

inline constexpr int kPageShift = 12;
inline constexpr uint32_t kPageBytes = 1 << kPageShift;

// The state of a byte. Each that lacks a value has one bit set, so that they can be counted.
inline constexpr uint8_t kWritten = 0;
inline constexpr uint8_t kUnwritten = 1;
inline constexpr uint8_t kInFlight = 2;  // The target of an asynchronous copy.

// What is kept for each 4 KiB of addresses. All zeros is how it starts.
struct Page {
  enum class Contents : uint8_t { kUnwritten, kMixed, kWritten };

  std::atomic<bool> locked;
  Contents contents;
  uint32_t lacking;  // If mixed, how many bytes have no value.
  uint64_t run;      // `history` is that of this run of a grid or, in shared memory, of a block.
  History* history;
  // The last runs of a grid that wrote the page, and that read it and kept no history of that.
  uint64_t written_run;
  std::atomic<uint64_t> read_run;
};

// The part of a buffer that lies in one page. Offsets count from the start of the page.
struct PageView {
  bool all_written() const {
    return page->contents == Page::Contents::kWritten || states == nullptr;
  }

  // Whether each of these bytes has a value.
  bool Written(uint32_t offset, uint32_t nbytes) const;
  uint8_t StateAt(uint32_t offset) const;
  void SetStates(uint32_t offset, uint32_t nbytes, uint8_t state) const;

  Page* page;
  std::byte* bytes;
  uint8_t* states;  // Valid if the page is mixed. Null for the host's memory.
  uint32_t begin;
  uint32_t end;
};

class Buffer {
 public:
  // Unwritten bytes of its own, at a multiple of kPageBytes. Null if there is not enough memory.
  static std::unique_ptr<Buffer> Make(uint64_t address, size_t nbytes);
  // Bytes that the host may write at any time, at an address that is the same within a page.
  static std::unique_ptr<Buffer> Over(uint64_t address, size_t nbytes, std::byte* bytes);
  ~Buffer();

  uint64_t address() const { return address_; }
  size_t nbytes() const { return nbytes_; }
  bool Holds(uint64_t address, size_t nbytes) const {
    return address - address_ <= nbytes_ && nbytes <= nbytes_ - (address - address_);
  }

  // `address` is inside.
  PageView PageAt(uint64_t address) const {
    const uint64_t start = address & ~uint64_t{kPageBytes - 1};
    const auto offset = static_cast<ptrdiff_t>(start - address_);
    return {pages_ + ((address >> kPageShift) - (address_ >> kPageShift)), bytes_ + offset,
            states_ == nullptr ? nullptr : states_ + offset,
            static_cast<uint32_t>(std::max<ptrdiff_t>(-offset, 0)),
            static_cast<uint32_t>(std::min<uint64_t>(nbytes_ - offset, kPageBytes))};
  }

  bool TouchesGap(uint64_t address, size_t nbytes) const;

  void MarkUnwritten();

  // "offset 28 of a buffer of 28 bytes"
  std::string Describe(uint64_t address) const;

  std::string what = "a buffer";
  int device = -1;
  bool read_only = false;
  bool from_kernel = false;     // Only such a buffer may be freed by one.
  std::vector<ByteRange> gaps;  // See Annotate.

 private:
  Buffer(uint64_t address, size_t nbytes) : address_(address), nbytes_(nbytes) {}
  size_t PageCount() const;
  bool Reserve(size_t nbytes);

  const uint64_t address_;
  const size_t nbytes_;
  void* reserved_ = nullptr;
  size_t reserved_bytes_ = 0;
  Page* pages_ = nullptr;
  std::byte* bytes_ = nullptr;
  uint8_t* states_ = nullptr;
};

}  // namespace stridewise::cuda::interpreter

#endif  // STRIDEWISE_CUDA_INTERPRETER_MACHINE_BUFFER_H_
