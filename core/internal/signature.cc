#include "stridewise/core/internal/signature.h"

#include <string_view>
#include <utility>

namespace stridewise::internal {

const char* RecognizeSignature(std::string_view file) {
  constexpr const char* kPickle = "a pickle; convert it first";
  constexpr const char* kWebPage = "a web page, perhaps from a failed download";
  constexpr std::pair<std::string_view, const char*> kSignatures[] = {
      {"version https://git-lfs", "a Git LFS pointer; run `git lfs pull` to fetch the file"},
      {"PK\x03\x04", "a zip archive, such as torch.save makes of a pickle; convert it first"},
      {"\x1F\x8B", "a gzip archive; unpack it first"},
      {"\x80\x02", kPickle},
      {"\x80\x03", kPickle},
      {"\x80\x04", kPickle},
      {"\x80\x05", kPickle},
      {"GGUF", "a GGUF file"},
      {"\x89HDF", "an HDF5 file"},
      {"\x93NUMPY", "a NumPy array"},
      {"\xFF\xFE", "UTF-16 text"},
      {"\xFE\xFF", "UTF-16 text"},
      {"<!", kWebPage},
      {"<?xml", kWebPage},
      {"<html", kWebPage},
  };
  for (const auto& [signature, description] : kSignatures) {
    if (file.starts_with(signature)) return description;
  }
  return nullptr;
}

}  // namespace stridewise::internal
