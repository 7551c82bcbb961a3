#include <algorithm>
#include <cstdlib>
#include <map>

#include "tests/data/table_helpers.h"

namespace gradwire {
namespace {

constexpr std::string_view kSparseRows = "+1 1:0.5 3:2\n-1 2:-1\n";

TEST(Libsvm, GivesTheCleanFilesResultHoweverItWasWritten) {
  const std::map<std::string, std::string> files = {
      {"+1 and -1", std::string(kSparseRows)},
      {"gzip", Gzipped(kSparseRows)},
      {"0 and 1", "1 1:0.5 3:2\n0 2:-1\n"},
      {"1 and 2", "2 1:0.5 3:2\n1 2:-1\n"},
      {"1.0", "1.0 1:5e-1 3:2.0\n-1.0 2:-1\n"},
      {"words", "yes 1:0.5 3:2\nno 2:-1\n"},
      {"indices from 0", "+1 0:0.5 2:2\n-1 1:-1\n"},
      {"indices out of order", "+1 3:2 1:0.5\n-1 2:-1\n"},
      {"qid", "+1 qid:7 1:0.5 3:2\n-1 qid:8 2:-1\n"},
      {"comments", "# made, by hand\n+1 1:0.5 3:2 # 4:9\n-1 2:-1#x\n"},
      {"spaces", " +1\t1:0.5  3:2 \n\n-1 2:-1 "},
      {"Windows", "\xef\xbb\xbf+1 1:0.5 3:2 \r\n-1 2:-1\r\n"}};
  for (const auto& [name, content] : files) {
    const DataSplits data = OpenTable(content, Unscaled());
    EXPECT_EQ(RowsOf(data), (TableRows{{0.5, 0, 2, 1}, {0, -1, 0, 0}})) << name;
    EXPECT_EQ(data.schema.format(), "LIBSVM");
  }
}

TEST(Libsvm, GivesATestFileTheTrainingFilesFeatures) {
  const TempFolder folder;
  folder.Write("a1a", kSparseRows);
  folder.Write("a1a.t", "1 1:4\n-1\n");
  const DataSplits data = OpenData({.data = folder.path(), .reading = Unscaled()});
  EXPECT_EQ(RowsOf({.train = data.test}), (TableRows{{4, 0, 0, 1}, {0, 0, 0, 0}}));

  const DataSplits wider = OpenTable("1 2:4 9:1\n", Following(data));
  EXPECT_EQ(RowsOf(wider), (TableRows{{0, 4, 0, 1}}));
  EXPECT_THAT(NotesOf(wider), testing::HasSubstr("above 3"));
  EXPECT_EQ(RowsOf(OpenTable("1:4 3:5\n", Following(data, false))), (TableRows{{4, 0, 5, 0}}));
  ExpectTableRefused("1 0:4\n", "counts features from 0", Following(data));

  const DataSplits from_zero = OpenTable("+1 0:0.5 2:2\n-1 1:-1\n", Unscaled());
  EXPECT_EQ(RowsOf(OpenTable("1 1:4\n", Following(from_zero))), (TableRows{{0, 4, 0, 1}}));
}

TEST(Libsvm, NamesTheLineOfABadRowOrSkipsAndCountsIt) {
  for (const char* row : {"1 1:x", "1 1:0,5", "1 -2:1", "1 2:1 2:3", "1,2 1:1", "1 1:inf", "1:3"}) {
    const std::string content = std::string(kSparseRows) + row;
    ExpectTableRefused(content, "line 3 of data file");
    const DataSplits data = OpenTable(content, {.skip_bad = true});
    EXPECT_EQ(data.train->size(), 2) << row;
    EXPECT_EQ(data.skipped, 1) << row;
  }
}

TEST(Libsvm, RefusesWhatWouldBeTooLargeWhenDense) {
  ExpectTableRefused("1 4000000000:1\n", "has feature 4000000000, over the limit");
  std::string content;
  for (int row = 0; row < 6000; ++row) content += "1 99000:1\n";
  ExpectTableRefused(content, "536,870,912 cells");
}

TEST(Libsvm, IsNotSeenInTimesOfDay) {
  const DataSplits data = OpenTable("1.5,May 12:30,a\n2.5,May 13:30,b\n", Unscaled("3"));
  EXPECT_EQ(data.schema.format(), "CSV");
}

TEST(Libsvm, ReadsHeartScale) {
  const char* shared = std::getenv("GRADWIRE_TEST_DATA");
  if (shared == nullptr) GTEST_SKIP() << "GRADWIRE_TEST_DATA is not set";
  const DataSplits data =
      OpenData({.data = std::string(shared) + "/samples/heart_scale", .reading = Unscaled()});
  const TableRows rows = RowsOf(data);
  ASSERT_EQ(rows.size(), 270);
  EXPECT_EQ(data.train->shape(), (ImageShape{1, 1, 13}));
  EXPECT_EQ(ClassesOf(data), "-1|1");
  EXPECT_EQ(std::ranges::count_if(rows, [](const auto& row) { return row.back() == 1; }), 120);
  EXPECT_EQ(rows[0][0], 0.708333F);
  EXPECT_EQ(rows[0][10], 0);
}

}  // namespace
}  // namespace gradwire
