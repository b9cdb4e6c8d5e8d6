// Flags that several commands take. Each refers to its argument, which must outlive it.

#ifndef STRIDEWISE_TOOLS_SUPPORT_COMMON_FLAGS_H_
#define STRIDEWISE_TOOLS_SUPPORT_COMMON_FLAGS_H_

#include <filesystem>

#include "stridewise/tools/support/flags.h"

namespace stridewise::support {

// -o or --output. Refuses "-", and a long flag that follows a forgotten value.
Flag OutputFlag(std::filesystem::path& output);

// --threads, a positive integer.
Flag ThreadsFlag(int& threads);

}  // namespace stridewise::support

#endif  // STRIDEWISE_TOOLS_SUPPORT_COMMON_FLAGS_H_
