// Whatever the bytes, the reader refuses them or gives tensors that tile the file's data exactly.
// It accepts every sound file, and refuses every file with a known flaw.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "stridewise/core/safetensors/reader.h"
#include "stridewise/proptest/property.h"

namespace stridewise::proptest {
namespace {

struct Type {
  const char* name;
  int64_t bytes;
};

constexpr auto kTypes = std::to_array<Type>(
    {{"U8", 1}, {"F8_E4M3", 1}, {"BF16", 2}, {"U16", 2}, {"F32", 4}, {"I64", 8}, {"C64", 8}});

struct Record {
  std::string name;
  std::string type;
  std::vector<int64_t> shape;
  int64_t begin;
  int64_t end;
};

// The description of a file, before it is serialised.
struct Sketch {
  std::vector<Record> records;
  int64_t data_bytes = 0;
};

Sketch DrawSoundSketch(Source& source) {
  Sketch sketch;
  for (int64_t i = 0, count = source.Int(0, 4); i < count; ++i) {
    auto [type, bytes] = source.PickFrom(kTypes);
    std::vector<int64_t> shape(source.Int(0, 3));
    for (int64_t& size : shape) {
      size = source.Pick({1, 2, 3, 0});
      bytes *= size;
    }
    // The header's order need not be that of the payloads.
    sketch.records.insert(
        sketch.records.begin() + source.Int(0, i),
        {absl::StrCat("t", i), type, shape, sketch.data_bytes, sketch.data_bytes + bytes});
    sketch.data_bytes += bytes;
  }
  return sketch;
}

// Damages the sketch, and returns whether it is now certain to be invalid.
bool Corrupt(Source& source, Sketch& sketch) {
  if (sketch.records.empty()) return false;
  Record& record = sketch.records[source.Int(0, std::ssize(sketch.records) - 1)];
  const bool empty = record.begin == record.end;
  const int64_t nudge = source.Pick({1, -1, 8, -8});
  switch (source.Int(0, 6)) {
    case 0: {
      const int64_t end = source.HostileInt();
      return std::exchange(record.end, end) != end;
    }
    case 1: {
      // If all that follows moves too, the one gap or overlap is the file's only flaw.
      const int64_t from = record.begin;
      const bool rest_follows = source.Bool() && from + nudge >= 0;
      for (Record& other : sketch.records) {
        if (&other != &record && !(rest_follows && other.begin >= from)) continue;
        other.begin += nudge;
        other.end += nudge;
      }
      if (rest_follows) sketch.data_bytes += nudge;
      return !empty;
    }
    case 2:
      record.shape.push_back(source.HostileInt());
      return !empty && record.shape.back() != 1;
    case 3:
      for (int64_t& size : record.shape) size = source.HostileInt();
      return false;
    case 4:
      // A type that is unknown may have any length, and a few narrow elements round up to this one.
      record.type = source.Pick({"F4", "F6_E2M3", "f32", ""});
      return record.type.starts_with('F') && record.end - record.begin > 3;
    case 5:
      sketch.records.push_back({record.name, "U8", {0}, 0, 0});
      return true;
    default:
      if (sketch.data_bytes + nudge < 0) return false;
      sketch.data_bytes += nudge;
      return true;
  }
}

std::string DrawHeader(Source& source, const Sketch& sketch) {
  std::vector<std::string> members;
  for (const Record& record : sketch.records) {
    members.push_back(absl::StrCat("\"", record.name, R"(":{"dtype":")", record.type,
                                   R"(","shape":[)", absl::StrJoin(record.shape, ","),
                                   R"(],"data_offsets":[)", record.begin, ",", record.end, "]}"));
  }
  if (source.Bool()) members.emplace_back(R"("__metadata__":{"a":"\u00e9","b":""})");
  return absl::StrCat("{", absl::StrJoin(members, ","), "}", std::string(source.Int(0, 7), ' '));
}

std::string Text(Tape tape) { return {tape.begin(), tape.end()}; }

void Scribble(Source& source, std::string& header) {
  do {
    const int64_t at = source.Int(0, std::ssize(header));
    const int64_t erased = source.Int(0, 4);
    header.replace(at, erased,
                   source.Bool()
                       ? Text(source.Bytes(source.Int(0, 4)))
                       : source.Pick({"", "[", "{", "}", ",", "null", "-", "1e9",
                                      "\"\":", R"("shape":[],)", R"("__metadata__":{},)"}));
  } while (source.OneIn(2));
}

std::string FileOf(const std::string& header, int64_t data_bytes) {
  std::string file;
  for (int shift = 0; shift < 64; shift += 8) file += static_cast<char>(header.size() >> shift);
  return file + header + std::string(data_bytes, 'x');
}

absl::Status CheckTiling(const SafetensorsFile& file, const std::vector<std::byte>& memory) {
  uint64_t header_bytes = 0;
  for (int i = 0; i < 8; ++i) header_bytes |= std::to_integer<uint64_t>(memory[i]) << (8 * i);
  const auto base = reinterpret_cast<uintptr_t>(memory.data());
  uintptr_t next = base + 8 + header_bytes;
  for (const SafetensorsEntry& entry : file.entries()) {
    SW_CLAIM(file.Find(entry.name) == &entry);
    SW_ASSIGN_OR_RETURN(const Tensor bytes, file.ReadBytes(entry.name));
    SW_CLAIM(bytes.storage().address() == (bytes.empty() ? 0 : next));
    next += bytes.numel();
    if (!entry.dtype()) continue;
    SW_ASSIGN_OR_RETURN(const Tensor tensor, file.Read(entry.name));
    std::vector<int64_t> sizes = entry.sizes;
    if (entry.type == "F4") sizes.back() /= 2;
    // Metadata may say that the last dimension holds the parts of complex numbers.
    if (entry.type != "C64" && IsComplex(tensor.dtype())) sizes.pop_back();
    SW_CLAIM(tensor.sizes() == sizes && tensor.address() == bytes.address());
    SW_CLAIM(tensor.numel() * ElementSize(tensor.dtype()) == bytes.numel());
  }
  SW_CLAIM(next == base + memory.size());
  return absl::OkStatus();
}

absl::Status SafetensorsReaderIsSafe(Source& source) {
  enum Kind : uint8_t { kSound, kCorrupted, kScribbled, kCut, kAnyHeader, kAnyBytes };
  const auto kind =
      source.Pick({kSound, kCorrupted, kCorrupted, kScribbled, kCut, kAnyHeader, kAnyBytes});
  Sketch sketch = kind == kAnyBytes ? Sketch() : DrawSoundSketch(source);
  const bool flawed = kind == kCut || (kind == kCorrupted && Corrupt(source, sketch));
  std::string header = kind == kAnyHeader ? Text(source.Bytes(4096)) : DrawHeader(source, sketch);
  if (kind == kScribbled) Scribble(source, header);
  std::string text =
      kind == kAnyBytes ? Text(source.Bytes(4096)) : FileOf(header, sketch.data_bytes);
  if (kind == kCut) text.resize(source.Int(0, std::ssize(text) - 1));
  SW_LOG(source, "open(b\"", absl::CHexEscape(text), "\")");

  // A heap block of the exact size, so that ASan sees a read past the end.
  std::vector<std::byte> memory(text.size());
  std::ranges::transform(text, memory.begin(), [](char c) { return static_cast<std::byte>(c); });
  const auto file = SafetensorsFile::FromBuffer(Buffer(absl::MakeSpan(memory), Access::kReadOnly));
  if (!file.ok()) {
    source.Reached("flaw refused", flawed);
    SW_CLAIM(kind != kSound, file.status().ToString());
    SW_CLAIM(absl::IsInvalidArgument(file.status()), file.status().ToString());
    return absl::OkStatus();
  }
  source.Reached("accepted", !file->entries().empty());
  source.Reached("accepted after a change", kind != kSound);
  SW_CLAIM(!flawed);
  if (kind == kSound) {
    SW_CLAIM(file->entries().size() == sketch.records.size());
    for (const Record& record : sketch.records) {
      const SafetensorsEntry* entry = file->Find(record.name);
      SW_CLAIM(entry != nullptr && entry->type == record.type && entry->sizes == record.shape);
    }
  }
  return CheckTiling(*file, memory);
}

}  // namespace

SW_PROPERTY(SafetensorsReaderIsSafe, "accepted", "accepted after a change", "flaw refused");

}  // namespace stridewise::proptest
