#include "data/open_data.h"

#include <gmock/gmock.h>

#include "tests/data/helpers.h"
#include "tests/support/errors.h"
#include "tests/support/idx_files.h"
#include "tests/support/temp_folder.h"

namespace gradwire {
namespace {

class OpenPath : public testing::Test {
 protected:
  // Splits are told apart by their sizes. `pattern` has {0} for the role and {1} for the rank.
  void WriteSplit(const std::string& pattern, uint32_t count, bool packed = false) {
    const std::string images = IdxBytes(8, {count, 1, 1}, std::vector<double>(count));
    const std::string labels = IdxBytes(8, {count}, std::vector<double>(count));
    folder.Write(fmt::format(fmt::runtime(pattern), "images", 3),
                 packed ? Gzipped(images) : images);
    folder.Write(fmt::format(fmt::runtime(pattern), "labels", 1),
                 packed ? Gzipped(labels) : labels);
  }
  // The sizes of the splits, with 0 for none.
  std::pair<int, int> Sizes(const std::string& data, const std::string& test_data = "") {
    const DataSplits splits =
        OpenData({.data = folder / data, .test_data = test_data.empty() ? "" : folder / test_data});
    return {splits.train->size(), splits.test ? splits.test->size() : 0};
  }

  TempFolder folder;
};

TEST_F(OpenPath, FindsBothSplitsUnderTheNamesThatPeopleHave) {
  const std::pair<std::string, std::string> layouts[] = {
      {"train-{0}-idx{1}-ubyte.gz", "t10k-{0}-idx{1}-ubyte.gz"},
      {"train-{0}.idx{1}-ubyte", "t10k-{0}.idx{1}-ubyte"},
      {"TRAIN_{0}.IDX{1}", "Test_{0}.IDX{1}"},
      {"{0}.idx{1}", "{0}-test.idx{1}"},
      {"emnist-digits-train-{0}-idx{1}-ubyte.gz", "emnist-digits-test-{0}-idx{1}-ubyte.gz"},
      {"MNIST/raw/train-{0}-idx{1}-ubyte", "MNIST/raw/t10k-{0}-idx{1}-ubyte"},
      {"raw/train-{0}-idx{1}-ubyte", "raw/t10k-{0}-idx{1}-ubyte"},
      {"train-{0}-idx{1}-ubyte/train-{0}.idx{1}-ubyte", "t10k-{0}-idx{1}-ubyte/t10k-{0}-idx{1}"}};
  int count = 0;
  for (const auto& [train, test] : layouts) {
    const std::string place = fmt::format("layout {}/", ++count);
    WriteSplit(place + train, 5, /*packed=*/true);
    WriteSplit(place + test, 2);
    EXPECT_EQ(Sizes(place), std::pair(5, 2)) << train;
  }
}

TEST_F(OpenPath, PrefersUnpackedCopiesAndIgnoresClutter) {
  WriteSplit("train-{0}.idx{1}-ubyte", 5);
  WriteSplit("train-{0}-idx{1}-ubyte.gz", 6, /*packed=*/true);
  WriteSplit("._train-{0}-idx{1}-ubyte", 7);
  WriteSplit("train-{0}-idx{1}-ubyte.gz.md5", 8);
  folder.Write("class-labels", "cat dog");
  EXPECT_EQ(Sizes("."), std::pair(5, 0));
}

TEST_F(OpenPath, FindsTheLabelsAndTestSplitOfAnImagesFile) {
  WriteSplit("a-train-{0}-idx{1}-ubyte", 5);
  WriteSplit("a-test-{0}-idx{1}-ubyte", 2);
  WriteSplit("b-train-{0}-idx{1}-ubyte", 6);
  WriteSplit("my_{0}.dat", 7);
  WriteSplit("c-{0}/c-{0}", 8);
  EXPECT_EQ(Sizes("a-train-images-idx3-ubyte"), std::pair(5, 2));
  EXPECT_EQ(Sizes("a-test-images-idx3-ubyte"), std::pair(2, 0));
  EXPECT_EQ(Sizes("b-train-images-idx3-ubyte"), std::pair(6, 0));
  EXPECT_EQ(Sizes("my_images.dat"), std::pair(7, 0));
  EXPECT_EQ(Sizes("c-images/c-images"), std::pair(8, 0));
}

TEST_F(OpenPath, ListsTheChoicesInAFolderOfSeveralSets) {
  WriteSplit("a-train-{0}", 5);
  WriteSplit("b-train-{0}", 6);
  EXPECT_THAT([&] { Sizes("."); }, FailsWith(kExitBadInput, "(a-train-images, b-train-images)"));
}

TEST_F(OpenPath, TakesTestDataFromAFoldersTestSplitIfItHasOne) {
  WriteSplit("a/train-{0}", 5);
  folder.Write("a/test-images", "never read");
  WriteSplit("b/train-{0}", 6);
  WriteSplit("b/test-{0}", 3);
  WriteSplit("c/train-{0}", 7);
  WriteSplit("d/test-{0}", 4);
  EXPECT_EQ(Sizes("a", "b"), std::pair(5, 3));
  EXPECT_EQ(Sizes("a", "b/train-images"), std::pair(5, 6));
  EXPECT_EQ(Sizes("a", "c"), std::pair(5, 7));
  EXPECT_EQ(Sizes("a", "d"), std::pair(5, 4));
  EXPECT_THAT([&] { Sizes("d"); }, FailsWith(kExitBadInput, "only test files"));
}

TEST_F(OpenPath, RefusesTestExamplesOfAnotherShape) {
  WriteIdxFolder(folder / "a", {.side = 8});
  WriteIdxFolder(folder / "b", {.side = 9});
  EXPECT_THAT([&] { Sizes("a", "b"); }, FailsWith(kExitBadInput, "idx3-ubyte' are 9x9x1 but"));
}

TEST_F(OpenPath, SaysWhichFileIsMissing) {
  WriteIdxFolder(folder.path());
  std::filesystem::remove(folder / "t10k-labels-idx1-ubyte");
  EXPECT_THAT([&] { Sizes("."); },
              FailsWith(kExitBadInput, "t10k-images-idx3-ubyte' has no labels"));
  std::filesystem::rename(folder / "train-images-idx3-ubyte", folder / "x");
  EXPECT_THAT([&] { Sizes("."); }, FailsWith(kExitBadInput, "has no images"));
  EXPECT_THAT([&] { Sizes("x"); }, FailsWith(kExitBadInput, "which file holds the labels"));
  EXPECT_THAT([&] { Sizes("train-labels-idx1-ubyte"); },
              FailsWith(kExitBadInput, "give the images file"));
}

TEST_F(OpenPath, RefusesWhatIsNoData) {
  folder.Write("notes.txt", "hello");
  EXPECT_THAT([&] { Sizes("."); }, FailsWith(kExitBadInput, "no data in a known format"));
  EXPECT_THAT([&] { Sizes("notes.txt"); }, FailsWith(kExitBadInput, "no data in a known format"));
  EXPECT_THAT([&] { Sizes(".", "gone"); }, FailsWith(kExitBadInput, "--test_data"));
  WriteSplit("train-{0}-idx{1}-ubyte.gz", 2);
  folder.Write("train-images-idx3-ubyte.gz", "<html>");
  EXPECT_THAT([&] { Sizes("train-images-idx3-ubyte.gz"); }, FailsWith(kExitBadInput, "web page"));
}

TEST_F(OpenPath, ReadsTheGeneratedFolderThatOtherTestsTrainOn) {
  const DataSplits splits =
      OpenData({.data = WriteIdxFolder(folder / "a",
                                       {.train = 301, .test = 7, .side = 20, .classes = 300})});
  EXPECT_EQ(splits.origin, folder / "a");
  EXPECT_EQ(splits.train->classes(), 300);
  EXPECT_EQ(splits.test->size(), 7);
  EXPECT_EQ(LabelOf(*splits.train, 299), 299);
  EXPECT_GT(ValuesOf(*splits.train, 299)[299], 0.5);
  EXPECT_LT(ValuesOf(*splits.train, 299)[298], 0.5);
}

TEST(OpenName, ListsTheBuiltInNamesForAnUnknownOne) {
  EXPECT_THAT([] { OpenData({.data = "mnsit"}); },
              FailsWith(kExitBadInput, "one of mnist, fashion-mnist, cifar10, synthetic"));
  for (const char* name : {"mnist", "fashion-mnist", "synthetic"}) EXPECT_TRUE(IsBuiltInData(name));
  EXPECT_FALSE(IsBuiltInData("./mnist"));
}

}  // namespace
}  // namespace gradwire
