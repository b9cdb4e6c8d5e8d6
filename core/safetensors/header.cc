#include "stridewise/core/safetensors/header.h"

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "stridewise/core/base/checked_int.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/internal/json.h"
#include "stridewise/core/internal/json_writer.h"
#include "stridewise/core/internal/signature.h"
#include "stridewise/core/internal/text.h"
#include "stridewise/core/layout/layout.h"
#include "stridewise/core/numeric/bits.h"

namespace stridewise::internal {
namespace {

static_assert(std::endian::native == std::endian::little, "payloads are used in place");

constexpr int64_t kLengthBytes = sizeof(uint64_t);
constexpr int64_t kWidestElement = 8;
constexpr int64_t kStartBytes = 64;  // Enough to tell what else a file is.
constexpr size_t kShownBytes = 32;
constexpr char kMetadataKey[] = "__metadata__";

absl::Status CheckEntryCount(size_t count) {
  if (count <= kMaxSafetensorsEntries) return absl::OkStatus();
  return InvalidArgument("more tensors and metadata keys than the limit of ",
                         kMaxSafetensorsEntries);
}

absl::Status CheckHeaderLength(uint64_t length) {
  if (length <= kMaxSafetensorsHeaderBytes) return absl::OkStatus();
  return InvalidArgument("a header of ", length, " bytes exceeds the limit of ",
                         kMaxSafetensorsHeaderBytes);
}

// For a file that does not start with the length of a header.
absl::Status NotSafetensors(std::string_view file) {
  if (const char* description = RecognizeSignature(file)) {
    return InvalidArgument("not a safetensors file but ", description);
  }
  if (file.starts_with("\xEF\xBB\xBF")) file.remove_prefix(3);
  if (file.starts_with('{')) return InvalidArgument("not a safetensors file but JSON text");
  return InvalidArgument("not a safetensors file: it starts with '",
                         Printable(file.substr(0, kShownBytes)), "'");
}

// The bytes of JSON. `start` has the file's first kStartBytes, or all of it.
absl::StatusOr<int64_t> HeaderLength(std::string_view start, int64_t file_size) {
  if (file_size < kLengthBytes) {
    return InvalidArgument("truncated: ", file_size, " bytes cannot hold a safetensors header");
  }
  const auto length = LoadUnaligned<uint64_t>(start.data());
  if (absl::Status status = CheckHeaderLength(length); !status.ok()) {
    return start.substr(kLengthBytes).starts_with("{\"") ? status : NotSafetensors(start);
  }
  if (length == 0) return InvalidArgument("starts with zeros, as an unfinished download may");
  if (std::cmp_greater(length, file_size - kLengthBytes)) {
    return InvalidArgument("truncated: the header needs ", length, " bytes and the file has ",
                           file_size - kLengthBytes);
  }
  return length;
}

// A tensor as the JSON gives it. Offsets count from the end of the header.
struct Record {
  SafetensorsEntry entry;
  Extent offsets;
};

// Collects records from the values of a header, checking each record by itself.
class RecordParser {
 public:
  absl::Status Visit(JsonPath path, const JsonValue& value) {
    if (path.size() == 1) SW_RETURN_IF_ERROR(FinishRecord());
    SW_RETURN_IF_ERROR(
        path[0] == kMetadataKey ? VisitMetadata(path, value) : VisitTensor(path, value),
        path[0] == kMetadataKey ? kMetadataKey : MentionTensor(path[0]));
    return CheckEntryCount(records.size() + metadata.size());
  }

  // Also needed after the last value.
  absl::Status FinishRecord() {
    if (!open_) return absl::OkStatus();
    SW_RETURN_IF_ERROR(CheckFields(), MentionTensor(open_->name));
    Record record{{std::move(open_->name), *std::move(open_->type), *std::move(open_->shape)},
                  {open_->offsets->front(), open_->offsets->back()}};
    SW_RETURN_IF_ERROR(CheckLength(record), MentionTensor(record.entry.name));
    records.push_back(std::move(record));
    open_.reset();
    return absl::OkStatus();
  }

