#include "stridewise/core/numeric/block_format.h"

#include <optional>

#include "absl/strings/str_cat.h"
#include "gtest/gtest.h"

namespace stridewise {
namespace {

TEST(BlockFormat, EveryRowHasItsOwnNameAndFormat) {
  for (const NamedBlockFormat& row : kBlockFormats) {
    EXPECT_EQ(BlockFormatName(row.format), row.name);
    EXPECT_EQ(ParseBlockFormat(row.name), row.format);
    for (const NamedBlockFormat& other : kBlockFormats) {
      EXPECT_EQ(row.name == other.name, &row == &other);
    }
  }
}

TEST(BlockFormat, ColumnwiseBlocksAreTransposed) {
  EXPECT_EQ(kMxFp4.BlockIn(MxDirection::kRowwise), (BlockShape{1, 32}));
  EXPECT_EQ(kMxFp4.BlockIn(MxDirection::kColumnwise), (BlockShape{32, 1}));
}

TEST(BlockFormat, TheElementAloneDoesNotIdentifyIt) {
  const BlockFormat tiles{MxElement::kE4M3, {64, 64}, DType::kFloat32};
  EXPECT_EQ(tiles.data_type(), kMxFp8.data_type());
  EXPECT_FALSE(IsMx(tiles));
  EXPECT_EQ(BlockFormatName(tiles), std::nullopt);
  EXPECT_FALSE(tiles.AcceptsScales(DType::kUInt8));
  EXPECT_TRUE(kMxFp8.AcceptsScales(DType::kUInt8));
  EXPECT_EQ(absl::StrCat(kMxFp8, "; ", tiles),
            "mxfp8; float8_e4m3fn data in blocks of 64 x 64 with float32 scales");
}

}  // namespace
}  // namespace stridewise
