#include "data/tables/table.h"

#include <array>

#include "tests/data/table_helpers.h"

namespace gradwire {
namespace {

using testing::HasSubstr;

constexpr std::string_view kFruit =
    "weight,colour,label\n1,red,pear\n5,green,apple\n1,red,pear\n5,green,apple\n";

TEST(DataTable, StandardisesNumbersAndSpreadsCategories) {
  const DataSplits data = OpenTable(kFruit);
  EXPECT_EQ(RowsOf(data), (TableRows{{-1, 0, 1, 1}, {1, 1, 0, 0}, {-1, 0, 1, 1}, {1, 1, 0, 0}}));
  EXPECT_EQ(ClassesOf(data), "apple|pear");
  EXPECT_THAT(NotesOf(data),
              AllOf(HasSubstr("'label' is the label"), HasSubstr("'apple' and 'pear'"),
                    HasSubstr("standardised"), HasSubstr("'colour' (2)")));
  ExpectTableRefused(kFruit, "give standard, none or pixels", {.feature_scaling = "unit"});
}

TEST(DataTable, TakesCellsFromAnyFormat) {
  DataTable table({.name = "shard", .unit = "record"}, {"x", "label"});
  table.AddRow(std::array<Cell, 2>{2.0, "a"}, 1);
  table.AddRow(std::array<Cell, 2>{std::nan(""), "b"}, 2);
  Reading reading = Unscaled();
  EXPECT_EQ(RowsOf({.train = EncodeTable(table, reading)}), (TableRows{{2, 0}, {2, 1}}));
  table.AddRow(std::array<Cell, 2>{2.0, ""}, 3);
  EXPECT_THAT([&] { EncodeTable(table, reading); },
              FailsWith(kExitBadInput, "record 3 of shard has no label"));
}

TEST(DataTable, FillsMissingNumbersWithTheMeanAndMakesMissingTextACategory) {
  const DataSplits data = OpenTable("x,c,label\n1,u,0\n,u,1\nN/A,,0\n5,?,1\n", Unscaled());
  EXPECT_EQ(RowsOf(data), (TableRows{{1, 0, 1, 0}, {3, 0, 1, 1}, {3, 1, 0, 0}, {5, 1, 0, 1}}));
  EXPECT_THAT(NotesOf(data), HasSubstr("2 missing numbers"));
}

TEST(DataTable, KeepsAConstantColumnAtZero) {
  EXPECT_EQ(RowsOf(OpenTable("x,label\n0.1,0\n0.1,1\n0.1,0\n")),
            (TableRows{{0, 0}, {0, 1}, {0, 0}}));
}

TEST(DataTable, IsFittedOnlyToTheRowsThatAreTrainedOn) {
  const HoldOut hold_out{.test_share = 0.2, .validation_share = 0.2, .seed = 3};
  const std::vector<HoldOut::Use> uses = hold_out.UsesOf(20);
  const std::string content = TableOf("x,c,label\nbad,u,a", 20, [&](int row) {
    return uses[row] == HoldOut::kTraining ? fmt::format("2,{},a", "uv"[row % 2])
                                           : fmt::format("{}.5,w,b", 100 + row);
  });
  const DataSplits data = OpenTable(content, {.skip_bad = true, .hold_out = hold_out});
  EXPECT_EQ(data.schema.table().columns(0).mean(), 2);
  EXPECT_THAT(data.schema.table().columns(1).categories(), testing::ElementsAre("u", "v"));
  EXPECT_EQ(ClassesOf(data), "a|b");
  EXPECT_EQ(LabelOf(*data.test, 0), 1);
}

TEST(DataTable, HoldsOutEveryClassOfASortedFile) {
  const DataSplits data = OpenTable(
      TableOf("x,label", 300, [](int row) { return fmt::format("{}.5,{}", row, row / 100); }),
      {.hold_out = {.test_share = 0.1}});
  EXPECT_EQ(LabelOf(*data.test, 0), 0);
  EXPECT_EQ(LabelOf(*data.test, data.test->size() - 1), 2);
}

TEST(DataTable, OfPixelsEqualsTheIdxFiles) {
  std::vector<double> pixels(256);
  for (size_t i = 0; i < pixels.size(); ++i) pixels[i] = static_cast<double>(i * 7 % 256);
  const std::string content = TableOf("", 64, [&](int row) {
    return fmt::format("{},{}", row % 3 * 4,
                       fmt::join(std::span(pixels).subspan(4 * static_cast<size_t>(row), 4), ","));
  });
  std::vector<double> labels(64);
  for (size_t row = 0; row < labels.size(); ++row) labels[row] = static_cast<double>(row % 3 * 4);
  const TempFolder folder;
  folder.Write("train-images-idx3-ubyte", IdxBytes(0x08, {64, 2, 2}, pixels));
  folder.Write("train-labels-idx1-ubyte", IdxBytes(0x08, {64}, labels));
  const DataSplits idx = OpenData({.data = folder.path()});
  const DataSplits csv = OpenTable(content, {.feature_scaling = "pixels"});
  EXPECT_EQ(RowsOf(csv), RowsOf(idx));
  EXPECT_EQ(csv.train->fingerprint(), idx.train->fingerprint());
  EXPECT_EQ(RowsOf(OpenTable("1,510,0,0,127.5\n", Following(csv))), (TableRows{{2, 0, 0, 0.5, 1}}));
  ExpectTableRefused(content, "the training data is not", Following(idx));
}

TEST(DataTable, FindsTheLabelOrListsTheChoices) {
  EXPECT_EQ(OpenTable("a,Target,b\nu,v,w\nx,y,z\n").schema.label(), "Target");
  const std::string_view two = "kind,x,sex\n0,0.5,f\n1,1.5,m\n";
  ExpectTableRefused(two, "pass --label with 'kind', 'x' or 'sex'");
  ExpectTableRefused("0,0.5,1\n1,1.5,0\n", "pass --label with its number, from 1 to 3");
  EXPECT_EQ(OpenTable(two, Unscaled("SEX")).schema.label(), "sex");
  EXPECT_EQ(OpenTable(two, Unscaled("1")).schema.label(), "kind");
  ExpectTableRefused(two, "give 'kind', or a number from 1 to 3", Unscaled("kinds"));
  ExpectTableRefused(two, "is not a column", Unscaled("4"));
}

TEST(DataTable, OrdersNumericClassesByValue) {
  EXPECT_EQ(ClassesOf(OpenTable("x,label\n1,10\n2,9\n3,9.0\n")), "9|10");
  EXPECT_EQ(ClassesOf(OpenTable("x,label\n1,0\n2,200\n")), "0|200");
  EXPECT_EQ(ClassesOf(OpenTable("x,label\n1,a\n2,A\n")), "A|a");
}

TEST(DataTable, RefusesALabelOfMeasurements) {
  ExpectTableRefused("x,target\n1,21.5\n2,30\n3,8.25\n",
                     "holds measurements, such as 21.5 in line 2");
}

TEST(DataTable, LeavesOutIdsAndNamesAndSaysSo) {
  const DataSplits data = OpenTable(TableOf("UserId,name,ticket,empty,x,label", 60, [](int row) {
    return fmt::format("{0},Ann {0},{1}{0},,0.5,{2}", row, row % 2 == 0 ? "PC " : "", row / 30);
  }));
  EXPECT_EQ(data.train->shape().size(), 1);
  EXPECT_THAT(NotesOf(data),
              AllOf(HasSubstr("'UserId' (row numbers"), HasSubstr("'name' and 'ticket' (text"),
                    HasSubstr("'empty' (no values)")));
}

TEST(DataTable, TakesAFewCodesAmongWordsAsCategories) {
  const DataSplits data = OpenTable(TableOf("doors,label", 12, [](int row) {
    return fmt::format("{},{}", std::array{"2", "4", "5more"}[row % 3], row % 2);
  }));
  EXPECT_THAT(data.schema.table().columns(0).categories(), testing::ElementsAre("2", "4", "5more"));
}

TEST(DataTable, DoesNotTakePricesForIds) {
  ExpectTableRefused(
      TableOf("x,price,label", 30, [](int row) { return fmt::format("1,${}.5,{}", row, row % 2); }),
      "has '$0.5' in column 'price'");
}

TEST(DataTable, HoldsAsManyCategoriesAsTheLimitInAnyNumberOfRows) {
  const auto with_categories = [](int categories, int rows) {
    return TableOf("c,label", rows,
                   [&](int row) { return fmt::format("c{:05},{}", row % categories, row % 2); });
  };
  ExpectTableRefused(with_categories(10'001, 20'002), "10,001 categories, over the limit");
  std::vector<float> last(10'000);
  last[7'999] = 1;
  // As floats, these rows would take over 4 GiB.
  EXPECT_EQ(ValuesOf(*OpenTable(with_categories(10'000, 108'000)).train, 107'999), last);
}

TEST(DataTable, MatchesASettledSchemaByNameOrElseByPosition) {
  const DataSplits trained = OpenTable(kFruit);
  const TableRows labelled = {{2, 0, 1, 1}};
  EXPECT_EQ(RowsOf(OpenTable("Label,more,COLOUR,Weight\nPear,x,Red,7\n", Following(trained))),
            labelled);
  EXPECT_EQ(RowsOf(OpenTable("7,red,pear\n", Following(trained))), labelled);
  ExpectTableRefused("weight,label\n7,pear\n", "has no column 'colour'", Following(trained));
  ExpectTableRefused("weight,colour\n7,red\n", "has no column 'label'", Following(trained));
  ExpectTableRefused("7,red\n8,red\n", "has no column 'label'", Following(trained));
  ExpectTableRefused("7,red,1,2\n", "has 4 columns but the training data has 3",
                     Following(trained));
  ExpectTableRefused("weight,colour,label\nheavy,red,pear\n", "has 'heavy' in column 'weight'",
                     Following(trained));
}

TEST(DataTable, NeedsNoLabelsForPredictions) {
  const Reading reading = Following(OpenTable(kFruit), false);
  for (const char* content : {"colour,weight\nred,7\n", "weight,colour,label\n7,red,\n",
                              "7,red,plum\n7,red,plum\n", "7,red\n7,red\n"})
    EXPECT_EQ(RowsOf(OpenTable(content, reading))[0], (std::vector<float>{2, 0, 1, 0})) << content;

  const Reading label_first = Following(OpenTable("a,1.5,2.5\nb,3.5,4.5\n", Unscaled("1")), false);
  EXPECT_EQ(RowsOf(OpenTable("8,9\n", label_first)), (TableRows{{8, 9, 0}}));
  ExpectTableRefused("8,9,\n", "add a header", label_first);
}

TEST(DataTable, GivesAnUnseenCategoryZerosAndRefusesAnUnseenLabel) {
  const Reading reading = Following(OpenTable(kFruit));
  const DataSplits data = OpenTable("weight,colour,label\n3,blue,pear\n", reading);
  EXPECT_EQ(RowsOf(data), (TableRows{{0, 0, 0, 1}}));
  EXPECT_THAT(NotesOf(data), HasSubstr("'blue' in column 'colour'"));
  ExpectTableRefused("weight,colour,label\n3,red,plum\n", "has the label 'plum', but", reading);
}

}  // namespace
}  // namespace gradwire
