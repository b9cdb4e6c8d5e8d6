#include "stridewise/core/safetensors/reader.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "stridewise/core/base/checked_int.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/internal/input_file.h"
#include "stridewise/core/internal/json.h"
#include "stridewise/core/memory/allocator.h"
#include "stridewise/core/memory/observer.h"
#include "stridewise/core/memory/storage.h"
#include "stridewise/core/ops/create.h"
#include "stridewise/core/safetensors/header.h"
#include "stridewise/core/safetensors/tensor_types.h"

namespace stridewise {
namespace {

using internal::InputFile;
using internal::MentionTensor;
using internal::SafetensorsHeader;
using internal::TensorType;

// Shares a large payload among the threads, in parts of one huge page.
absl::Status ReadPayload(const Context& context, const InputFile& file, internal::Extent extent,
                         const Tensor& tensor) {
  constexpr int64_t kPartBytes = int64_t{2} << 20;
  SW_ASSIGN_OR_RETURN(const WritePin pin, tensor.PinWrite());
  const auto length = [&](int64_t start) { return std::min(kPartBytes, extent.size() - start); };
  // A worker must not allocate, as an error would: its first exception may find no memory, and then
  // aborts. So this thread reads again whatever did not arrive whole.
  std::vector<uint8_t> whole(CeilDiv(extent.size(), kPartBytes));
  context.pool().ParallelFor(std::ssize(whole), [&](int64_t part) {
    const int64_t start = part * kPartBytes;
    const ssize_t got =
        pread(file.descriptor(), pin.data() + start, length(start), extent.begin + start);
    whole[part] = got == length(start) ? 1 : 0;
  });
  for (int64_t start = 0; start < extent.size(); start += kPartBytes) {
    if (whole[start / kPartBytes] != 0) continue;
    SW_RETURN_IF_ERROR(file.ReadAt(extent.begin + start, pin.data() + start, length(start)));
  }
  return absl::OkStatus();
}

// Makes a pin fail, where a read would raise SIGBUS, once a mapped file is cut short. It goes by
// the path, because a descriptor for each file could pass the limit on open files.
class SizeCheck final : public StorageObserver {
 public:
  SizeCheck(std::filesystem::path path, const struct stat& mapped)
      : path_(std::move(path)), mapped_(mapped) {}

  absl::Status CheckInPlace() const override {
    struct stat now = {};
    const bool same = stat(path_.c_str(), &now) == 0 && now.st_dev == mapped_.st_dev &&
                      now.st_ino == mapped_.st_ino;
    if (!same || now.st_size >= mapped_.st_size) return absl::OkStatus();
    return MakeError(absl::StatusCode::kDataLoss, path_.native(),
                     ": the file was cut short after it was mapped");
  }

  void NoteWrite(absl::Span<const std::byte> /*bytes*/) const override {}

