#include "stridewise/core/memory/seal.h"

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "gtest/gtest.h"
#include "stridewise/core/layout/layout.h"
#include "stridewise/core/memory/observer.h"
#include "stridewise/core/memory/storage.h"
#include "stridewise/core/testing/status_matchers.h"

namespace stridewise::testing {
namespace {

using internal::Exposure;
using internal::Seal;

std::shared_ptr<const Alias> ViewOf(const Storage& storage, IntSpan sizes, IntSpan strides,
                                    int64_t offset = 0) {
  auto alias = std::make_shared<Alias>(Ok(Layout::Make(sizes, strides, offset)), DType::kUInt8);
  SW_EXPECT_OK(alias->Attach(storage));
  return alias;
}

Storage ZeroedStorage(int64_t nbytes) {
  Storage storage = Ok(Storage::Allocate(HostAllocator(), 0));
  SW_EXPECT_OK(storage.Resize(nbytes));
  return storage;
}

TEST(SealTest, SeesEachElementOfBorrowedMemoryAndNothingBetween) {
  std::vector<std::byte> memory(12000);
  const Storage storage = Storage::Borrow(Buffer(absl::MakeSpan(memory), Access::kReadOnly));
  // Long runs, short ones that fill the hasher's buffer, and a reversed and repeated view.
  for (const auto& view : {ViewOf(storage, {3, 300}, {400, 1}), ViewOf(storage, {5000}, {2}, 1),
                           ViewOf(storage, {7, 2, 9}, {-1, 0, 10}, 6)}) {
    std::vector<bool> is_element(memory.size());
    ForEachOffset(view->layout(), [&](int64_t offset) { is_element[offset] = true; });
    const Seal seal(view);
    for (size_t i = 0; i < memory.size(); i += i < 100 ? 1 : 37) {
      memory[i] = std::byte{1};
      EXPECT_EQ(seal.Check().ok(), !is_element[i]) << view->ToString() << " at " << i;
      memory[i] = std::byte{0};
    }
  }
}

TEST(SealTest, SeesTwoRowsChangePlaces) {
  std::vector<std::byte> memory(1000);
  memory[0] = std::byte{1};
  const Storage storage = Storage::Borrow(Buffer(absl::MakeSpan(memory), Access::kReadWrite));
  const Seal seal(ViewOf(storage, {2, 300}, {500, 1}));
  std::swap(memory[0], memory[500]);
  EXPECT_THAT(seal.Check(), Fails(kFailedPrecondition, "another library"));
}

TEST(SealTest, ReadsRepeatedElementsOnce) {
  std::vector<std::byte> memory(1 << 12);
  const Storage storage = Storage::Borrow(Buffer(absl::MakeSpan(memory), Access::kReadWrite));
  const Seal seal(ViewOf(storage, {1 << 20, 1000, 1000, 1000, 1000}, {0, 1, 1, 1, 1}));
  SW_EXPECT_OK(seal.Check());
}

TEST(SealTest, SeesAWriteThroughAnExposureThatBeganBeforeOrAfterIt) {
  const auto view = ViewOf(ZeroedStorage(4), {4}, {1});
  const Seal before(view);
  std::optional<Seal> dropped(std::in_place, view);
  const Seal also_before(view);
  dropped.reset();
  std::optional<Exposure> exposure(Ok(Exposure::Begin(*view)));
  const Seal after(view);
  for (const Seal* seal : {&before, &also_before, &after}) SW_EXPECT_OK(seal->Check());
  exposure->data()[3] = std::byte{1};
  exposure.reset();
  for (const Seal* seal : {&before, &also_before, &after}) {
    EXPECT_THAT(seal->Check(), Fails(kFailedPrecondition, "another library"));
  }
  EXPECT_FALSE(view->storage().shared());
}

TEST(ExposureTest, NeedsWritableMemoryAndPinsIt) {
  std::array<std::byte, 4> memory = {};
  const Storage fixed = Storage::Borrow(Buffer(absl::MakeSpan(memory), Access::kReadOnly));
  EXPECT_THAT(Exposure::Begin(*ViewOf(fixed, {4}, {1})).status(),
              Fails(kFailedPrecondition, "read-only"));
  EXPECT_EQ(fixed.pin_count(), 0);
  const Storage own = ZeroedStorage(4);
  const Exposure exposure = Ok(Exposure::Begin(*ViewOf(own, {4}, {1})));
  EXPECT_THAT(own.Release(), Fails(kFailedPrecondition, "in use"));
}

struct Owner : StorageObserver {
  absl::Status CheckInPlace() const override {
    return freed ? absl::FailedPreconditionError("it is gone") : absl::OkStatus();
  }
  void NoteWrite(absl::Span<const std::byte> bytes) const override { written = bytes; }

  bool freed = false;
  mutable absl::Span<const std::byte> written;
};

TEST(ObserverTest, HearsOfWritesAndRefusesPinsUntilTheStorageIsReleased) {
  std::array<std::byte, 8> memory = {};
  const Storage storage = Storage::Borrow(Buffer(absl::MakeSpan(memory), Access::kReadWrite));
  const auto owner = std::make_shared<Owner>();
  storage.Observe(owner);
  const auto view = ViewOf(storage, {2}, {-3}, 5);
  const Seal seal(view);
  SW_ASSERT_OK(Exposure::Begin(*view).status());
  EXPECT_TRUE(owner->written.empty());

  owner->freed = true;
  EXPECT_THAT(view->PinRead(nullptr).status(), Fails(kFailedPrecondition, "gone"));
  EXPECT_THAT(view->PinWrite(nullptr).status(), Fails(kFailedPrecondition, "gone"));
  EXPECT_THAT(Exposure::Begin(*view).status(), Fails(kFailedPrecondition, "gone"));
  EXPECT_THAT(seal.Check(), Fails(kFailedPrecondition, "gone"));

  owner->freed = false;
  SW_ASSERT_OK(view->PinWrite(nullptr).status());
  EXPECT_EQ(owner->written.data(), &memory[2]);
  EXPECT_EQ(owner->written.size(), 4U);
  SW_ASSERT_OK(storage.Release());
  EXPECT_EQ(owner.use_count(), 1);
}

}  // namespace
}  // namespace stridewise::testing
