#include "stridewise/core/safetensors/writer.h"

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <iterator>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/functional/function_ref.h"
#include "stridewise/core/base/checked_int.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/internal/files.h"
#include "stridewise/core/ops/copy.h"
#include "stridewise/core/safetensors/header.h"
#include "stridewise/core/safetensors/tensor_types.h"

namespace stridewise {
namespace {

using internal::AtomicFile;
using internal::Extent;
using internal::MentionTensor;

constexpr int64_t kScratchBytes = int64_t{8} << 20;

int64_t ByteCount(const Tensor& tensor) { return tensor.numel() * ElementSize(tensor.dtype()); }

using Sink = absl::FunctionRef<absl::Status(int64_t offset, std::string_view bytes)>;

// Halves `tensor` along its outermost dimension until a part is contiguous or small enough to copy.
absl::Status WriteRowMajor(const Context& context, Sink sink, int64_t offset,
                           const Tensor& tensor) {
  if (tensor.IsContiguous() || ByteCount(tensor) <= kScratchBytes) {
    SW_ASSIGN_OR_RETURN(const Tensor packed, Contiguous(context, tensor));
    SW_ASSIGN_OR_RETURN(const ReadPin pin, packed.PinRead());
    return sink(offset, {reinterpret_cast<const char*>(pin.data()),
                         static_cast<size_t>(ByteCount(packed))});
  }
  const Tensor squeezed = tensor.Squeeze();
  SW_ASSIGN_OR_RETURN(const std::vector<Tensor> halves,
                      squeezed.Split(CeilDiv(squeezed.sizes()[0], 2)));
  SW_RETURN_IF_ERROR(WriteRowMajor(context, sink, offset, halves[0]));
  return WriteRowMajor(context, sink, offset + ByteCount(halves[0]), halves[1]);
}

// The parts of the file that have been written or are being written. Thread-safe.
class Coverage {
 public:
  // False if `extent`, which is not empty, overlaps an earlier one.
  bool Claim(Extent extent) {
    const std::lock_guard lock(mutex_);
    const auto next = ends_.lower_bound(extent.end);
    if (next != ends_.begin() && std::prev(next)->second > extent.begin) return false;
    ends_.emplace_hint(next, extent.begin, extent.end);
    return true;
  }

  void Unclaim(Extent extent) {
    const std::lock_guard lock(mutex_);
    ends_.erase(extent.begin);
  }

  // No claim may straddle an end of `extent`.
  int64_t BytesWithin(Extent extent) {
    const std::lock_guard lock(mutex_);
    int64_t bytes = 0;
    for (auto it = ends_.lower_bound(extent.begin); it != ends_.end() && it->first < extent.end;
         ++it) {
      bytes += it->second - it->first;
    }
    return bytes;
  }

 private:
  std::mutex mutex_;
  std::map<int64_t, int64_t> ends_;  // By beginning.
};

}  // namespace

struct SafetensorsWriter::State {
  absl::Status Write(const Context& context, size_t index, const Tensor& piece, int64_t start) {
    const SafetensorsEntry& entry = header.entries()[index];
    const auto recorded = [&] {
      const auto type = internal::TensorTypeOf(entry, header.metadata());
      return type && type->dtype == piece.dtype();
    };
    if (piece.dtype() != entry.dtype() && piece.dtype() != DType::kUInt8 && !recorded()) {
      return InvalidArgument("holds ", entry.type, ", not ", piece.dtype());
    }
    const Extent whole = header.extent(index);
    const int64_t element_size = ElementSize(piece.dtype());
    const int64_t capacity = whole.size() / element_size;
    if (start < 0 || piece.numel() > capacity - start) {
      return OutOfRange(piece.numel(), " elements from ", start, " on do not fit its ", capacity);
    }
    if (piece.empty()) return absl::OkStatus();
    const int64_t begin = whole.begin + start * element_size;
    const Extent extent{begin, begin + ByteCount(piece)};
    if (!coverage.Claim(extent)) {
      return InvalidArgument("some of the ", piece.numel(), " elements from ", start,
                             " on are already written");
    }
    absl::Cleanup unclaim = [&] { coverage.Unclaim(extent); };
    const auto sink = [&](int64_t offset, std::string_view bytes) { return Put(offset, bytes); };
    SW_RETURN_IF_ERROR(WriteRowMajor(context, sink, begin, piece));
    std::move(unclaim).Cancel();
    return absl::OkStatus();
  }

