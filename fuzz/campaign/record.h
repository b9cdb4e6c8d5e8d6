// The form of the small JSON files in a campaign's state folder.

#ifndef STRIDEWISE_FUZZ_CAMPAIGN_RECORD_H_
#define STRIDEWISE_FUZZ_CAMPAIGN_RECORD_H_

#include <cstdint>
#include <map>
#include <string>

#include "nlohmann/json_fwd.hpp"
#include "stridewise/fuzz/campaign/files.h"

namespace stridewise::fuzz {

// A flat JSON object of strings and counts. What a damaged file lacks reads as empty or 0.
struct Record {
  static Record Read(const Path& path);

  nlohmann::ordered_json ToJson() const;
  // The contents of its file.
  std::string ToText() const;

  std::map<std::string, std::string> strings = {};
  std::map<std::string, int64_t> counts = {};
};

}  // namespace stridewise::fuzz

#endif  // STRIDEWISE_FUZZ_CAMPAIGN_RECORD_H_
