// Files that other programs wrote.
#include <array>

#include "data/images/image_files.h"
#include "tests/images/fixture.h"

namespace gradwire {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;

class RealFiles : public WithImageData {
 protected:
  void SetUp() override {
    const char* variable = std::getenv("GRADWIRE_TEST_DATA");
    if (variable == nullptr) GTEST_SKIP() << "GRADWIRE_TEST_DATA is not set";
    samples = std::filesystem::path(variable) / "samples";
  }

  std::filesystem::path samples;
};

TEST_F(RealFiles, CifarRecordsHaveTheirLabelsAndTheBinaryFilesPixels) {
  const DataSplits records = OpenData(
      {.data = samples / "cifar10_train.tfrecord", .test_data = samples / "cifar10_test.tfrecord"});
  const auto binary = OpenData({.data = samples / "cifar10_train_128.bin"}).train;
  const std::vector<int32_t> train = LabelsOf(*records.train);
  const std::vector<int32_t> test = LabelsOf(*records.test);
  ASSERT_EQ(train.size(), 128);
  ASSERT_EQ(test.size(), 128);
  EXPECT_THAT(std::vector(train.begin(), train.begin() + 5), ElementsAre(7, 8, 4, 4, 6));
  EXPECT_THAT(std::vector(test.begin(), test.begin() + 5), ElementsAre(7, 0, 6, 9, 5));
  ASSERT_EQ(LabelsOf(*binary), train);
  std::array<double, 3> means{};
  for (int i = 0; i < 128; ++i) {
    const std::vector<float> values = ValuesOf(*binary, i);
    EXPECT_EQ(ValuesOf(*records.train, i), values);
    for (size_t at = 0; at < values.size(); ++at)
      means[at % 3] += values[at] * 255.0 / (128 * 1024);
  }
  EXPECT_THAT(means, ElementsAre(DoubleNear(125.968, 1e-3), DoubleNear(123.437, 1e-3),
                                 DoubleNear(115.275, 1e-3)));
}

TEST_F(RealFiles, TheCatsAreAColourAndAGreyJpeg) {
  Reading grey;
  EXPECT_EQ(OpenImageFiles({samples / "cat gray.jpg"}, {0}, grey)->shape(),
            (ImageShape{360, 480, 1}));
  const auto both =
      OpenImageFiles({samples / "cat.jpg", samples / "cat gray.jpg"}, {0, 0}, reading);
  ASSERT_EQ(both->shape(), (ImageShape{360, 480, 3}));
  EXPECT_NE(ValuesOf(*both, 0)[0], ValuesOf(*both, 0)[2]);
  EXPECT_EQ(ValuesOf(*both, 1)[0], ValuesOf(*both, 1)[2]);
}

TEST_F(RealFiles, CifarsJpegArchiveHasAllOfTheSet) {
  const DataSplits data = OpenData({.data = samples.parent_path() / "cifar10-jpeg.tar.xz"});
  EXPECT_EQ(data.train->size(), 50'000);
  EXPECT_EQ(data.test->size(), 10'000);
  EXPECT_EQ(data.train->shape(), (ImageShape{32, 32, 3}));
  EXPECT_THAT(data.schema.class_names(),
              ElementsAre("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse",
                          "ship", "truck"));
  EXPECT_EQ(LabelOf(*data.test, 9'999), 9);
}

}  // namespace
}  // namespace gradwire
