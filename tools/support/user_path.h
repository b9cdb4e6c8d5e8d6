// Paths as a user types them.

#ifndef STRIDEWISE_TOOLS_SUPPORT_USER_PATH_H_
#define STRIDEWISE_TOOLS_SUPPORT_USER_PATH_H_

#include <filesystem>
#include <string_view>

namespace stridewise::support {

// The path that a word of the command line means. Under `bazel run`, a relative path starts from
// the folder in which the user typed it. A leading "~/" is the home folder, because a shell leaves
// it alone in `--output=~/x`. An empty word stays empty.
std::filesystem::path UserPath(std::string_view word);

}  // namespace stridewise::support

#endif  // STRIDEWISE_TOOLS_SUPPORT_USER_PATH_H_
