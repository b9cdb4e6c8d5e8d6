// Names the files that people pass by mistake.

#ifndef STRIDEWISE_CORE_INTERNAL_SIGNATURE_H_
#define STRIDEWISE_CORE_INTERNAL_SIGNATURE_H_

#include <string_view>

namespace stridewise::internal {

// What `file` seems to be, as in "a GGUF file", or null. The length of a safetensors header may
// spell a signature, so this is only for a file that has already been refused.
const char* RecognizeSignature(std::string_view file);

}  // namespace stridewise::internal

#endif  // STRIDEWISE_CORE_INTERNAL_SIGNATURE_H_
