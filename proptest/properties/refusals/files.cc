// A safetensors file takes exactly the entries and pieces that its headers allow.

#include <unistd.h>

#include <cstdint>
#include <filesystem>
#include <vector>

#include "absl/strings/str_cat.h"
#include "stridewise/core/safetensors/writer.h"
#include "stridewise/proptest/generators/contexts.h"
#include "stridewise/proptest/properties/refusals/arguments.h"
#include "stridewise/proptest/property.h"

namespace stridewise::proptest {
namespace {

using enum DType;

absl::Status EntriesKnowTheirLength(Source& source) {
  Arguments args(source);
  SafetensorsEntry entry{"x", "F32",
                         std::vector<int64_t>(args.Draw({3, 16, 17, 64}, {65}, "rank $"), 1)};
  entry.sizes[0] = 3;
  entry.sizes.back() = 5;
  SW_CLAIM(entry.dtype().has_value() == (entry.sizes.size() <= 16));
  const int64_t kind = source.Int(0, 2);
  int64_t wanted = 60;
  if (kind == 1) {
    entry.type = "F6_E2M3";
    entry.stated_bytes = wanted = args.Draw({12}, {11, 13}, "need 12 bytes");
  } else if (kind == 2) {
    entry.type = "Q3";
    entry.stated_bytes = wanted = args.Draw({0, 7}, {-1}, "no valid length");
  }
  SW_CLAIM(!args.valid() || entry.nbytes().value_or(-1) == wanted);
  return args.Check(entry.nbytes());
}

absl::Status PiecesMustFitTheirTensor(Source& source) {
  Arguments args(source);
  const auto path =
      std::filesystem::temp_directory_path() / absl::StrCat("stridewise_piece_", getpid());
  SW_ASSIGN_OR_RETURN(auto writer, SafetensorsWriter::Create(path, {{"x", "F32", {6}}}));
  const bool bytes = source.Bool();
  const int64_t room = bytes ? 24 : 6;
  const Tensor piece = ZerosOf({2}, args.Spoil("holds F32") ? kInt32 : bytes ? kUInt8 : kFloat32);
  const int64_t start =
      args.Draw({0, room - 2}, {-1, room - 1}, absl::StrCat("from $ on do not fit its ", room));
  return args.Check(writer.Write(ReferenceContext(), "x", piece, start));
}

absl::Status ReplacingKeepsTheMode(Source& source) {
  namespace fs = std::filesystem;
  Arguments args(source);
  const auto path = fs::temp_directory_path() / absl::StrCat("stridewise_mode_", getpid());
  const auto write = [&] {
    return WriteSafetensors(ReferenceContext(), path, {{"x", ZerosOf({1})}});
  };
  SW_RETURN_IF_ERROR(write());
  const auto mode =
      static_cast<fs::perms>(args.Draw({0600, 0644, 0751}, {0444, 0466}, "write-protected"));
  fs::permissions(path, mode);
  const absl::Status status = write();
  const fs::perms kept = fs::status(path).permissions();
  fs::remove(path);
  SW_CLAIM(kept == mode);
  return args.Check(status);
}

}  // namespace

SW_PROPERTY(EntriesKnowTheirLength, "accepted", "refused");
SW_PROPERTY(PiecesMustFitTheirTensor, "accepted", "refused");
SW_PROPERTY(ReplacingKeepsTheMode, "accepted", "refused");

}  // namespace stridewise::proptest
