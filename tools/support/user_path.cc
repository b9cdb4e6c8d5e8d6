#include "stridewise/tools/support/user_path.h"

#include <cstdlib>
#include <filesystem>
#include <string>
#include <string_view>

namespace stridewise::support {

std::filesystem::path UserPath(std::string_view word) {
  const char* home = std::getenv("HOME");
  if (home != nullptr && word.starts_with("~/")) return std::string(home).append(word.substr(1));
  const char* typed_in = std::getenv("BUILD_WORKING_DIRECTORY");
  return typed_in == nullptr || word.empty() ? word : std::filesystem::path(typed_in) / word;
}

}  // namespace stridewise::support
