// What each column of a table is taken for: numbers, codes, the label, row numbers or the split.
#include <array>

#include "tests/data/table_helpers.h"

namespace gradwire {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::UnorderedElementsAreArray;

std::vector<std::string> FeaturesOf(const DataSplits& data) {
  std::vector<std::string> names;
  for (const auto& column : data.schema.table().columns()) names.push_back(column.name());
  return names;
}

std::string CyclingTable(const std::vector<std::string>& values) {
  return TableOf("code,label", 4 * static_cast<int>(values.size()), [&](int row) {
    return fmt::format("{},{}", values[row % values.size()], row % 2);
  });
}

TEST(TableCodes, InAColumnOfTextStayApartUnderTheirOwnNames) {
  const std::vector<std::vector<std::string>> columns = {
      {"12e34567", "98e76543", "a1b2c3d4", "ffee0a0b"},
      {"007", "7", "07", "x"},
      {"1", "1.0", "1.10", "1.1", "beta"},
      {"12345678901234567890", "12345678901234567891", "none"},
      {"12345678901234567890", "12345678901234567891"},
      {"12e34567", "98e76543", "00000123"},
      {"AA", "Aa", "aa"},
      {"1A", "1B", "2C", "2D", "3"},
      {"inf", "Infinity", "cav", "art"}};
  for (const std::vector<std::string>& codes : columns) {
    const DataSplits data = OpenTable(CyclingTable(codes));
    EXPECT_THAT(data.schema.table().columns(0).categories(), UnorderedElementsAreArray(codes));
    EXPECT_EQ(RowsOf(OpenTable(CyclingTable(codes), Following(data))), RowsOf(data));
  }
  const DataSplits hashes = OpenTable(CyclingTable(columns[0]));
  EXPECT_EQ(RowsOf(OpenTable("code,label\n55e55555,1\n", Following(hashes))),
            (TableRows{{0, 0, 0, 0, 1}}));
}

TEST(TableCodes, AsLabelsStayApartUnderTheirOwnNames) {
  const DataSplits data = OpenTable(TableOf("x,label", 12, [](int row) {
    return fmt::format("0.5,{}", std::array{"4.1", "4.10", "4.2"}[row % 3]);
  }));
  EXPECT_EQ(ClassesOf(data), "4.1|4.10|4.2");
  EXPECT_EQ(RowsOf(OpenTable("x,label\n0.5,4.10\n", Following(data))), (TableRows{{0, 1}}));
  EXPECT_EQ(ClassesOf(OpenTable("x,label\n1,01\n2,1\n3,001\n")), "001|01|1");
  EXPECT_EQ(ClassesOf(OpenTable("4.1 1:1\n4.10 1:2\n4.1 1:3\n4.10 1:4\n")), "4.1|4.10");
}

TEST(TableCodes, ThatStartWithDigitsAreCategories) {
  for (const char* joint : {"_", "-", ""}) {
    const DataSplits data = OpenTable(TableOf("day,label", 120, [&](int row) {
      return fmt::format("{:04}{}LGA,{}", 501 + row % 30, joint, row % 2);
    }));
    EXPECT_EQ(data.train->shape().size(), 30) << joint;
  }
}

TEST(TableLabel, IsNotGuessedFromTheValuesUnderAHeader) {
  const auto houses = [](const char* header, const char* format) {
    return TableOf(header, 40, [&](int row) {
      return fmt::format(fmt::runtime(format), 1 + row % 4, 50.5 + row, 100'000 + row * row * 77);
    });
  };
  ExpectTableRefused(houses("rooms,area,price", "{},{},{}"),
                     "--label with 'rooms', 'area' or 'price'");
  ExpectTableRefused(houses("price,area,rooms", "{2},{1},{0}"), "pass --label");
  ExpectTableRefused(houses("area,price,town", "{1},{2},t{0}"), "pass --label");
  ExpectTableRefused(houses("area,class,price", "{1},{0},{2}"), "pass --label");
  ExpectTableRefused(houses("", "{},{},{}"), "pass --label");
  ExpectTableRefused(houses("", "t{},{},{}"), "pass --label");
  EXPECT_EQ(OpenTable(houses("area,price,Class", "{1},{2},{0}")).schema.label(), "Class");
}

TEST(TableLabel, OfWholeMeasurementsIsRefusedUnlessCalledCategorical) {
  for (const int different : {200, 25}) {
    const std::string content = TableOf("x,target", 200, [&](int row) {
      return fmt::format("{}.5,{}", row, 150'000 + row % different * 1000);
    });
    ExpectTableRefused(content, "holds measurements, such as 150000 in line 2");
    EXPECT_EQ(OpenTable(content, {.categorical = "target"}).train->classes(), different);
  }
  const auto labelled = [](const char* format, int classes) {
    return TableOf("x,label", 200,
                   [&](int row) { return fmt::format(fmt::runtime(format), row % classes); });
  };
  EXPECT_EQ(OpenTable(labelled("0.5,{}", 100)).train->classes(), 100);
  ExpectTableRefused(labelled("0.5,${}00", 50), "which holds numbers");
  ExpectTableRefused(labelled("0.5,{}", 2) + "\n0.5,#REF!", "line 202 of");
  ExpectTableRefused(labelled("0.5,Ann {}", 200), "text that seldom repeats");
  ExpectTableRefused(labelled("0.5,{}", 1), "the same in every row");
}

TEST(TableRowNumbers, AreLeftOutUnderAnyName) {
  const auto with = [](const std::function<int(int)>& number) {
    return OpenTable(TableOf("x,Nr,label", 100, [&](int row) {
      return fmt::format("{}.5,{},{}", row % 7, number(row), row / 50);
    }));
  };
  const std::vector<std::function<int(int)>> countings = {
      [](int row) { return 10'000 + row; }, [](int row) { return 100 - row; },
      [](int row) { return row * 37 % 100; }, [](int row) { return 1000 * row; },
      [](int row) { return 5 * row + row % 3; }};
  for (const auto& counting : countings) {
    const DataSplits data = with(counting);
    EXPECT_THAT(FeaturesOf(data), ElementsAre("x"));
    EXPECT_THAT(NotesOf(data), HasSubstr("Left out: 'Nr' (row numbers"));
  }
  EXPECT_THAT(FeaturesOf(with([](int row) { return row % 24; })), ElementsAre("x", "Nr"));
  EXPECT_THAT(FeaturesOf(with([](int row) { return row * 7919 % 10'007; })),
              ElementsAre("x", "Nr"));
}

TEST(TableFlags, DropColumnsAndMakeNumbersCategories) {
  const std::string content = "user,a:b,x,note,label\n30,1,0.5,$1,0\n4,2,1.5,2,1\n30,3,2.5,3,0\n";
  const DataSplits data = OpenTable(
      content, {.drop_columns = "a:b:4", .categorical = "USER", .feature_scaling = "none"});
  EXPECT_EQ(RowsOf(data), (TableRows{{0, 1, 0.5, 0}, {1, 0, 1.5, 1}, {0, 1, 2.5, 0}}));
  EXPECT_THAT(NotesOf(data), HasSubstr("'a:b' and 'note' (by --drop_columns)"));
  const DataSplits other = OpenTable("x,more,user,label\n7,1,4.0,1\n", Following(data));
  EXPECT_EQ(RowsOf(other), (TableRows{{1, 0, 7, 1}}));
  EXPECT_THAT(NotesOf(other), HasSubstr("Left out: 'more' of"));

  ExpectTableRefused(content, "name the column in --categorical or --drop_columns");
  ExpectTableRefused(content, "--categorical 'usr' is not a column", {.categorical = "x:usr"});
  ExpectTableRefused(content, "--drop_columns names the label",
                     {.label = "x", .drop_columns = "x"});
}

// 8 rows of the first mark, whose x is 1 or 3, then 2 of the second and 4 of the third.
std::string MarkedTable(const std::string& name, std::array<const char*, 3> marks) {
  return TableOf("x," + name + ",label", 14, [&](int row) {
    const int part = int{row >= 8} + int{row >= 10};
    return fmt::format("{},{},{}", 1 + row % 2 * 2 + 100 * part, marks[part], row % 2);
  });
}

TEST(TableSplitColumn, SplitsAndIsNoFeature) {
  for (const std::string& content :
       {MarkedTable("split", {"0", "1", "2"}), MarkedTable("Set", {"TRAIN", "dev", "Test"})}) {
    const DataSplits data = OpenTable(content, {.hold_out = {.test_share = 0.1}});
    for (const DataSplits& read : {data, OpenTable(content, Following(data))}) {
      ASSERT_TRUE(read.validation && read.test);
      EXPECT_THAT((std::array{read.train->size(), read.validation->size(), read.test->size()}),
                  ElementsAre(8, 2, 4));
      EXPECT_THAT(ValuesOf(*read.test, 0), ElementsAre(199));  // by the training rows' mean of 2
    }
  }
}

TEST(TableSplitColumn, IsRefusedWhereItsValuesMeanSeveralThings) {
  const std::string binary = MarkedTable("split", {"1", "0", "0"});
  ExpectTableRefused(binary, "which rows are for training is not clear");
  ExpectTableRefused(MarkedTable("split", {"1", "2", "3"}), "--drop_columns or --categorical");
  ExpectTableRefused(MarkedTable("part", {"train", "holdout", "test"}), "line 10 of");
  EXPECT_EQ(OpenTable(binary, {.drop_columns = "split"}).train->size(), 14);
  EXPECT_EQ(OpenTable(binary, {.categorical = "split"}).train->shape().size(), 3);
  EXPECT_EQ(OpenTable(MarkedTable("by", {"train", "bus", "car"})).train->shape().size(), 4);
}

TEST(TableOfAFineTunedRun, KeepsItsScalingCategoriesAndClasses) {
  const DataSplits first = OpenTable("x,c,label\n1,red,a\n5,green,b\n1,red,c\n5,green,c\n");
  const std::string content = "label,c,x\nc,red,7\nb,blue,9\n";
  const DataSplits tuned = OpenTable(content, {.inherited = first.schema});
  EXPECT_EQ(RowsOf(tuned), (TableRows{{2, 0, 1, 2}, {3, 0, 0, 1}}));
  EXPECT_EQ(ClassesOf(tuned), "a|b|c");
  EXPECT_EQ(RowsOf(OpenTable("a,green,3\n", Following(tuned))), (TableRows{{0, 1, 0, 0}}));
  EXPECT_EQ(ClassesOf(OpenTable(content + "d,red,1\n", {.inherited = first.schema})), "b|c|d");
  ExpectTableRefused(content, "--feature_scaling would change column 'x'",
                     {.feature_scaling = "none", .inherited = first.schema});
  ExpectTableRefused(content, "--drop_columns would change column 'c'",
                     {.drop_columns = "c", .inherited = first.schema});

  const DataSplits sparse = OpenTable("0 1:1 3:1\n1 1:5 3:5\n");
  EXPECT_EQ(RowsOf(OpenTable("0 1:7\n1 1:3\n", {.inherited = sparse.schema})),
            (TableRows{{2, 0, -1.5, 0}, {0, 0, -1.5, 1}}));
}

TEST(TableRowNumbers, AreAFeatureIfCalledNumeric) {
  const std::string years = TableOf(
      "year,x,label", 30, [](int row) { return fmt::format("{},0.5,{}", 1990 + row, row % 2); });
  EXPECT_THAT(NotesOf(OpenTable(years)), HasSubstr("unless --numeric"));
  EXPECT_EQ(RowsOf(OpenTable(years, {.numeric = "year", .feature_scaling = "none"}))[1],
            (std::vector<float>{1991, 0.5, 1}));
  ExpectTableRefused(years, "both name column 'year'", {.categorical = "year", .numeric = "1"});
}

TEST(TableLabel, InSeveralLetterCasesIsOneClassOnlyIfThatIsASlip) {
  EXPECT_EQ(ClassesOf(OpenTable("x,label\n1,yes\n2,no\n3,yes\n4,Yes\n")), "no|yes");
  const std::string genes = "x,label\n1,AA\n2,Aa\n3,aa\n4,AA\n";
  ExpectTableRefused(genes, "'AA', 'Aa' and 'aa', which may be one class or several");
  EXPECT_EQ(RowsOf(OpenTable(genes, {.categorical = "label", .feature_scaling = "none"})),
            (TableRows{{1, 0}, {2, 1}, {3, 2}, {4, 0}}));
}

TEST(TableLabel, OfCountsFromZeroIsRefusedWhereTheyThinOut) {
  const auto ending_in = [](int rows, int last) {
    return TableOf("x,label", 100 + rows,
                   [&](int row) { return fmt::format("0.5,{}", row < 100 ? row % 25 : last); });
  };
  ExpectTableRefused(ending_in(1, 40), "holds measurements");
  EXPECT_EQ(OpenTable(ending_in(4, 26)).train->classes(), 27);
}

TEST(TableNumbers, ThatAreWholeAreNegativeAsAccountantsWriteThem) {
  EXPECT_EQ(RowsOf(OpenTable("x,label\n(4232),0\n7-,1\n\"1,500\",0\n\"(1,250)\",1\n", Unscaled())),
            (TableRows{{-4232, 0}, {-7, 1}, {1500, 0}, {-1250, 1}}));
  ExpectTableRefused("grade,label\n1,0\n2-,1\n3,0\n", "'2-' in column 'grade'");
}

TEST(TableSplitColumn, WithAnUnknownSplitBesideTrainIsRefused) {
  ExpectTableRefused("set,x,label\ntrain,1,0\nholdout,2,1\n", "which rows are for training");
}

TEST(TableOverlap, OfTestAndTrainingRowsIsCounted) {
  const TempFolder folder;
  const DataSplits data =
      OpenData({.data = folder.Write("a.csv", "x,label\n1,0\n2,1\n3,0\n4,1\n"),
                .test_data = folder.Write("b.csv", "x,label\n4,1\n1,0\n9,1\n")});
  EXPECT_THAT(NotesOf(data), HasSubstr("also holds 2 of the 3 test examples"));
}

TEST(TableLabel, WithoutAHeaderIsTheFirstColumnIfNoOtherHoldsClasses) {
  EXPECT_EQ(RowsOf(OpenTable("0,0.5,2.5\n1,1.5,3.5\n", Unscaled())),
            (TableRows{{0.5, 2.5, 0}, {1.5, 3.5, 1}}));
  ExpectTableRefused("0,1,2.5\n1,0,3.5\n", "pass --label");
}

}  // namespace
}  // namespace gradwire
