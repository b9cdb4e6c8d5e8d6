// Promise 2. After every step the registry holds exactly the live views, with no clean-up call, and
// the memory is freed when the last of them goes.

#include <algorithm>
#include <bitset>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "stridewise/core/ops/create.h"
#include "stridewise/core/testing/counting_allocator.h"
#include "stridewise/proptest/generators.h"
#include "stridewise/proptest/generators/view_step.h"
#include "stridewise/proptest/property.h"

namespace stridewise::proptest {
namespace {

constexpr int64_t kSteps = 48;

struct Handle {
  ModelledTensor value;
  int64_t alias;  // Copies of a handle have the same number.
  std::string name;
};

int64_t BytesNeeded(const Handle& handle) {
  const model::Ints& offsets = handle.value.view.offsets;
  return offsets.empty() ? 0 : *std::ranges::max_element(offsets) + 1;
}

// A dropped view must not block a resize. A live one must, and the error must name it.
absl::Status CheckResize(Source& source, const Storage& storage, const std::vector<Handle>& live) {
  int64_t needed = 0;
  for (const Handle& handle : live) needed = std::max(needed, BytesNeeded(handle));
  const int64_t nbytes = std::max<int64_t>(needed + source.Int(-1, 1), 0);
  source.Log("storage.resize(", nbytes, ")");
  const absl::Status status = storage.Resize(nbytes);
  source.Reached(status.ok() ? "resized" : "resize refused");
  SW_CLAIM(status.ok() == (nbytes >= needed), status.ToString());
  const auto is_named = [&](const Handle& handle) {
    return BytesNeeded(handle) > nbytes &&
           absl::EndsWith(status.message(), handle.value.tensor.layout().ToString());
  };
  SW_CLAIM(status.ok() || std::ranges::any_of(live, is_named), status.ToString());
  return absl::OkStatus();
}

absl::Status CheckReads(const std::vector<Handle>& live, bool released) {
  for (const Handle& handle : live) {
    const absl::Status status = handle.value.tensor.PinRead().status();
    SW_CLAIM(status.ok() == (!released || handle.value.view.offsets.empty()), "for ", handle.name);
    SW_CLAIM(status.ok() || absl::StrContains(status.message(), "released"), status.ToString());
  }
  return absl::OkStatus();
}

absl::Status AliasesArePruned(Source& source) {
  const auto allocator = std::make_shared<testing::CountingAllocator>();
  const Context context({.threads = 1, .allocator = allocator});
  const IntVector sizes = DrawSizes(source, {.max_elements = 48});
  SW_LOG(source, "x0 = empty(", FormatInts(sizes), ", uint8)");
  std::vector<Handle> live;
  live.push_back(
      {{Empty(context, sizes, DType::kUInt8).value(), model::View::Consecutive(ToInts(sizes))},
       0,
       "x0"});

  bool released = false;
  for (int64_t step = 1; step <= kSteps && source.More() && !live.empty(); ++step) {
    const Storage storage = live[0].value.tensor.storage();
    const int64_t chosen = source.Int(0, std::ssize(live) - 1);
    const std::string name = absl::StrCat("x", step);
    const int64_t action = source.Int(0, 11);
    if (action <= 5) {
      SW_ASSIGN_OR_RETURN(auto view,
                          DrawViewStep(source, name, live[chosen].name, live[chosen].value));
      source.Reached("view of released storage", view && released);
      if (view) live.push_back({*std::move(view), step, name});
    } else if (action <= 8) {
      source.Log("del ", live[chosen].name);
      source.Reached("base dropped first", live[chosen].alias == 0 && live.size() > 1);
      live.erase(live.begin() + chosen);
    } else if (action == 9) {
      source.Log(name, " = ", live[chosen].name);
      live.push_back({live[chosen].value, live[chosen].alias, name});
    } else if (action == 10 && !released) {
      SW_RETURN_IF_ERROR(CheckResize(source, storage, live));
    } else {
      source.Log(released ? "storage.regrow()" : "storage.release()");
      SW_RETURN_IF_ERROR(released ? storage.Regrow() : storage.Release());
      released = !released;
      SW_CLAIM(!released || allocator->live_bytes() == 0, "releasing freed nothing");
    }
    std::bitset<kSteps + 1> aliases;
    for (const Handle& handle : live) aliases.set(handle.alias);
    SW_CLAIM(std::cmp_equal(storage.alias_count(), aliases.count()), "the registry holds ",
             storage.alias_count(), " aliases, and ", aliases.count(), " are live");
    SW_RETURN_IF_ERROR(CheckReads(live, released));
  }
  source.Log("del everything");
  live.clear();
  SW_CLAIM(allocator->live_bytes() == 0, allocator->live_bytes(), " bytes leaked");
  return absl::OkStatus();
}

}  // namespace

SW_PROPERTY(AliasesArePruned, "resized", "resize refused", "view of released storage",
            "base dropped first");

}  // namespace stridewise::proptest
