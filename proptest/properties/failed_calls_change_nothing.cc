// Every public operation, with its Nth allocation or kernel failing for every N, or with hostile
// arguments under a memory cap, gives an error, leaks nothing and changes nothing. In
// fault_injection/, call_checker.h has the claims and *_scenarios.cc have the calls.

#include <vector>

#include "absl/status/status.h"
#include "stridewise/proptest/fault_injection/call_checker.h"
#include "stridewise/proptest/fault_injection/scenarios.h"
#include "stridewise/proptest/property.h"

namespace stridewise::proptest {
namespace {

std::vector<Scenario> AllScenarios() {
  std::vector<Scenario> all;
  for (const auto& scenarios :
       {TensorScenarios(), MxScenarios(), ProductScenarios(), AutogradScenarios(), FileScenarios(),
        TableScenarios(), AttentionScenarios(), CostScenarios(), DeviceScenarios()}) {
    all.insert(all.end(), scenarios.begin(), scenarios.end());
  }
  return all;
}

absl::Status FailedCallsChangeNothing(Source& source) {
  static const std::vector<Scenario> scenarios = AllScenarios();
  const Scenario scenario = source.PickFrom(scenarios);
  source.Log("# ", scenario.name);
  CallChecker checker(source);
  scenario.run(checker);
  source.Reached(scenario.name, !checker.has_invalid_argument());
  return checker.verdict();
}

std::vector<absl::string_view> RequiredKinds() {
  std::vector<absl::string_view> kinds = {
      "allocation failed", "kernel failed", "operator new failed",
      "late failure",      "refused",       "past the memory cap"};
  for (const Scenario& scenario : AllScenarios()) kinds.push_back(scenario.name);
  return kinds;
}

}  // namespace

SW_PROPERTY(FailedCallsChangeNothing, RequiredKinds());

}  // namespace stridewise::proptest
