// A scenario draws arguments and makes a few related calls with them. Together the scenarios call
// every public operation, so a new operation goes into one.

#ifndef STRIDEWISE_PROPTEST_FAULT_INJECTION_SCENARIOS_H_
#define STRIDEWISE_PROPTEST_FAULT_INJECTION_SCENARIOS_H_

#include <vector>

#include "absl/strings/string_view.h"
#include "stridewise/proptest/fault_injection/call_checker.h"

namespace stridewise::proptest {

struct Scenario {
  absl::string_view name;
  void (*run)(CallChecker&);
};

std::vector<Scenario> TensorScenarios();
std::vector<Scenario> MxScenarios();
std::vector<Scenario> ProductScenarios();
std::vector<Scenario> AutogradScenarios();
std::vector<Scenario> FileScenarios();
std::vector<Scenario> TableScenarios();
std::vector<Scenario> AttentionScenarios();
std::vector<Scenario> CostScenarios();
std::vector<Scenario> DeviceScenarios();

}  // namespace stridewise::proptest

#endif  // STRIDEWISE_PROPTEST_FAULT_INJECTION_SCENARIOS_H_
