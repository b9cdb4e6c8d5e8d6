#include "stridewise/proptest/fault_injection/call_checker.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <memory>
#include <new>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "stridewise/core/testing/counting_new.h"
#include "stridewise/proptest/generators/devices.h"
#include "stridewise/proptest/property.h"

namespace stridewise::proptest {
namespace {

struct StorageState {
  std::string bytes;
  uint64_t version;
  uintptr_t address;
  bool released;
  int64_t aliases;
  int64_t pins;
};

StorageState StateOf(const Storage& storage, Stream* stream) {
  StorageState state{{},
                     storage.version(),
                     storage.address(),
                     storage.released(),
                     storage.alias_count(),
                     storage.pin_count()};
  state.bytes.resize(storage.nbytes());
  const absl::StatusOr<ReadPin> pin = storage.PinRead(storage.device());
  if (!pin.ok() || state.bytes.empty()) return state;
  if (stream != nullptr && stream->device() == storage.device()) {
    stream
        ->Download(
            absl::MakeSpan(reinterpret_cast<std::byte*>(state.bytes.data()), state.bytes.size()),
            pin->data())
        .IgnoreError();
  } else {
    std::memcpy(state.bytes.data(), pin->data(), state.bytes.size());
  }
  return state;
}

}  // namespace

struct CallChecker::State {
  std::vector<StorageState> storages;
  std::vector<std::string> descriptions;
  int64_t live_bytes;
};

struct CallChecker::Outcome {
  absl::Status status;
  absl::Status late;  // What a device found out after the call had returned.
  bool injected = false;
  bool passed_heap_cap = false;
  int64_t leaked_blocks = 0;  // Counted only after an exception: a result or an error holds some.
};

CallChecker::CallChecker(Source& source)
    : source_(source),
      injector_(std::make_unique<FaultInjector>(source)),
      invalid_one_in_(source.Pick({0, 4, 8, 16, 32})) {}

bool CallChecker::DrawInvalid() {
  const bool invalid = invalid_one_in_ != 0 && source_.OneIn(invalid_one_in_);
  has_invalid_argument_ |= invalid;
  return invalid;
}

void CallChecker::Watch(const Tensor& tensor) { tensors_.push_back(tensor); }

void CallChecker::Watch(const MxTensor& mx) {
  for (const Tensor& buffer : mx.buffers()) Watch(buffer);
}

void CallChecker::Watch(const GroupedTensor& group) {
  if (group.values()) Watch(*group.values());
  for (const MxDirection direction : {MxDirection::kRowwise, MxDirection::kColumnwise}) {
    if (!group.mx(direction)) continue;
    for (const Tensor& buffer : group.mx(direction)->buffers()) Watch(buffer);
  }
  Watch([group] { return absl::StrCat(group.alias_count(), " aliases of a group"); });
}

void CallChecker::WatchOutput(const Tensor& tensor) {
  Watch(tensor);
  outputs_.push_back(tensor.storage());
}

void CallChecker::MoveToDevice() {
  DisableHeapFaults();  // The executor stands for a GPU, which does not use the host's heap.
  injector_->MoveTo(DrawDevice(source_));
}

void CallChecker::Pin(const Tensor& tensor) {
  if (absl::StatusOr<ReadPin> pin = tensor.storage().PinRead(); pin.ok()) {
    pins_.push_back(*std::move(pin));
  }
}

CallChecker::State CallChecker::Observe() const {
  State state{{}, {}, injector_->live_bytes()};
  for (const Tensor& tensor : tensors_)
    state.storages.push_back(StateOf(tensor.storage(), context().stream().get()));
  for (const auto& describe : describers_) state.descriptions.push_back(describe());
  return state;
}

absl::Status CallChecker::Compare(const State& before, bool outputs_may_change) const {
  const State now = Observe();
  for (size_t i = 0; i < describers_.size(); ++i) {
    SW_CLAIM(now.descriptions[i] == before.descriptions[i], before.descriptions[i], " became ",
             now.descriptions[i]);
  }
  for (size_t i = 0; i < tensors_.size(); ++i) {
    const StorageState& was = before.storages[i];
    const StorageState& is = now.storages[i];
    SW_CLAIM(is.released == was.released && is.address == was.address, "for t", i);
    SW_CLAIM(is.aliases == was.aliases && is.pins == was.pins, "for t", i);
    if (outputs_may_change && std::ranges::count(outputs_, tensors_[i].storage()) > 0) continue;
    SW_CLAIM(is.bytes == was.bytes, "for t", i);
    SW_CLAIM(is.version == was.version, "for t", i);
  }
  SW_CLAIM(now.live_bytes == before.live_bytes, now.live_bytes - before.live_bytes,
           " bytes leaked");
  return absl::OkStatus();
}

CallChecker::Outcome CallChecker::Attempt(Call call, int64_t successes) {
  Outcome outcome;
  const int64_t blocks = testing::LiveBlocks();
  injector_->Arm(successes);
  constexpr int64_t kAny = std::numeric_limits<int64_t>::max();
  // The executor decodes and checks kernels on the host's heap, which a GPU does not use.
  const testing::HeapQuota quota(
      injector_->target() == FaultTarget::kNew && !heap_faults_disabled_ ? successes : kAny,
      context().device().is_host() ? kHeapCap : kAny);
  try {
    outcome.status = call();
    outcome.late = context().Synchronize();
  } catch (const std::bad_alloc&) {
    outcome.status = absl::Status(absl::StatusCode::kResourceExhausted, "");  // Allocates nothing.
    outcome.leaked_blocks = testing::LiveBlocks() - blocks;
  }
  outcome.injected = injector_->Disarm() || quota.out_of_calls();
  outcome.passed_heap_cap = quota.out_of_bytes();
  return outcome;
}

absl::Status CallChecker::CheckFailure(Call call, int64_t successes, const Outcome& outcome,
                                       const State& before) {
  const FaultTarget target = injector_->target();
  source_.Reached(absl::StrCat(FaultTargetName(target), " failed"));
  source_.Reached("late failure", successes > 2);
  SW_CLAIM(target == FaultTarget::kKernel ? absl::IsAborted(outcome.status)
                                          : absl::IsResourceExhausted(outcome.status),
           "it gave ", outcome.status.ToString());
  // What a first call sets up for good, such as a static, is no leak.
  SW_CLAIM(outcome.leaked_blocks <= 0 || Attempt(call, successes).leaked_blocks <= 0);
  return Compare(before, /*outputs_may_change=*/target != FaultTarget::kAllocation);
}

absl::StatusOr<bool> CallChecker::FailEachUseInTurn(Call call) {
  // Failing each of n uses takes time in n^2, and so many come only from a loop that repeats
  // itself.
  constexpr int64_t kEveryUse = 512;
  for (int64_t successes = 0;; successes += successes < kEveryUse ? 1 : successes / 8) {
    const State before = Observe();
    const Outcome outcome = Attempt(call, successes);
    SW_CLAIM(!outcome.passed_heap_cap, "it took more than ", kHeapCap, " bytes from operator new");
    if (outcome.injected) {
      SW_RETURN_IF_ERROR(CheckFailure(call, successes, outcome, before),
                         absl::StrCat("failing after ", successes, " successes"));
      continue;
    }
    SW_CLAIM(outcome.late.ok() || (has_invalid_argument_ && !absl::IsInternal(outcome.late)),
             outcome.late.ToString());
    if (outcome.status.ok()) return outcome.late.ok();
    source_.Log("  # ", outcome.status.message());
    source_.Reached("refused");
    source_.Reached("past the memory cap", absl::IsResourceExhausted(outcome.status));
    SW_CLAIM(has_invalid_argument_, "valid arguments were refused");
    SW_CLAIM(!outcome.status.message().empty() && !absl::IsInternal(outcome.status));
    SW_RETURN_IF_ERROR(Compare(before, /*outputs_may_change=*/false), "after the refusal");
    return false;
  }
}

bool CallChecker::Run(absl::string_view text, Call call) {
  if (!verdict_.ok()) return false;
  source_.Log(text);
  const absl::StatusOr<bool> accepted = FailEachUseInTurn(call);
  verdict_ = accepted.status();
  return accepted.value_or(false);
}

}  // namespace stridewise::proptest
