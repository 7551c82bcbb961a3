// Tables in several files, and text that only resembles a table.
#include "tests/data/table_helpers.h"

namespace gradwire {
namespace {

using testing::HasSubstr;

DataSplits OpenFolderOfTables(const TempFolder& folder) {
  return OpenData({.data = folder.path(),
                   .reading = {.feature_scaling = "none", .hold_out = {.test_share = 0.25}},
                   .keep_whole = true});
}

TEST(TableFiles, InPartsAreOneTable) {
  for (const char* pattern :
       {"part-0000{}-c000.csv", "train-0000{}-of-00003.csv", "all-00{}.csv"}) {
    const TempFolder folder;
    const auto write = [&](int part, const std::string& content) {
      return folder.Write(fmt::format(fmt::runtime(pattern), part), content);
    };
    folder.Write("_SUCCESS", "");
    const std::filesystem::path first = write(0, "x,label\n1,a\n2,b");
    write(1, "");
    write(2, "\xef\xbb\xbfx,label\r\n3,c\r\n");
    EXPECT_EQ(RowsOf(OpenFolderOfTables(folder)), (TableRows{{1, 0}, {2, 1}, {3, 2}})) << pattern;
    EXPECT_THAT(NotesOf(OpenData({.data = first})), HasSubstr("as only one part was named"));
    const auto open = [&] { OpenFolderOfTables(folder); };
    const std::string last = write(2, "x,label\n3,\n");
    EXPECT_THAT(open, FailsWith(kExitBadInput, "line 2 of data file '" + last + "' has no label"));
    write(2, "label,x\nc,3\n");
    EXPECT_THAT(open, FailsWith(kExitBadInput, "columns in another order"));
  }
}

TEST(TableFiles, WithAShardMissingAreRefused) {
  const TempFolder folder;
  folder.Write("train-00000-of-00002.csv", "x,label\n1,a\n2,b\n");
  EXPECT_THAT([&] { OpenFolderOfTables(folder); }, FailsWith(kExitBadInput, "1 of the 2 shards"));
}

TEST(TableFiles, ForTestingWithoutLabelsGiveWayToAShare) {
  for (const char* test : {"x\n5\n6\n", "x,label\n5,\n6,\n"}) {
    const TempFolder folder;
    const std::filesystem::path train = folder.Write("train.csv", "x,label\n1,a\n2,b\n3,a\n4,b\n");
    const std::filesystem::path unlabelled = folder.Write("test.csv", test);
    const DataSplits data =
        OpenData({.data = folder.path(), .reading = {.hold_out = {.test_share = 0.25}}});
    EXPECT_EQ(data.train->size(), 3);
    EXPECT_TRUE(data.test_is_held_out);
    EXPECT_THAT(NotesOf(data), HasSubstr("test.csv' has no labels"));
    EXPECT_THAT([&] { OpenData({.data = train, .test_data = unlabelled}); },
                FailsWith(kExitBadInput, "column 'label'"));
  }
}

TEST(TableFiles, ForValidationAreUsed) {
  const TempFolder folder;
  folder.Write("train.csv", "x,label\n1,a\n2,b\n");
  folder.Write("dev.csv", "x,label\n3,b\n");
  EXPECT_EQ(RowsOf({.train = OpenFolderOfTables(folder).test}), (TableRows{{3, 1}}));
  folder.Write("test.csv", "x,label\n4,a\n");
  const DataSplits data = OpenFolderOfTables(folder);
  EXPECT_EQ(RowsOf({.train = data.validation}), (TableRows{{3, 1}}));
  EXPECT_EQ(RowsOf({.train = data.test}), (TableRows{{4, 0}}));
}

TEST(TableFiles, ThatStartWithCountsAreMatchedByPosition) {
  const TempFolder folder;
  folder.Write("x_training.csv", "3,3,finch,wren\n0,2.5,3,1\n1,5.5,6,0\n0,8.5,9,1\n");
  folder.Write("x_test.csv", "1,3,finch,wren\n1,2.5,3,0\n");
  const DataSplits data = OpenFolderOfTables(folder);
  EXPECT_EQ(RowsOf(data), (TableRows{{0, 2.5, 3, 1}, {1, 5.5, 6, 0}, {0, 8.5, 9, 1}}));
  EXPECT_EQ(RowsOf({.train = data.test}), (TableRows{{1, 2.5, 3, 0}}));
  EXPECT_EQ(RowsOf(OpenTable("3,4,ill,well\n1,2,3,4,0\n5,6,7,8,1\n5,6,7,9,1\n", Unscaled())),
            (TableRows{{1, 2, 3, 4, 0}, {5, 6, 7, 8, 1}, {5, 6, 7, 9, 1}}));
}

TEST(TableFiles, KeepALastRowWhoseCategoryIsAWordForTotals) {
  const DataSplits data = OpenTable(
      TableOf("grade,label", 10, [](int row) { return row % 2 == 0 ? "average,0" : "good,1"; }));
  EXPECT_EQ(RowsOf(OpenTable("grade,label\ngood,1\naverage,0\n", Following(data))),
            (TableRows{{0, 1, 1}, {1, 0, 0}}));
}

TEST(TableFiles, OfLibsvmThatCountFromOneAfterTrainingFromZeroAreRefused) {
  const DataSplits data = OpenTable("0 0:1 1:2\n1 0:3 2:4\n");
  ExpectTableRefused("0 1:1 2:2\n1 1:3 3:4\n", "seems to count features from 1", Following(data));
  EXPECT_EQ(OpenTable("0 0:0 1:1\n1 3:4\n", Following(data)).train->size(), 2);
}

TEST(TableFiles, OfVowpalWabbitAndLibffmAreNamedAsSuch) {
  for (const char* content :
       {"-1 |user young |item dear price:0.6\n1 |user old |item cheap price:0.1\n",
        "1 | price:.23 sqft:.25\n0 2 'second | price:.18 sqft:.15\n", "1 tag|f 13:0.5\n0 t|f 2:1\n",
        "1 | red big\n-1 | blue small\n"})
    ExpectTableRefused(content, "is in Vowpal Wabbit's format");
  ExpectTableRefused("0 0:0:1 1:2:1\n1 0:1:0.5 1:3:1\n",
                     "libffm's format (label field:index:value)");
  for (const char* content :
       {"1.5 | New York | a\n2.5 | Cape Town | b\n", "1.5|New York|a\n2.5|Cape Town|b\n"})
    EXPECT_EQ(OpenTable(content).schema.format(), "CSV");
}

}  // namespace
}  // namespace gradwire
