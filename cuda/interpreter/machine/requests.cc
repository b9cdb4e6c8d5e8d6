#include "stridewise/cuda/interpreter/machine/requests.h"

#include <algorithm>
#include <cstdint>
#include <span>

namespace stridewise::cuda::interpreter {
namespace {

constexpr int kBanks = 32;
constexpr int kBankBytes = 4;

// The distinct aligned pieces of `bytes` that the lanes' addresses lie in, by their numbers.
class Pieces {
 public:
  Pieces(const Addresses& addresses, Mask lanes, uint64_t bytes) {
    uint64_t* end = numbers_;
    for (const int lane : Each(lanes)) *end++ = addresses[lane] / bytes;
    std::sort(numbers_, end);
    count_ = std::unique(numbers_, end) - numbers_;
  }

  std::span<const uint64_t> all() const { return {numbers_, count_}; }

 private:
  uint64_t numbers_[kLanes];
  size_t count_;
};

// Accesses of 8 bytes are served half a warp at a time, and those of 16 a quarter.
void CountPasses(int nbytes, const Addresses& addresses, Mask lanes, Counts& counts) {
  const int width = std::max(nbytes, kBankBytes);
  const int at_once = kBanks * kBankBytes / width;
  for (int first = 0; first < kLanes; first += at_once) {
    const Mask part = lanes & kAllLanes >> (kLanes - at_once) << first;
    if (part == 0) continue;
    int in_bank[kBanks] = {};
    const Pieces pieces(addresses, part, width);
    for (const uint64_t piece : pieces.all()) ++in_bank[piece % at_once];
    const int passes = std::ranges::max(in_bank);
    counts.shared_passes += passes;
    counts.bank_conflicts += passes - 1;
  }
}

}  // namespace

void CountRequest(const Site& site, const Addresses& addresses, Mask lanes, Counts& counts) {
  if (site.space == ptx::Space::kConstant) return;
  const Mask shared = lanes & Equal(addresses.high, kSharedWindow);
  CountPasses(site.nbytes, addresses, shared, counts);
  const Mask global = lanes & ~shared & ~Equal(addresses.high, kLocalWindow) &
                      ~Equal(addresses.high, kParameterWindow);
  Counts::Traffic& traffic = site.writes() ? counts.stores : counts.loads;
  traffic.bytes += Pieces(addresses, global, site.nbytes).all().size() * site.nbytes;
  traffic.sectors += Pieces(addresses, global, Counts::kSectorBytes).all().size();
}

}  // namespace stridewise::cuda::interpreter
