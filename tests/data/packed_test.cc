#include <string>
#include <vector>

#include <gmock/gmock.h>

#include "data/core/memory_dataset.h"
#include "data/packed/packed_file.h"
#include "data/packed/packed_layout.h"
#include "tests/support/errors.h"
#include "tests/support/temp_folder.h"

namespace gradwire {
namespace {

class PackedTest : public testing::Test {
 protected:
  static constexpr ImageShape kShape{2, 2, 1};

  // Every pixel value in turn, of which the last may be another number.
  static std::shared_ptr<const Dataset> Ramp(int examples, std::optional<float> last = {}) {
    std::vector<int32_t> labels(examples);
    for (int i = 0; i < examples; ++i) labels[i] = i % 3;
    return LoadIntoMemory<float>(kShape, labels, [&](std::span<float> values) {
      for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i % 256) / 255;
      values.back() = last.value_or(values.back());
    });
  }

  // Each example's values and then its label.
  static std::vector<std::vector<float>> AllOf(const Dataset& data) {
    std::vector<std::vector<float>> all(data.size(), std::vector<float>(kShape.size()));
    for (int64_t i = 0; i < data.size(); ++i)
      all[i].push_back(static_cast<float>(data.Read(i, all[i])));
    return all;
  }

  const TempFolder folder_;
  const std::filesystem::path path_ = folder_ / "a.gwpack";
};

TEST_F(PackedTest, PixelsTakeEightBitsAndOneOtherValueMakesASplitFloats) {
  const DataSplits data{.train = Ramp(64), .test = Ramp(5000, 0.5F)};
  const PackedManifest manifest = WritePackedFile(path_, data, {.threads = 2});
  EXPECT_FALSE(manifest.splits(0).floats());
  EXPECT_TRUE(manifest.splits(1).floats());
  const DataSplits read = OpenData({.data = path_});
  EXPECT_EQ(AllOf(*read.train), AllOf(*data.train));
  EXPECT_EQ(AllOf(*read.test), AllOf(*data.test));
}

TEST_F(PackedTest, AnyChangedByteAndAnyCutIsRefused) {
  WritePackedFile(path_, {.train = Ramp(2), .test = Ramp(1, 7)}, {});
  const std::string whole = Contents(path_);
  const auto open = [&] { OpenData({.data = path_}); };
  for (size_t at = 0; at < whole.size(); ++at) {
    std::string changed = whole;
    changed[at] ^= 1;
    folder_.Write("a.gwpack", changed);
    EXPECT_THAT(open, FailsWith(kExitBadInput, "import it again")) << at;
    folder_.Write("a.gwpack", whole.substr(0, at));
    EXPECT_THAT(open, FailsWith(kExitBadInput, "is cut short")) << at;
  }
  folder_.Write("a.gwpack", std::string(whole).replace(8, 8, "\3\0\0\0\xfc\xff\xff\xff", 8));
  EXPECT_THAT(open, FailsWith(kExitBadInput, "has format version 3"));
}

TEST_F(PackedTest, ALargeSplitNamesADamagedRecordWhenItIsReadOrSkipsIt) {
  WritePackedFile(path_, {.train = Ramp(6)}, {});
  std::string bytes = Contents(path_);
  for (const int index : {2, 3})
    bytes[sizeof(PackedHeader) + index * PackedRecordBytes(kShape, false) + kPackedValuesOffset] ^=
        1;
  folder_.Write("a.gwpack", bytes);

  Reading strict;
  const auto streamed = ReadPackedSplit(path_, 0, strict, /*checked_at_once=*/0);
  EXPECT_TRUE(streamed->streams());
  EXPECT_THAT([&] { AllOf(*streamed); },
              FailsWith(kExitBadInput, "training example at index 2, from byte 72"));

  Reading lenient{.skip_bad = true};
  std::vector<std::vector<float>> rest = AllOf(*Ramp(6));
  rest.erase(rest.begin() + 2, rest.begin() + 4);
  EXPECT_EQ(AllOf(*ReadPackedSplit(path_, 0, lenient, /*checked_at_once=*/0)), rest);
  EXPECT_EQ(lenient.skipped, 2);
}

}  // namespace
}  // namespace gradwire