  std::vector<Record> records;
  SafetensorsMetadata metadata;

 private:
  struct Fields {
    std::string name;
    std::optional<std::string> type = std::nullopt;
    std::optional<std::vector<int64_t>> shape = std::nullopt;
    std::optional<std::vector<int64_t>> offsets = std::nullopt;
  };

  absl::Status VisitMetadata(JsonPath path, const JsonValue& value) {
    if (path.size() == 1) {
      if (std::exchange(has_metadata_, true)) return InvalidArgument("appears twice");
      if (value.kind == JsonValue::kObject || value.kind == JsonValue::kNull) {
        return absl::OkStatus();
      }
      return InvalidArgument("must be an object");
    }
    if (value.kind != JsonValue::kString) {
      return InvalidArgument("the value of ", Mention(path[1]), " must be a string");
    }
    if (metadata.emplace(path[1], value.string).second) return absl::OkStatus();
    return InvalidArgument("key ", Mention(path[1]), " appears twice");
  }

  absl::Status VisitTensor(JsonPath path, const JsonValue& value) {
    if (path.size() == 1) {
      if (value.kind != JsonValue::kObject) return InvalidArgument("must be an object");
      open_ = Fields{path[0]};
    } else if (path[1] == "dtype") {
      if (open_->type) return InvalidArgument("dtype appears twice");
      if (value.kind != JsonValue::kString) return InvalidArgument("dtype must be a string");
      open_->type = value.string;
    } else if (path[1] == "shape") {
      return VisitCounts(path, value, kMaxSafetensorsRank, open_->shape);
    } else if (path[1] == "data_offsets") {
      return VisitCounts(path, value, 2, open_->offsets);
    }
    return absl::OkStatus();  // Other fields are ignored, as the reference reader does.
  }

  static absl::Status VisitCounts(JsonPath path, const JsonValue& value, size_t limit,
                                  std::optional<std::vector<int64_t>>& counts) {
    const std::string& field = path[1];
    if (value.kind != (path.size() == 2 ? JsonValue::kArray : JsonValue::kCount)) {
      return InvalidArgument(field, " must be a list of integers from 0 to 2^63 - 1");
    }
    if (path.size() == 2) {
      if (counts) return InvalidArgument(field, " appears twice");
      counts.emplace();
    } else {
      if (counts->size() == limit) {
        return InvalidArgument(field, " is longer than the limit of ", limit);
      }
      counts->push_back(value.count);
    }
    return absl::OkStatus();
  }

  absl::Status CheckFields() const {
    const auto& [name, type, shape, offsets] = *open_;
    if (!type) return InvalidArgument("dtype is missing");
    if (!shape) return InvalidArgument("shape is missing");
    if (!offsets || offsets->size() != 2) return InvalidArgument("data_offsets must be a pair");
    return absl::OkStatus();
  }

  // Takes the file's word for a length that the type and the sizes do not give.
  static absl::Status CheckLength(Record& record) {
    auto& [entry, offsets] = record;
    absl::StatusOr<int64_t> nbytes = entry.nbytes();
    if (!nbytes.ok()) {
      entry.stated_bytes = offsets.size();
      SW_ASSIGN_OR_RETURN(nbytes, entry.nbytes());
    }
    if (offsets.size() == *nbytes) return absl::OkStatus();
    return InvalidArgument(entry.type, " ", FormatInts(entry.sizes), " needs ", *nbytes,
                           " bytes, but data_offsets are ",
                           FormatInts({offsets.begin, offsets.end}));
  }

