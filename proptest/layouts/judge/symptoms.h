// What is wrong with one call, as far as that call alone can tell.

#ifndef STRIDEWISE_PROPTEST_LAYOUTS_JUDGE_SYMPTOMS_H_
#define STRIDEWISE_PROPTEST_LAYOUTS_JUDGE_SYMPTOMS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "stridewise/proptest/layouts/cases/problem.h"
#include "stridewise/proptest/layouts/judge/baseline.h"
#include "stridewise/proptest/layouts/report.h"
#include "stridewise/proptest/layouts/run/trial.h"

namespace stridewise::layouts {

// Where a tensor lies in its buffer, and which cells of that buffer went wrong.
struct Footprint {
  std::string name = {};
  int64_t element_size = 1;
  Ints sizes = {};
  Ints strides = {};
  int64_t offset = 0;
  Ints wrong = {};   // Row-major indices.
  Ints strays = {};  // Offsets in the buffer.
};

// The evidence of one fault.
struct Symptom {
  Fault fault = Fault::kWrongValues;
  std::string message = {};
  // The tensor in which it shows. Its name is empty if there is none.
  Footprint footprint = {};
  std::string got = {};
  std::string wanted = {};
};

// `tensor` is an index for Observation::array.
std::string TensorName(const Problem& problem, const Observation& seen, int64_t tensor);

// Stray writes, changed inputs, changed strides and broken promises: at most one of each.
std::vector<Symptom> MemorySymptoms(const Problem& problem, const Request& request,
                                    const Observation& seen);

// Describes a mismatch that was found in `seen`. `cause` is appended to the message.
Symptom ValueSymptom(Fault fault, const Problem& problem, const Request& request,
                     const Observation& seen, const Mismatch& mismatch, const std::string& cause);

}  // namespace stridewise::layouts

#endif  // STRIDEWISE_PROPTEST_LAYOUTS_JUDGE_SYMPTOMS_H_
