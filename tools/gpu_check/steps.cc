#include "stridewise/tools/gpu_check/steps.h"

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <iostream>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

#include "stridewise/core/base/status.h"
#include "stridewise/proptest/corpus.h"
#include "stridewise/proptest/generators/devices.h"
#include "stridewise/proptest/property.h"
#include "stridewise/proptest/rapidcheck_engine.h"
#include "stridewise/tools/gpu_check/timings.h"

namespace stridewise::gpu_check {
namespace {

// Few enough to stop on time under compute-sanitizer. RapidCheck spreads its sizes over them.
constexpr int kCasesAtOnce = 10;

// The driver compiles each in a fraction of a second.
constexpr size_t kModules = 31;

std::string NameOf(const proptest::Property& property) {
  return std::string(property.target.substr(property.target.rfind(':') + 1));
}

// Stands in for a property's check, which is a plain function and so cannot carry this.
struct Watch {
  absl::Status Check(proptest::Source& source) {
    // Shrinking passes over tapes that hold. The one that is logged is the verdict's replay.
    if (!ruin.ok()) return source.logging() ? ruin : absl::OkStatus();
    absl::Status status = check(source);
    status.Update(synchronize());
    if (status.ok()) return status;
    if (!std::exchange(failed, true))
      out << "First failing tape: " << proptest::FormatTape(proptest::CurrentTape()) << '\n';
    if (!synchronize().ok()) {
      out << "The device no longer works, so shrinking stops.\n";
      ruin = status;
    }
    out.flush();
    return status;
  }

  absl::Status (*check)(proptest::Source&);
  absl::FunctionRef<absl::Status()> synchronize;
  std::ostream& out;
  bool failed = false;
  absl::Status ruin = absl::OkStatus();
};

Watch* current_watch = nullptr;

absl::Status CheckFor(const Context& device, proptest::Property property, double seconds,
                      uint64_t seed) {
  property.required_kinds.clear();
  const auto end = std::chrono::steady_clock::now() + std::chrono::duration<double>(seconds);
  const int64_t draws = proptest::DeviceDraws();
  // However short the time, some case must use the device.
  for (int i = 0; std::chrono::steady_clock::now() < end || proptest::DeviceDraws() == draws; ++i) {
    if (i == 100 && proptest::DeviceDraws() == draws)
      return FailedPrecondition(NameOf(property), " never uses the device");
    std::ostringstream out;
    const auto synchronize = [&] { return device.Synchronize(); };
    if (CheckWhileDeviceWorks(property, kCasesAtOnce, (seed << 32) + i, synchronize, out)) continue;
    std::cout << out.str() << std::flush;
    return MakeError(absl::StatusCode::kInternal, NameOf(property), " does not hold");
  }
  return absl::OkStatus();
}

}  // namespace

bool CheckWhileDeviceWorks(proptest::Property property, int runs, uint64_t seed,
                           absl::FunctionRef<absl::Status()> synchronize, std::ostream& out) {
  Watch watch{property.check, synchronize, out};
  current_watch = &watch;
  property.check = [](proptest::Source& source) { return current_watch->Check(source); };
  const bool held = proptest::CheckWithRapidCheck(property, runs, seed, out);
  current_watch = nullptr;
  return held;
}

std::vector<std::string> PropertyNames() {
  std::vector<std::string> names;
  for (const proptest::Property& property : proptest::AllProperties())
    names.push_back(NameOf(property));
  std::ranges::sort(names);
  return names;
}

absl::StatusOr<Json> CheckProperties(const Context& device, const std::vector<std::string>& names,
                                     double seconds, uint64_t seed) {
  proptest::UseOnlyDevice(device);
  for (const proptest::Property& property : proptest::AllProperties()) {
    if (std::ranges::count(names, NameOf(property)) == 0) continue;
    SW_RETURN_IF_ERROR(
        CheckFor(device, property, seconds / static_cast<double>(names.size()), seed));
  }
  SW_RETURN_IF_ERROR(device.Synchronize());
  return Json{{"cases", proptest::DeviceDraws()}};
}

absl::StatusOr<Json> CompareInstructions(Machine& machine, double seconds, uint64_t seed,
                                         std::ostream& out) {
  namespace tests = cuda::instruction_tests;
  const auto end = std::chrono::steady_clock::now() + std::chrono::duration<double>(seconds);
  // Each module has some cases of every family, so a run that is cut short still tries them all.
  std::vector<tests::Cases> modules(kModules);
  size_t total = 0;
  for (const tests::Case& test : tests::AllCases()) {
    if (test.architecture <= machine.architecture()) modules[total++ % kModules].push_back(test);
  }
  size_t ran = 0;
  size_t failed = 0;
  for (const tests::Cases& cases : modules) {
    for (const std::string& difference : tests::CompareWithInterpreter(machine, cases, seed)) {
      out << difference << std::endl;
      ++failed;
    }
    ran += cases.size();
    if (std::chrono::steady_clock::now() >= end) break;
  }
  if (failed > 0)
    return MakeError(absl::StatusCode::kInternal, failed, " of ", ran,
                     " instruction tests do not match the host executor");
  return Json{{"cases", ran}, {"left_out", total - ran}};
}

absl::StatusOr<Json> TimingsAsJson(const Context& device, int64_t side, int rounds, int calls) {
  SW_ASSIGN_OR_RETURN(const std::vector<Timing> timings, TimeKernels(device, side, rounds, calls));
  Json kernels = Json::array();
  for (const Timing& timing : timings) {
    Json entry{{"name", timing.name},
               {"bytes", timing.bytes},
               {"seconds", timing.seconds},
               {"copy_seconds", timing.copy_seconds},
               {"copy_fraction", timing.copy_fraction()}};
    if (timing.target) entry["target"] = *timing.target;
    if (timing.peer != timing.name) entry["pytorch_case"] = timing.peer;
    if (device.device().kind == Device::Kind::kCuda) {
      if (timing.target) entry["meets_target"] = timing.copy_fraction() >= *timing.target;
      if (timing.peer_target) entry["pytorch_target"] = *timing.peer_target;
    }
    kernels.push_back(std::move(entry));
  }
  return Json{{"side", side}, {"kernels", std::move(kernels)}};
}

}  // namespace stridewise::gpu_check