  absl::Status Put(int64_t offset, std::string_view bytes) const {
    SW_RETURN_IF_ERROR(file->WriteAt(offset, bytes.data(), std::ssize(bytes)));
    if (observer) observer(offset, bytes);
    return absl::OkStatus();
  }

  absl::Status CheckOpen() const {
    return file != nullptr ? absl::OkStatus()
                           : FailedPrecondition(path, ": Commit has been called");
  }

  const std::string path;
  const internal::SafetensorsHeader header;
  std::unique_ptr<AtomicFile> file;  // Null after Commit.
  const Observer observer;
  Coverage coverage = {};
};

SafetensorsWriter::SafetensorsWriter(std::unique_ptr<State> state) : state_(std::move(state)) {}
SafetensorsWriter::SafetensorsWriter(SafetensorsWriter&&) noexcept = default;
SafetensorsWriter& SafetensorsWriter::operator=(SafetensorsWriter&&) noexcept = default;
SafetensorsWriter::~SafetensorsWriter() = default;

absl::StatusOr<SafetensorsWriter> SafetensorsWriter::Create(const std::filesystem::path& path,
                                                            std::vector<SafetensorsEntry> entries,
                                                            SafetensorsMetadata metadata,
                                                            Observer observer) {
  const std::string name = path.string();
  std::string bytes;
  SW_ASSIGN_OR_RETURN(
      auto header,
      internal::SafetensorsHeader::Arrange(std::move(entries), std::move(metadata), bytes), name);
  SW_ASSIGN_OR_RETURN(auto file, AtomicFile::Create(path, header.file_size()), name);
  std::unique_ptr<State> state(
      new State{name, std::move(header), std::move(file), std::move(observer)});
  SW_RETURN_IF_ERROR(state->Put(0, bytes), name);
  return SafetensorsWriter(std::move(state));
}

absl::Status SafetensorsWriter::Write(const Context& context, std::string_view name,
                                      const Tensor& piece, int64_t start) {
  SW_RETURN_IF_ERROR(state_->CheckOpen());
  const std::optional<size_t> index = state_->header.IndexOf(name);
  if (!index) {
    return MakeError(absl::StatusCode::kNotFound, state_->path, ": no ", MentionTensor(name));
  }
  SW_RETURN_IF_ERROR(state_->Write(context, *index, piece, start),
                     state_->path + ": " + MentionTensor(name));
  return absl::OkStatus();
}

absl::Status SafetensorsWriter::Commit() {
  SW_RETURN_IF_ERROR(state_->CheckOpen());
  const internal::SafetensorsHeader& header = state_->header;
  for (size_t i = 0; i < header.entries().size(); ++i) {
    const int64_t written = state_->coverage.BytesWithin(header.extent(i));
    if (written == header.extent(i).size()) continue;
    return FailedPrecondition(state_->path, ": ", MentionTensor(header.entries()[i].name),
                              " has only ", written, " of its ", header.extent(i).size(), " bytes");
  }
  const std::unique_ptr<AtomicFile> file = std::move(state_->file);
  return Annotate(file->Commit(), state_->path);
}

absl::Status WriteSafetensors(const Context& context, const std::filesystem::path& path,
                              absl::Span<const std::pair<std::string, Tensor>> tensors,
                              SafetensorsMetadata metadata) {
  std::vector<SafetensorsEntry> entries;
  for (const auto& [name, tensor] : tensors) {
    SW_ASSIGN_OR_RETURN(entries.emplace_back(),
                        internal::EntryFor(name, tensor.dtype(), tensor.sizes(), metadata),
                        path.string() + ": " + MentionTensor(name));
  }
  SW_ASSIGN_OR_RETURN(SafetensorsWriter writer,
                      SafetensorsWriter::Create(path, std::move(entries), std::move(metadata)));
  for (const auto& [name, tensor] : tensors)
    SW_RETURN_IF_ERROR(writer.Write(context, name, tensor));
  return writer.Commit();
}

}  // namespace stridewise
