// The blocks of the manual that need only the CPU.

#include <cstdint>
#include <filesystem>
#include <variant>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stridewise/core/checkpoint/weights.h"
#include "stridewise/core/dlpack/dlpack.h"
#include "stridewise/core/safetensors/checkpoint.h"
#include "stridewise/core/safetensors/writer.h"
#include "stridewise/core/stridewise.h"
#include "stridewise/core/testing/scratch_folder.h"
#include "stridewise/core/testing/testing.h"

// Outside the library's namespace, where a reader would paste it.
#include "stridewise/docs/README_1.inc"

namespace stridewise::testing {
namespace {

using ::testing::ElementsAre;

class Manual : public ScratchFolder {
 protected:
  const Context& context = TestContext();
};

TEST_F(Manual, Readme) {
  EXPECT_THAT(Example(),
              Fails(kFailedPrecondition, "clone: the storage of 24 bytes was released;"));
}

TEST_F(Manual, Buckets) {
  const std::vector<Tensor> parameters = {Counting({2}), Counting({3})};
  const std::vector<Tensor> gradients = {Counting({2}), Ok(Counting({3}).Flip({0}))};
  const auto block = [&]() -> absl::Status {
#include "stridewise/docs/buckets_1.inc"
    EXPECT_THAT(Values(buckets.flats()[0]), ElementsAre(0, 1, 2, 1, 0));
    return absl::OkStatus();
  };
  SW_EXPECT_OK(block());
}

TEST_F(Manual, DLPack) {
  const Tensor tensor = Ok(Counting({3}).Flip({0}));
  const auto block = [&]() -> absl::Status {
#include "stridewise/docs/dlpack_1.inc"
    EXPECT_EQ(again.address(), tensor.address());
    EXPECT_THAT(again.strides(), ElementsAre(-1));
    return absl::OkStatus();
  };
  SW_EXPECT_OK(block());
}

TEST_F(Manual, Embedding) {
  const Tensor users = Ok(FromValues<float>(context, {1, 2}, {0, 15}));
  const Tensor items = Ok(FromValues<float>(context, {2, 2}, {0, 0, 30, 0}));
  const Tensor indices = Counting({2}, DType::kInt64);
  const Tensor offsets = Counting({3}, DType::kInt64);
  const auto block = [&]() -> absl::Status {
#include "stridewise/docs/embedding_1.inc"
    EXPECT_THAT(Values(pooled), ElementsAre(0, 15, 30, 0));
    return absl::OkStatus();
  };
  SW_EXPECT_OK(block());
}

TEST_F(Manual, Grouped) {
  const MxTensor mx = Ok(QuantizeMx(context, Counting({8, 64})));
  const Tensor data = mx.data;
  const Tensor scales = mx.scales;
  const auto block = [&]() -> absl::Status {
#include "stridewise/docs/grouped_1.inc"
    EXPECT_TRUE(saved.released());
    SW_EXPECT_OK(saved.mx(MxDirection::kColumnwise)->data.PinRead());
    return absl::OkStatus();
  };
  SW_EXPECT_OK(block());
}

TEST_F(Manual, Mx) {
  const Tensor weights = Ok(Counting({8, 1}).Expand({8, 32}));
  const auto block = [&]() -> absl::Status {
#include "stridewise/docs/mx_1.inc"
    EXPECT_EQ(Values(restored), Values(weights));
    EXPECT_THAT(small.scales.sizes(), ElementsAre(8, 2));
    EXPECT_THAT(both.rowwise.scales.sizes(), ElementsAre(128 * 4));
    return absl::OkStatus();
  };
  SW_EXPECT_OK(block());
}

TEST_F(Manual, Safetensors) {
  std::filesystem::create_directories("models/llama");
  SW_ASSERT_OK(WriteSafetensors(context, "models/llama/model.safetensors",
                                {{"model.embed_tokens.weight", Counting({2, 2})}}));
  const auto block = [&]() -> absl::Status {
#include "stridewise/docs/safetensors_1.inc"
    return absl::OkStatus();
  };
  SW_ASSERT_OK(block());
  EXPECT_THAT(Values(Ok(Ok(SafetensorsCheckpoint::Open("head.safetensors")).Read("head"))),
              ElementsAre(0, 2, 1, 3));
}

TEST_F(Manual, QuantizedTensorsInFiles) {
  const MxOptions tiles = MxOptions::For(Fp8Format(kBlock128x128));
  const MxTensor mx = Ok(QuantizeMx(context, Counting({130, 130}), tiles));
  const Tensor bias = Counting({130});
  std::filesystem::create_directories("models/deepseek");
  SW_ASSERT_OK(WriteSafetensors(context, "models/deepseek/model.safetensors",
                                {{"fc.weight", mx.data}, {"fc.weight_scale_inv", mx.scales}}));
  const auto block = [&]() -> absl::Status {
#include "stridewise/docs/safetensors_2.inc"
    EXPECT_EQ(std::get<MxTensor>(weights.at(0).second).format, mx.format);
    return absl::OkStatus();
  };
  SW_ASSERT_OK(block());
  EXPECT_EQ(Ok(SafetensorsFile::Open("fc.safetensors")).entries().size(), 3);
}

TEST_F(Manual, Tensors) {
  const auto block = [&]() -> absl::Status {
#include "stridewise/docs/tensors_1.inc"
    EXPECT_THAT(half.strides(), ElementsAre(1, 3));
    EXPECT_THAT(values, ElementsAre(1, 4, 2, 5, 3, 6));
    return absl::OkStatus();
  };
  SW_EXPECT_OK(block());
}

}  // namespace
}  // namespace stridewise::testing
