// The report of `estimate`.

#ifndef STRIDEWISE_TOOLS_CLI_ESTIMATE_RANKING_H_
#define STRIDEWISE_TOOLS_CLI_ESTIMATE_RANKING_H_

#include <string>
#include <vector>

#include "stridewise/core/cost/device.h"
#include "stridewise/core/cost/linear.h"
#include "stridewise/core/sharding/placement.h"
#include "stridewise/tools/cli/estimate/options.h"

namespace stridewise::cli {

struct Ranking : NamedLayer {
  std::vector<cost::LinearStrategy> strategies = {};
  // With --measure, the time to quantize and multiply in each strategy that is not refused.
  std::vector<double> measured_us = {};
};

std::string RankingsAsTables(const std::vector<Ranking>& rankings,
                             const cost::DeviceProfile& device, const Mesh& mesh);
std::string RankingsAsJson(const std::vector<Ranking>& rankings, const cost::DeviceProfile& device,
                           const Mesh& mesh);

}  // namespace stridewise::cli

#endif  // STRIDEWISE_TOOLS_CLI_ESTIMATE_RANKING_H_
