#include "data/idx/idx_reader.h"

#include <sys/resource.h>
#include <sys/stat.h>

#include <cmath>
#include <numeric>

#include <gmock/gmock.h>

#include "common/base/random.h"
#include "tests/data/helpers.h"
#include "tests/support/errors.h"
#include "tests/support/idx_files.h"
#include "tests/support/temp_folder.h"

namespace gradwire {
namespace {

using testing::AllOf;
using testing::ElementsAre;

class IdxReader : public testing::Test {
 protected:
  std::shared_ptr<const Dataset> Read(const std::string& images, const std::string& labels) {
    return ReadIdx(folder.Write("x", images), folder.Write("y", labels));
  }
  void ExpectBadImages(const std::string& images, const std::string& words) {
    EXPECT_THAT([&] { Read(images, two_labels); }, RefusalOf("x", words));
  }
  void ExpectBadLabels(const std::string& labels, const std::string& words) {
    EXPECT_THAT([&] { Read(two_images, labels); }, RefusalOf("y", words));
  }
  testing::Matcher<std::function<void()>> RefusalOf(const char* file, const std::string& words) {
    return AllOf(FailsWith(kExitBadInput, words), FailsWith(kExitBadInput, folder / file));
  }

  TempFolder folder;
  const std::string two_images = IdxBytes(0x08, {2, 1, 3}, {0, 51, 255, 1, 2, 3});
  const std::string two_labels = IdxBytes(0x08, {2}, {4, 1});
};

TEST_F(IdxReader, GivesShapeLabelsAndClassCount) {
  const auto data = Read(two_images, two_labels);
  EXPECT_EQ(data->size(), 2);
  EXPECT_EQ(data->shape(), (ImageShape{1, 3, 1}));
  EXPECT_EQ(data->classes(), 5);
  EXPECT_THAT(ValuesOf(*data, 0), ElementsAre(0, 0.2F, 1));
  EXPECT_EQ(LabelOf(*data, 0), 4);
  EXPECT_EQ(LabelOf(*data, 1), 1);
}

TEST_F(IdxReader, DividesEveryPixelValueBy255Exactly) {
  for (const auto& [type, lowest] : {std::pair(0x08, 0), std::pair(0x09, -128)}) {
    std::vector<double> pixels(256);
    std::iota(pixels.begin(), pixels.end(), lowest);
    const auto values = ValuesOf(*Read(IdxBytes(type, {1, 256}, pixels), IdxBytes(8, {1}, {0})), 0);
    for (int i = 0; i < 256; ++i) EXPECT_EQ(values[i], static_cast<float>(pixels[i]) / 255);
  }
}

TEST_F(IdxReader, TakesWiderTypesAsTheyAre) {
  for (const int type : {0x0b, 0x0c, 0x0d, 0x0e}) {
    const auto data =
        Read(IdxBytes(type, {2, 2}, {1, 2, -300, 20000}), IdxBytes(type, {2, 1}, {0, 999}));
    EXPECT_THAT(ValuesOf(*data, 1), ElementsAre(-300, 20000)) << type;
    EXPECT_EQ(LabelOf(*data, 1), 999) << type;
  }
}

TEST_F(IdxReader, ReadsVectorsAndColourImages) {
  const std::vector<double> values(48, 7);
  EXPECT_EQ(Read(IdxBytes(8, {2, 24}, values), two_labels)->shape(), (ImageShape{1, 1, 24}));
  EXPECT_EQ(Read(IdxBytes(8, {2, 2, 4, 3}, values), two_labels)->shape(), (ImageShape{2, 4, 3}));
}

TEST_F(IdxReader, KeepsEveryExampleOfALargeFileInPlace) {
  constexpr uint32_t kCount = 1100;
  constexpr uint32_t kWidth = 4099;
  std::vector<double> values(kCount * kWidth);
  std::iota(values.begin(), values.end(), 0);
  const auto data = Read(IdxBytes(0x0c, {kCount, kWidth}, values),
                         IdxBytes(8, {kCount}, std::vector<double>(kCount)));
  for (uint32_t i = 0; i < kCount; ++i) {
    ASSERT_TRUE(std::ranges::equal(ValuesOf(*data, i), std::span(&values[i * kWidth], kWidth)));
  }
}

TEST_F(IdxReader, FingerprintsContentAndNotPacking) {
  const uint64_t plain = Read(two_images, two_labels)->fingerprint();
  const std::string two_members = Gzipped(two_images.substr(0, 9)) + Gzipped(two_images.substr(9));
  EXPECT_EQ(Read(Gzipped(two_images), Gzipped(two_labels))->fingerprint(), plain);
  EXPECT_EQ(Read(two_members, IdxBytes(0x0c, {2}, {4, 1}))->fingerprint(), plain);
  EXPECT_NE(Read(two_images, IdxBytes(8, {2}, {1, 4}))->fingerprint(), plain);
  EXPECT_NE(Read(IdxBytes(8, {2, 1, 3}, {0, 51, 255, 1, 2, 4}), two_labels)->fingerprint(), plain);
  EXPECT_NE(Read(IdxBytes(8, {2, 3, 1}, {0, 51, 255, 1, 2, 3}), two_labels)->fingerprint(), plain);
}

TEST_F(IdxReader, RefusesAFileCutShortAtAnyByte) {
  for (const std::string& whole : {two_images, Gzipped(two_images)}) {
    for (size_t size = 2; size < whole.size(); ++size) {
      ExpectBadImages(whole.substr(0, size), "is cut short");
    }
  }
  ExpectBadLabels(two_labels.substr(0, two_labels.size() - 1), "is cut short");
}

TEST_F(IdxReader, RefusesAWrongGzipChecksum) {
  std::string packed = Gzipped(two_images);
  packed[packed.size() - 8] ^= 1;
  ExpectBadImages(packed, "is damaged");
}

TEST_F(IdxReader, RefusesTrailingBytes) {
  ExpectBadImages(two_images + "x", "extra bytes");
  ExpectBadImages(Gzipped(two_images + "x"), "extra bytes");
  ExpectBadImages(Gzipped(two_images) + "junk", "extra bytes");
  ExpectBadLabels(two_labels + "x", "extra bytes");
}

TEST_F(IdxReader, SaysWhatAFileIsInstead) {
  ExpectBadImages("\n<!DOCTYPE html><title>403</title>", "is a web page");
  ExpectBadImages("", "is empty");
  ExpectBadImages("label,pixel0\n", "not in IDX format");
  ExpectBadImages(IdxHeader(0x0a, {2, 1}) + "ab", "not in IDX format");
  ExpectBadImages(two_labels, "as a labels file does");
  ExpectBadImages(IdxHeader(8, {2, 1, 1, 1, 1}) + "ab", "5 dimensions");
  ExpectBadLabels(two_images, "one class number for each example");
}

TEST_F(IdxReader, RefusesLabelsThatAreNotClassNumbers) {
  ExpectBadLabels(IdxBytes(8, {3}, {0, 1, 2}), "has 3 labels");
  ExpectBadLabels(IdxBytes(0x09, {2}, {1, -1}), "label -1 at index 1");
  ExpectBadLabels(IdxBytes(0x0d, {2}, {0.5, 1}), "label 0.5 at index 0");
  ExpectBadLabels(IdxBytes(0x0d, {2}, {0, NAN}), "label nan");
  ExpectBadLabels(IdxBytes(0x0c, {2}, {0, 100'000}), "from 0 to 99999");
}

TEST_F(IdxReader, RefusesValuesThatAreNotFiniteFloats) {
  ExpectBadImages(IdxBytes(0x0d, {2, 2}, {0, 0, NAN, 0}), "nan in the example at index 1");
  ExpectBadImages(IdxBytes(0x0d, {2, 1}, {-INFINITY, 0}), "-inf");
  ExpectBadImages(IdxBytes(0x0e, {2, 1}, {0, 1e300}), "1e+300");
}

TEST_F(IdxReader, RefusesEmptyAndOversizedDataFromTheHeader) {
  ExpectBadImages(IdxHeader(8, {0, 28, 28}), "no examples");
  ExpectBadImages(IdxHeader(8, {2, 0, 28}), "no examples");
  ExpectBadImages(IdxHeader(8, {6'000'000, 28, 28}), "limit of 4 GiB");
  ExpectBadImages(IdxHeader(8, {2, 5000, 5000}), "values in an example");
  ExpectBadImages(IdxHeader(8, {200'000'000, 1}), "limit of 100000000 examples");
  ExpectBadImages(IdxHeader(0x0e, {~0U, ~0U, ~0U, ~0U}), "over the limit");
}

TEST_F(IdxReader, DoesNotAllocateWhatALyingHeaderClaims) {
  const auto peak_kilobytes = [] {
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
  };
  // Incompressible, so that the file's size alone does not give the lie away.
  std::string images = IdxHeader(8, {1000, 1000, 1000});
  for (int i = 0; i < 1'500'000; ++i) images += static_cast<char>(RandomBits(1, i));
  const auto before = peak_kilobytes();
  EXPECT_THAT([&] { Read(Gzipped(images), IdxBytes(8, {1000}, std::vector<double>(1000))); },
              FailsWith(kExitBadInput, "is cut short;"));
  EXPECT_LT(peak_kilobytes() - before, 100'000);
}

TEST_F(IdxReader, RefusesPipesAndDevicesWithoutWaiting) {
  ASSERT_EQ(mkfifo((folder / "x").c_str(), 0600), 0);
  EXPECT_THAT([&] { ReadIdx(folder / "x", folder / "y"); }, RefusalOf("x", "a regular file"));
  EXPECT_THAT([&] { ReadIdx("/dev/zero", folder / "y"); }, FailsWith(kExitBadInput, "device"));
}

TEST_F(IdxReader, NamesAFileThatMayNotBeRead) {
  if (geteuid() == 0) GTEST_SKIP() << "root may read every file";
  std::filesystem::permissions(folder.Write("x", two_images), std::filesystem::perms::none);
  EXPECT_THAT([&] { ReadIdx(folder / "x", folder / "y"); }, RefusalOf("x", "permission denied"));
}

}  // namespace
}  // namespace gradwire