 private:
  const std::filesystem::path path_;
  const struct stat mapped_;
};

}  // namespace

absl::StatusOr<std::vector<std::pair<std::string, Tensor>>> ReadSafetensors(
    const Context& context, const std::filesystem::path& path, std::vector<SafetensorsEntry>* odd) {
  if (context.stream() != nullptr) return InvalidArgument("read: the context must be on the host");
  SW_ASSIGN_OR_RETURN(const InputFile file, InputFile::Open(path), path.string());
  SW_ASSIGN_OR_RETURN(const auto header, SafetensorsHeader::Read(file), path.string());
  std::vector<std::pair<std::string, Tensor>> tensors;
  for (size_t i = 0; i < header.entries().size(); ++i) {
    const SafetensorsEntry& entry = header.entries()[i];
    std::optional<TensorType> type = internal::TensorTypeOf(entry, header.metadata());
    if (!type) {
      type = {DType::kUInt8, {header.extent(i).size()}};
      if (odd != nullptr) odd->push_back(entry);
    }
    SW_ASSIGN_OR_RETURN(Tensor tensor, Empty(context, type->sizes, type->dtype),
                        MentionTensor(entry.name));
    SW_RETURN_IF_ERROR(ReadPayload(context, file, header.extent(i), tensor), path.string());
    tensors.emplace_back(entry.name, std::move(tensor));
  }
  SW_RETURN_IF_ERROR(file.CheckUnchanged(), path.string());
  return tensors;
}

struct SafetensorsFile::Contents {
  Buffer bytes;
  // The rest is for a mapping of our own, and the path is empty for any other buffer.
  std::filesystem::path path = {};
  FileMapping mapping = {};
  struct stat info = {};
  std::shared_ptr<SizeCheck> size_check = nullptr;
};

struct SafetensorsFile::State {
  std::shared_ptr<const Contents> contents;
  SafetensorsHeader header;
};

absl::StatusOr<SafetensorsFile> SafetensorsFile::Open(const std::filesystem::path& path,
                                                      FileMapping mapping) {
  SW_ASSIGN_OR_RETURN(const InputFile file, InputFile::Open(path), path.string());
  SW_ASSIGN_OR_RETURN(auto header, SafetensorsHeader::Read(file), path.string());
  SW_ASSIGN_OR_RETURN(Buffer bytes, internal::MapFile(file, mapping), path.string());
  SW_RETURN_IF_ERROR(file.CheckUnchanged(), path.string());
  std::error_code no_working_folder;  // The path is then empty, and the check never fails.
  auto size_check =
      std::make_shared<SizeCheck>(std::filesystem::absolute(path, no_working_folder), file.info());
  auto contents = std::make_shared<Contents>(
      Contents{std::move(bytes), path, mapping, file.info(), std::move(size_check)});
  return SafetensorsFile(std::make_shared<State>(State{std::move(contents), std::move(header)}));
}

absl::StatusOr<SafetensorsFile> SafetensorsFile::FromBuffer(Buffer contents) {
  SW_ASSIGN_OR_RETURN(
      auto header, SafetensorsHeader::Parse(
                       {reinterpret_cast<const char*>(contents.data()), contents.bytes().size()}));
  return SafetensorsFile(std::make_shared<State>(
      State{std::make_shared<Contents>(Contents{std::move(contents)}), std::move(header)}));
}

SafetensorsFile SafetensorsFile::Without(absl::Span<const std::string> names) const {
  auto state = std::make_shared<State>(*state_);
  state->header.Erase(names);
  return SafetensorsFile(std::move(state));
}

const std::filesystem::path& SafetensorsFile::path() const { return state_->contents->path; }
int64_t SafetensorsFile::nbytes() const { return state_->header.file_size(); }
const SafetensorsMetadata& SafetensorsFile::metadata() const { return state_->header.metadata(); }

absl::Span<const SafetensorsEntry> SafetensorsFile::entries() const {
  return state_->header.entries();
}

const SafetensorsEntry* SafetensorsFile::Find(std::string_view name) const {
  const std::optional<size_t> index = state_->header.IndexOf(name);
  return index ? &entries()[*index] : nullptr;
}

absl::StatusOr<Tensor> SafetensorsFile::ReadBytes(std::string_view name) const {
  const std::optional<size_t> index = state_->header.IndexOf(name);
  if (!index) return MakeError(absl::StatusCode::kNotFound, "read: no ", MentionTensor(name));
  const internal::Extent extent = state_->header.extent(*index);
  SW_ASSIGN_OR_RETURN(const Layout layout, Layout::RowMajor({extent.size()}));
  if (layout.empty()) {
    // Borrowing nothing would still give it a neighbour's address.
    SW_ASSIGN_OR_RETURN(const Storage storage, Storage::Allocate(HostAllocator(), 0));
    return Tensor::Make(storage, layout, DType::kUInt8);
  }
  Buffer payload(state_->contents->bytes.bytes().subspan(extent.begin, extent.size()),
                 Access::kReadOnly, [keep_mapped = state_->contents] {});
  const Storage storage = Storage::Borrow(std::move(payload));
  storage.Observe(state_->contents->size_check);
  return Tensor::Make(storage, layout, DType::kUInt8);
}

absl::StatusOr<Tensor> SafetensorsFile::Read(std::string_view name) const {
  SW_ASSIGN_OR_RETURN(const Tensor bytes, ReadBytes(name));
  const SafetensorsEntry& entry = *Find(name);
  const std::optional<TensorType> type = internal::TensorTypeOf(entry, metadata());
  if (!type) {
    return MakeError(absl::StatusCode::kUnimplemented, "read: ", MentionTensor(name), " holds ",
                     internal::Mention(entry.type), " ", FormatInts(entry.sizes),
                     ", which is no Stridewise tensor; use ReadBytes");
  }
  SW_ASSIGN_OR_RETURN(const Layout layout, Layout::RowMajor(type->sizes));
  return Tensor::Make(bytes.storage(), layout, type->dtype);
}

void SafetensorsFile::Evict(const Tensor& view) const {
  if (path().empty() || view.empty()) return;
  const uintptr_t base = view.storage().address();
  const int64_t element_size = ElementSize(view.dtype());
  internal::EvictPages(state_->contents->bytes, state_->contents->mapping,
                       base + view.layout().span_begin() * element_size,
                       base + view.layout().span_end() * element_size);
}

absl::Status SafetensorsFile::CheckUnchanged() const {
  // By its path, because a descriptor for each shard could pass the limit on open files.
  struct stat now = {};
  if (stat(path().c_str(), &now) != 0) return absl::OkStatus();  // Removing it does no harm.
  SW_RETURN_IF_ERROR(internal::CheckNotWritten(state_->contents->info, now), path().string());
  return absl::OkStatus();
}

}  // namespace stridewise
