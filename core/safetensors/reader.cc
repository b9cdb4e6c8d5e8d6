#include "stridewise/core/safetensors/reader.h"

#include <sys/stat.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "stridewise/core/base/checked_int.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/internal/input_file.h"
#include "stridewise/core/memory/allocator.h"
#include "stridewise/core/memory/storage.h"
#include "stridewise/core/ops/create.h"
#include "stridewise/core/safetensors/header.h"

namespace stridewise {
namespace {

using internal::InputFile;
using internal::MentionTensor;
using internal::SafetensorsHeader;

absl::StatusOr<DType> DTypeOf(const SafetensorsEntry& entry) {
  if (const std::optional<DType> dtype = entry.dtype()) return *dtype;
  return MakeError(absl::StatusCode::kUnimplemented, "read: ", MentionTensor(entry.name), " holds ",
                   entry.type, ", which is no Stridewise dtype; use ReadBytes");
}

// Shares a large payload among the threads, in parts of one huge page.
absl::Status ReadPayload(const Context& context, const InputFile& file, internal::Extent extent,
                         const Tensor& tensor) {
  constexpr int64_t kPartBytes = int64_t{2} << 20;
  SW_ASSIGN_OR_RETURN(const WritePin pin, tensor.PinWrite());
  std::vector<absl::Status> results(CeilDiv(extent.size(), kPartBytes));
  context.pool().ParallelFor(std::ssize(results), [&](int64_t part) {
    const int64_t start = part * kPartBytes;
    results[part] = file.ReadAt(extent.begin + start, pin.data() + start,
                                std::min(kPartBytes, extent.size() - start));
  });
  for (const absl::Status& result : results) SW_RETURN_IF_ERROR(result);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<std::pair<std::string, Tensor>>> ReadSafetensors(
    const Context& context, const std::filesystem::path& path) {
  if (context.stream() != nullptr) return InvalidArgument("read: the context must be on the host");
  SW_ASSIGN_OR_RETURN(const InputFile file, InputFile::Open(path), path.string());
  SW_ASSIGN_OR_RETURN(const auto header, SafetensorsHeader::Read(file), path.string());
  std::vector<std::pair<std::string, Tensor>> tensors;
  for (size_t i = 0; i < header.entries().size(); ++i) {
    const SafetensorsEntry& entry = header.entries()[i];
    SW_ASSIGN_OR_RETURN(const DType dtype, DTypeOf(entry));
    SW_ASSIGN_OR_RETURN(Tensor tensor, Empty(context, entry.sizes, dtype),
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
  auto contents =
      std::make_shared<Contents>(Contents{std::move(bytes), path, mapping, file.info()});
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
  return Tensor::Make(Storage::Borrow(std::move(payload)), layout, DType::kUInt8);
}

absl::StatusOr<Tensor> SafetensorsFile::Read(std::string_view name) const {
  SW_ASSIGN_OR_RETURN(const Tensor bytes, ReadBytes(name));
  const SafetensorsEntry& entry = *Find(name);
  SW_ASSIGN_OR_RETURN(const DType dtype, DTypeOf(entry));
  SW_ASSIGN_OR_RETURN(const Layout layout, Layout::RowMajor(entry.sizes));
  return Tensor::Make(bytes.storage(), layout, dtype);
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