  std::optional<Fields> open_;
  bool has_metadata_ = false;
};

// `records` are sorted by offset.
absl::Status CheckCoverage(const std::vector<Record>& records, int64_t data_bytes) {
  const Record* last = nullptr;
  int64_t covered = 0;
  for (const Record& record : records) {
    const auto [begin, end] = record.offsets;
    const auto refuse = [&](const auto&... cause) {
      return InvalidArgument(MentionTensor(record.entry.name), ": ", cause...);
    };
    if (end > data_bytes) {
      return refuse("the file is truncated: the tensor ends at byte ", end,
                    " of the data, which has only ", data_bytes);
    }
    if (begin == end) continue;
    if (begin < covered) {
      return refuse("overlaps ", MentionTensor(last->entry.name), " from byte ", begin);
    }
    if (begin > covered) return refuse("the ", begin - covered, " bytes before it are unused");
    covered = end;
    last = &record;
  }
  if (covered == data_bytes) return absl::OkStatus();
  return InvalidArgument("the file is oversized: ", data_bytes - covered, " unused bytes follow ",
                         last == nullptr ? "the header" : MentionTensor(last->entry.name));
}

absl::Status CheckUtf8(std::string_view text) {
  return IsUtf8(text) ? absl::OkStatus() : InvalidArgument(Mention(text), " is not UTF-8");
}

// The bytes of an element, or 0 if it has less than one. Where that is unknown, the most that keeps
// the payloads after it aligned.
int64_t Width(const SafetensorsEntry& entry) {
  if (entry.stated_bytes > 0) return std::gcd(*entry.stated_bytes, kWidestElement);
  return SafetensorsEntry{"", entry.type, {}}.nbytes().value_or(0);
}

}  // namespace

absl::StatusOr<SafetensorsHeader> SafetensorsHeader::Parse(std::string_view file) {
  SW_ASSIGN_OR_RETURN(const int64_t length, HeaderLength(file, std::ssize(file)));
  return FromText(file.substr(kLengthBytes, length), std::ssize(file));
}

absl::StatusOr<SafetensorsHeader> SafetensorsHeader::Read(const InputFile& file) {
  SW_ASSIGN_OR_RETURN(const std::string start, file.ReadStart(std::min(kStartBytes, file.size())));
  SW_ASSIGN_OR_RETURN(const int64_t length, HeaderLength(start, file.size()));
  SW_ASSIGN_OR_RETURN(const std::string bytes, file.ReadStart(kLengthBytes + length));
  return FromText(std::string_view(bytes).substr(kLengthBytes), file.size());
}

absl::StatusOr<SafetensorsHeader> SafetensorsHeader::FromText(std::string_view text,
                                                              int64_t file_size) {
  RecordParser parser;
  const auto visit = [&](JsonPath path, const JsonValue& value) {
    return parser.Visit(path, value);
  };
  SW_RETURN_IF_ERROR(WalkJsonObject(text, visit), "header");
  SW_RETURN_IF_ERROR(parser.FinishRecord(), "header");
  SW_RETURN_IF_ERROR(CheckEntryCount(parser.records.size() + parser.metadata.size()), "header");

  std::vector<Record>& records = parser.records;
  const auto by_offset = [](const Record& a, const Record& b) {
    return std::pair(a.offsets.begin, a.offsets.end) < std::pair(b.offsets.begin, b.offsets.end);
  };
  // Writers list the tensors in this order, and a stable sort would still move every record.
  if (!std::ranges::is_sorted(records, by_offset)) std::ranges::stable_sort(records, by_offset);
  SafetensorsHeader header;
  header.file_size_ = file_size;
  header.metadata_ = std::move(parser.metadata);
  const int64_t data_begin = kLengthBytes + std::ssize(text);
  SW_RETURN_IF_ERROR(CheckCoverage(records, header.file_size_ - data_begin));
  header.entries_.reserve(records.size());
  for (auto& [entry, offsets] : records) {
    header.entries_.push_back(std::move(entry));
    header.extents_.push_back({data_begin + offsets.begin, data_begin + offsets.end});
  }
  SW_RETURN_IF_ERROR(header.SortNames());
  return header;
}

absl::StatusOr<SafetensorsHeader> SafetensorsHeader::Arrange(std::vector<SafetensorsEntry> entries,
                                                             SafetensorsMetadata metadata,
                                                             std::string& bytes) {
  SW_RETURN_IF_ERROR(CheckEntryCount(entries.size() + metadata.size()));
  std::stable_sort(entries.begin(), entries.end(), [](const auto& a, const auto& b) {
    return (a.type != b.type || a.stated_bytes != b.stated_bytes) && Width(a) > Width(b);
  });

  JsonObjectWriter json(std::string(kLengthBytes, '\0'));
  if (!metadata.empty()) {
    for (const auto& [key, value] : metadata) {
      SW_RETURN_IF_ERROR(CheckUtf8(key), kMetadataKey);
      SW_RETURN_IF_ERROR(CheckUtf8(value), kMetadataKey);
    }
    json.Add(kMetadataKey, metadata);
  }

  SafetensorsHeader header;
  int64_t offset = 0;
  Json fields;  // Reused, which saves most allocations.
  for (const SafetensorsEntry& entry : entries) {
    SW_RETURN_IF_ERROR(CheckUtf8(entry.name));
    SW_RETURN_IF_ERROR(CheckUtf8(entry.type), MentionTensor(entry.name));
    if (entry.name == kMetadataKey) return InvalidArgument(kMetadataKey, " cannot name a tensor");
    SW_ASSIGN_OR_RETURN(const int64_t nbytes, entry.nbytes(), MentionTensor(entry.name));
    if (!(CheckedInt(offset) + nbytes + kLengthBytes + kMaxSafetensorsHeaderBytes).ok()) {
      return InvalidArgument(MentionTensor(entry.name), ": the file's size overflows int64");
    }
    fields["dtype"] = entry.type;
    fields["shape"] = entry.sizes;
    fields["data_offsets"] = {offset, offset + nbytes};
    json.Add(entry.name, fields);
    header.extents_.push_back({offset, offset + nbytes});
    offset += nbytes;
  }
  bytes = std::move(json).Finish();

  const int64_t data_begin = RoundUp(std::ssize(bytes), kWidestElement);
  bytes.resize(data_begin, ' ');
  SW_RETURN_IF_ERROR(CheckHeaderLength(data_begin - kLengthBytes));
  StoreUnaligned<uint64_t>(bytes.data(), data_begin - kLengthBytes);

  for (Extent& extent : header.extents_) {
    extent = {data_begin + extent.begin, data_begin + extent.end};
  }
  header.entries_ = std::move(entries);
  header.metadata_ = std::move(metadata);
  header.file_size_ = data_begin + offset;
  SW_RETURN_IF_ERROR(header.SortNames());
  return header;
}

absl::Status SafetensorsHeader::SortNames() {
  by_name_.resize(entries_.size());
  std::iota(by_name_.begin(), by_name_.end(), 0);
  std::sort(by_name_.begin(), by_name_.end(),
            [&](size_t a, size_t b) { return entries_[a].name < entries_[b].name; });
  const auto twice = std::adjacent_find(by_name_.begin(), by_name_.end(), [&](size_t a, size_t b) {
    return entries_[a].name == entries_[b].name;
  });
  if (twice == by_name_.end()) return absl::OkStatus();
  return InvalidArgument(MentionTensor(entries_[*twice].name), " appears twice");
}

std::optional<size_t> SafetensorsHeader::IndexOf(std::string_view name) const {
  const auto found = std::partition_point(
      by_name_.begin(), by_name_.end(), [&](size_t index) { return entries_[index].name < name; });
  if (found == by_name_.end() || entries_[*found].name != name) return std::nullopt;
  return *found;
}

void SafetensorsHeader::Erase(absl::Span<const std::string> names) {
  std::vector<bool> erased(entries_.size());
  for (const std::string& name : names) erased[*IndexOf(name)] = true;
  std::vector<SafetensorsEntry> entries = std::exchange(entries_, {});
  const std::vector<Extent> extents = std::exchange(extents_, {});
  for (size_t i = 0; i < entries.size(); ++i) {
    if (erased[i]) continue;
    entries_.push_back(std::move(entries[i]));
    extents_.push_back(extents[i]);
  }
  SortNames().IgnoreError();  // They were distinct already.
}

std::string MentionTensor(std::string_view name) { return "tensor " + Mention(name); }

}  // namespace stridewise::internal
