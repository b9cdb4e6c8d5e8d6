#include "stridewise/proptest/layouts/judge/symptoms.h"

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "stridewise/proptest/layouts/run/arena.h"

namespace stridewise::layouts {
namespace {

Footprint OperandFootprint(const Problem& problem, const Request& request, int64_t operand) {
  const Array& array = request.arrays[operand];
  const Placement& placement = request.placements[operand];
  return {problem.operands[operand].name, array.type.size(), array.sizes, placement.strides,
          placement.offset};
}

// Where a result's buffer starts is not known, so its lowest element stands for that.
Footprint ResultFootprint(const Result& result) {
  const Array& array = result.array;
  return {result.name, array.type.size(), array.sizes, result.strides,
          -ExtentOf(array.sizes, {.strides = result.strides}).low};
}

bool IsHost(const Request& request, int64_t operand) {
  return std::any_of(request.placements.begin(), request.placements.end(),
                     [&](const Placement& guest) { return guest.host == operand; });
}

Symptom StrayWrite(const Problem& problem, const Request& request, const Observation& seen,
                   int64_t operand) {
  const Observation::OperandState& after = seen.operands[operand];
  const ElementType type = request.arrays[operand].type;
  Footprint footprint = OperandFootprint(problem, request, operand);
  footprint.strays = after.strays;
  const Extent extent = ExtentOf(footprint.sizes, request.placements[operand]);
  const int64_t first = after.strays[0];
  const char* where = Count(footprint.sizes) == 0 ? "to the empty "
                      : first < extent.low        ? "before the start of "
                      : first > extent.high       ? "past the end of "
                                                  : "to a gap of ";
  std::string message = absl::StrCat("it wrote ", where, footprint.name, ", first at byte ",
                                     first * type.size(), " of its buffer");
  return {Fault::kStrayWrite, std::move(message), std::move(footprint),
          type.Format(after.first_stray.data()),
          type.Format(Marker(type, operand, request.gaps).data()) + " left in place"};
}

Symptom ChangedInput(const Problem& problem, const Request& request, const Observation& seen,
                     int64_t operand) {
  const Array& before = request.arrays[operand];
  const Array& after = seen.operands[operand].array;
  Footprint footprint = OperandFootprint(problem, request, operand);
  for (int64_t i = 0; i < before.count(); ++i) {
    if (std::memcmp(before.at(i), after.at(i), before.type.size()) != 0)
      footprint.wrong.push_back(i);
  }
  const int64_t first = footprint.wrong[0];
  std::string message = absl::StrCat("it changed ", footprint.wrong.size(), " of ", before.count(),
                                     " elements of the input ", footprint.name);
  return {Fault::kChangedInput, std::move(message), std::move(footprint),
          before.type.Format(after.at(first)), before.type.Format(before.at(first))};
}

Symptom ChangedStrides(const Problem& problem, const Request& request, const Observation& seen,
                       int64_t operand) {
  const Observation::OperandState& after = seen.operands[operand];
  Footprint footprint = OperandFootprint(problem, request, operand);
  const std::string got = Signature(after.array) + " with strides " + FormatInts(after.strides);
  const std::string wanted =
      Signature(request.arrays[operand]) + " with strides " + FormatInts(footprint.strides);
  std::string message =
      (got == wanted ? "it changed the address of " : "it changed the layout of ") + footprint.name;
  return {Fault::kChangedStrides, std::move(message), std::move(footprint),
          got == wanted ? "" : got, got == wanted ? "" : wanted};
}

// Whether the dimensions of `result` lie in the order that `strides` gives them.
bool KeepsOrder(const Result& result, const Ints& sizes, const Ints& strides) {
  const Ints& own = result.array.sizes;
  if (own.size() != sizes.size()) return false;
  for (size_t a = 0; a < sizes.size(); ++a) {
    for (size_t b = 0; b < sizes.size(); ++b) {
      if (std::min({sizes[a], sizes[b], own[a], own[b]}) > 1 &&
          std::abs(strides[a]) > std::abs(strides[b]) &&
          std::abs(result.strides[a]) <= std::abs(result.strides[b])) {
        return false;
      }
    }
  }
  return true;
}

std::optional<Symptom> BrokenPromise(const Problem& problem, const Request& request,
                                     const Result& result, const Promise& promise) {
  const Ints& sizes = result.array.sizes;
  if (result.array.count() == 0) return std::nullopt;
  if (const int64_t viewed = FindOperand(problem, promise.view_of); viewed >= 0) {
    const int64_t host = request.placements[viewed].host;
    if (result.holder != (host < 0 ? viewed : host)) {
      return Symptom{Fault::kCopiedView,
                     result.name + " does not lie in the memory of " + promise.view_of,
                     ResultFootprint(result), "a copy", "a view"};
    }
  }
  std::string wanted;
  if (promise.contiguous && !SameAddressing(sizes, result.strides, RowMajorStrides(sizes))) {
    wanted = FormatInts(RowMajorStrides(sizes));
  }
  if (const int64_t like = FindOperand(problem, promise.strides_like); like >= 0) {
    const Placement& model = request.placements[like];
    if (!model.repeats && !KeepsOrder(result, request.arrays[like].sizes, model.strides)) {
      wanted = "the order of " + FormatInts(model.strides);
    }
  }
  if (wanted.empty()) return std::nullopt;
  return Symptom{Fault::kWrongStrides, "the strides of " + result.name + " are not as promised",
                 ResultFootprint(result), "strides " + FormatInts(result.strides), wanted};
}

}  // namespace

std::string TensorName(const Problem& problem, const Observation& seen, int64_t tensor) {
  if (tensor < 0) return "what it returns";
  const int64_t result = tensor - std::ssize(seen.operands);
  return result < 0 ? problem.operands[tensor].name : seen.results[result].name;
}

std::vector<Symptom> MemorySymptoms(const Problem& problem, const Request& request,
                                    const Observation& seen) {
  std::vector<Symptom> symptoms;
  const auto add = [&](Symptom symptom) {
    if (std::none_of(symptoms.begin(), symptoms.end(),
                     [&](const Symptom& known) { return known.fault == symptom.fault; })) {
      symptoms.push_back(std::move(symptom));
    }
  };
  for (int64_t i = 0; i < std::ssize(seen.operands); ++i) {
    const Observation::OperandState& after = seen.operands[i];
    if (!after.strays.empty()) add(StrayWrite(problem, request, seen, i));
    if (after.restrided) {
      if (!problem.operands[i].may_restride) add(ChangedStrides(problem, request, seen, i));
    } else if (request.roles[i] == OperandRole::kInput && !IsHost(request, i) &&
               !after.array.SameBytes(request.arrays[i])) {
      add(ChangedInput(problem, request, seen, i));
    }
  }
  for (const auto& [name, promise] : problem.promises) {
    for (const Result& result : seen.results) {
      if (result.name != name) continue;
      if (auto symptom = BrokenPromise(problem, request, result, promise)) add(*std::move(symptom));
    }
  }
  return symptoms;
}

Symptom ValueSymptom(Fault fault, const Problem& problem, const Request& request,
                     const Observation& seen, const Mismatch& mismatch, const std::string& cause) {
  const std::string name = TensorName(problem, seen, mismatch.tensor);
  Symptom symptom = {.fault = fault, .got = mismatch.got, .wanted = mismatch.wanted};
  if (mismatch.elements.empty()) {
    symptom.message = absl::StrCat("the form of ", name, " is wrong", cause);
    return symptom;
  }
  const int64_t result = mismatch.tensor - std::ssize(seen.operands);
  const Array& array = seen.array(mismatch.tensor);
  if (result >= 0) {
    symptom.footprint = ResultFootprint(seen.results[result]);
  } else if (seen.operands[mismatch.tensor].restrided) {
    symptom.footprint = ResultFootprint({name, array, seen.operands[mismatch.tensor].strides});
  } else {
    symptom.footprint = OperandFootprint(problem, request, mismatch.tensor);
  }
  symptom.footprint.wrong = mismatch.elements;
  symptom.message = absl::StrCat(name, " is wrong in ", mismatch.elements.size(), " of ",
                                 array.count(), " elements", cause);
  return symptom;
}

}  // namespace stridewise::layouts
