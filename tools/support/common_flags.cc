#include "stridewise/tools/support/common_flags.h"

#include <filesystem>
#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/numbers.h"
#include "stridewise/core/base/status.h"
#include "stridewise/tools/support/user_path.h"

namespace stridewise::support {

Flag OutputFlag(std::filesystem::path& output) {
  const auto read = [&output](const char* word) {
    const std::string_view name = word;
    if (name.empty()) return InvalidArgument("-o needs the name of a file or folder");
    if (name == "-" || name.starts_with("--")) {
      return InvalidArgument("-o takes a path, not '", word, "'; for a file of that name, write ./",
                             word);
    }
    output = UserPath(name);
    return absl::OkStatus();
  };
  return {"--output", "OUTPUT", read, "Where to write.", 'o'};
}

Flag ThreadsFlag(int& threads) {
  const auto read = [&threads](const char* word) {
    if (absl::SimpleAtoi(word, &threads) && threads > 0) return absl::OkStatus();
    return InvalidArgument("--threads must be a positive integer, not '", word, "'");
  };
  return {"--threads", "N", read, "The default is one for each processor."};
}

}  // namespace stridewise::support
