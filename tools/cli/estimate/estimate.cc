#include "stridewise/tools/cli/estimate/estimate.h"

#include <cstdio>
#include <filesystem>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/cost/device.h"
#include "stridewise/core/cost/linear.h"
#include "stridewise/core/cost/measure.h"
#include "stridewise/core/cost/profile_json.h"
#include "stridewise/core/ops/context.h"
#include "stridewise/tools/cli/estimate/ranking.h"
#include "stridewise/tools/cli/files/output.h"
#include "stridewise/tools/support/user_path.h"

namespace stridewise::cli {
namespace {

absl::StatusOr<cost::DeviceProfile> FindDevice(const std::string& word) {
  absl::StatusOr<cost::DeviceProfile> builtin = cost::BuiltinDevice(word);
  if (builtin.ok()) return builtin;
  const std::filesystem::path path = support::UserPath(word);
  if (std::error_code error; !std::filesystem::exists(path, error) && !error) {
    return InvalidArgument(builtin.status().message(), ", and there is no such file");
  }
  return cost::ReadDeviceProfile(path);
}

absl::Status Profile(const EstimateOptions& options) {
  SW_ASSIGN_OR_RETURN(const cost::DeviceProfile profile,
                      options.device ? FindDevice(*options.device)
                                     : cost::MeasureDevice(Context({.threads = options.threads})));
  SW_RETURN_IF_ERROR(profile.Check());
  const std::string text = cost::FormatDeviceProfile(profile);
  if (!options.output.empty()) return WriteOutputText(options.output, text);
  std::fputs(text.c_str(), stdout);
  return absl::OkStatus();
}

absl::Status MeasureStrategies(const EstimateOptions& options, Ranking& ranking) {
  const Context context({.threads = options.threads});
  for (const cost::LinearStrategy& strategy : ranking.strategies) {
    if (!strategy.refusal.ok()) break;
    double& total_us = ranking.measured_us.emplace_back();
    for (const cost::Operation& operation : strategy.operations) {
      SW_ASSIGN_OR_RETURN(const cost::Measurement measured,
                          cost::Measure(context, operation, options.mesh), strategy.Name());
      total_us += measured.median_us;
    }
  }
  return absl::OkStatus();
}

absl::Status Estimate(const EstimateOptions& options) {
  SW_ASSIGN_OR_RETURN(const cost::DeviceProfile device, FindDevice(*options.device));
  if (options.measure && device.rules != cost::LayoutRules::kCpu) {
    return InvalidArgument("--measure runs on this machine's processors, but ", device.name,
                           " is a GPU; `stridewise profile -o FILE` writes a profile of them");
  }
  std::vector<Ranking> rankings;
  absl::Status verdict;
  for (const NamedLayer& named : options.layers) {
    Ranking& ranking = rankings.emplace_back(Ranking{named});
    SW_ASSIGN_OR_RETURN(ranking.strategies,
                        cost::RankLinearStrategies(named.layer, device, options.mesh), named.name);
    if (options.measure) SW_RETURN_IF_ERROR(MeasureStrategies(options, ranking), named.name);
    if (!ranking.strategies.front().refusal.ok()) {
      verdict.Update(InvalidArgument(named.name, ": every strategy is refused"));
    }
  }
  const auto format = options.json ? RankingsAsJson : RankingsAsTables;
  std::fputs(format(rankings, device, options.mesh).c_str(), stdout);
  std::fflush(stdout);  // The ranking comes before any error message.
  return verdict;
}

}  // namespace

absl::Status Run(const EstimateOptions& options) {
  if (!options.help) return options.profile ? Profile(options) : Estimate(options);
  std::fputs(kEstimateUsage, stdout);
  return absl::OkStatus();
}

}  // namespace stridewise::cli
