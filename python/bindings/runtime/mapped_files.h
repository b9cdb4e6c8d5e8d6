// Making a call raise, instead of dying of SIGBUS, if a mapped file is cut short under it.
//
// A pin is refused once its file is too short, but the file can shrink after that. While a call
// reads the file, a handler of SIGBUS therefore puts zeros in place of the lost pages, so that the
// kernel runs to its end, and the call then fails. Any other SIGBUS goes to the earlier handler.

#ifndef STRIDEWISE_PYTHON_BINDINGS_RUNTIME_MAPPED_FILES_H_
#define STRIDEWISE_PYTHON_BINDINGS_RUNTIME_MAPPED_FILES_H_

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "stridewise/core/safetensors/reader.h"
#include "stridewise/core/tensor/tensor.h"

namespace stridewise::python {

// A view of every tensor of `file`, or of an odd one's bytes, under that protection. The first call
// installs the handler.
absl::StatusOr<std::vector<std::pair<std::string, Tensor>>> ReadProtected(
    const SafetensorsFile& file);

class MappedFile;

// The protected files that this thread pins during its life.
class MappedReads {
 public:
  MappedReads();
  MappedReads(const MappedReads&) = delete;
  MappedReads& operator=(const MappedReads&) = delete;
  ~MappedReads();

  bool empty() const { return files_.empty(); }

  // DataLoss if one of them has been cut short, so that what was read cannot be trusted.
  absl::Status Check() const;

 private:
  friend class MappedFile;

  std::vector<std::shared_ptr<const MappedFile>> files_;
  MappedReads* const outer_;
};

}  // namespace stridewise::python

#endif  // STRIDEWISE_PYTHON_BINDINGS_RUNTIME_MAPPED_FILES_H_
