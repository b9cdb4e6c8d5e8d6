// Serialises requests and observations, for a process and its own fork. Both run the same program,
// so the format needs no version.

#ifndef STRIDEWISE_PROPTEST_LAYOUTS_RUN_WIRE_H_
#define STRIDEWISE_PROPTEST_LAYOUTS_RUN_WIRE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "stridewise/proptest/layouts/run/trial.h"

namespace stridewise::layouts {

// A message starts with its whole length, as a uint64.
std::string Encode(const Request& request);
std::string Encode(const Observation& observation);

// Whether `bytes` hold all of a message.
bool IsComplete(std::string_view bytes);

Request DecodeRequest(std::string_view message);

// Returns null unless `message` is a well-formed answer to `request`: the sender may have corrupted
// its own memory.
std::optional<Observation> DecodeObservation(std::string_view message, const Request& request);

}  // namespace stridewise::layouts

#endif  // STRIDEWISE_PROPTEST_LAYOUTS_RUN_WIRE_H_
