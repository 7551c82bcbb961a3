#include <cstdlib>
#include <filesystem>
#include <map>

#include "data/tables/table.h"
#include "tests/data/table_helpers.h"

namespace gradwire {
namespace {

using testing::HasSubstr;

constexpr std::string_view kBirdsHeader = "mass,island,label\n";
constexpr std::string_view kBirdsBody =
    "1250.5,Côte,gull\n-2.25,Dream,tern\n3,Côte,gull\n4.5,Dream,tern\n";
const std::string kBirds = std::string(kBirdsHeader).append(kBirdsBody);
const TableRows kBirdRows = {{1250.5, 1, 0, 0}, {-2.25, 0, 1, 1}, {3, 1, 0, 0}, {4.5, 0, 1, 1}};

// Returns the table with each of the replacements made everywhere, in turn.
std::string Birds(const std::vector<std::pair<std::string, std::string>>& replacements) {
  std::string text = kBirds;
  for (const auto& [from, to] : replacements) {
    for (size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size())
      text.replace(at, from.size(), to);
  }
  return text;
}

std::string BirdsInUtf16(bool big_endian) {
  std::string bytes = big_endian ? "\xfe\xff" : "\xff\xfe";
  for (const char letter : Birds({{"ô", "\xf4"}, {",", "\t"}, {"\n", "\r\n"}}))
    bytes += big_endian ? std::string{'\0', letter} : std::string{letter, '\0'};
  return bytes;
}

TEST(Csv, GivesTheCleanFilesResultHoweverItWasSaved) {
  const std::map<std::string, std::string> files = {
      {"clean", kBirds},
      {"totals", kBirds + "1255.75,,Total\n313.9,,Average\n"},
      {"gzip", Gzipped(kBirds)},
      {"byte-order mark", "\xef\xbb\xbf" + kBirds},
      {"CRLF", Birds({{"\n", "\r\n"}})},
      {"CR", Birds({{"\n", "\r"}})},
      {"separate accent", Birds({{"3,Cô", "3,Co\u0302"}})},
      {"no last line end", kBirds.substr(0, kBirds.size() - 1)},
      {"tabs", Birds({{",", "\t"}})},
      {"bars", Birds({{",", "|"}})},
      {"semicolons", Birds({{",", ";"}})},
      {"decimal commas", Birds({{",", ";"}, {".", ","}})},
      {"quoted decimal commas",
       Birds({{"1250.5", "\"1250,5\""}, {"-2.25", "\"-2,25\""}, {"4.5", "\"4,5\""}})},
      {"thousands points", Birds({{",", ";"}, {".", ","}, {"1250", "1.250"}})},
      {"thousands spaces", Birds({{",", ";"}, {".", ","}, {"1250", "1\u00a0250"}})},
      {"thousands commas", Birds({{"1250.5", "\"1,250.5\""}})},
      {"exponents and signs", Birds({{"1250.5", "+1.2505E3"}, {"-", "\u2212"}})},
      {"negatives in brackets", Birds({{"-2.25", "(2.25)"}})},
      {"minus at the end", Birds({{"-2.25", "2.25-"}})},
      {"full-width digits", Birds({{"1250.5", "１２５０.５"}})},
      {"sep line", "sep=;\n" + Birds({{",", ";"}})},
      {"title", "Birds, 2024\n\n" + kBirds},
      {"padded title", "Birds,,\nRows,4,\n,,\n" + kBirds},
      {"comments", "# Exported: today\n# By: a, b, c\n" + kBirds + "# End\n"},
      {"NumPy's header", "# " + kBirds},
      {"code fence", "```csv\n" + kBirds + "```\n"},
      {"units", Birds({{"label\n", "label\ng,,\n"}})},
      {"empty rows", Birds({{"\n", "\n\n,,\n  \n"}})},
      {"repeated header", Birds({{"\n3,", "\nmass,island,label\n3,"}})},
      {"letter case", Birds({{"label", "LABEL"}, {"3,Côte,gull", "3,CÔTE,Gull"}})},
      {"full stop", Birds({{"4.5,Dream,tern", "4.5,Dream,tern."}})},
      {"full-width letters", Birds({{"4.5,Dream", "4.5,Ｄｒｅａｍ"}})},
      {"spaces", Birds({{",", " , "}})},
      {"quotes", Birds({{"Dream", " \"Dream\" "}, {"4.5", "\"4.5\""}})},
      {"quoted newlines", Birds({{"Dream", "\"Dr,\"\"e\"\"\nam\""}})},
      {"last separator", Birds({{"\n", ",\n"}})},
      {"last separator but in the header", Birds({{"\n", ",\n"}, {"label,", "label"}})},
      {"no header", std::string(kBirdsBody)},
      {"title and no header", "Birds\n" + std::string(kBirdsBody)},
      {"pandas' index",
       ",mass,island,label\n0,1250.5,Côte,gull\n1,-2.25,Dream,tern\n2,3,Côte,gull\n3,4.5,Dream,"
       "tern\n"},
      {"R's row names",
       "mass,island,label\n1,1250.5,Côte,gull\n2,-2.25,Dream,tern\n3,3,Côte,gull\n4,4.5,Dream,"
       "tern\n"},
      {"pandas' names", "0,1,2\n" + std::string(kBirdsBody)},
      {"label first",
       "label,mass,island\ngull,1250.5,Côte\ntern,-2.25,Dream\ngull,3,Côte\ntern,4.5,Dream\n"}};
  for (const auto& [name, content] : files) {
    SCOPED_TRACE(name);
    const Reading reading = Unscaled(name == "pandas' names" ? "2" : "");
    EXPECT_NO_THROW(EXPECT_EQ(RowsOf(OpenTable(content, reading)), kBirdRows));
  }
}

TEST(Csv, IsUtf8UnlessAnotherEncodingIsNamed) {
  for (const auto& [encoding, content] : {std::pair{"utf-16", BirdsInUtf16(false)},
                                          {"utf-16", BirdsInUtf16(true)},
                                          {"cp1252", Gzipped(Birds({{"ô", "\xf4"}}))}}) {
    ExpectTableRefused(content, "name its encoding with --encoding");
    const DataSplits data = OpenTable(content, {.encoding = encoding, .feature_scaling = "none"});
    EXPECT_EQ(RowsOf(data), kBirdRows);
    EXPECT_EQ(data.schema.table().columns(1).categories(0), "Côte");
  }
  const std::string polish =
      "x,label\n1,\xa3\xf3"
      "d\x9f\n2,Opole\n";
  ExpectTableRefused(polish, "is not UTF-8 text, as line 2 has");
  EXPECT_EQ(ClassesOf(OpenTable(polish, {.encoding = "cp1250"})), "Opole|Łódź");
}

TEST(Csv, ReadsNumbersThatSpacesSeparate) {
  EXPECT_EQ(RowsOf(OpenTable("  1.5   2 0\n 2.5\t-3 1 \n", Unscaled())),
            (TableRows{{1.5, 2, 0}, {2.5, -3, 1}}));
}

TEST(Csv, TellsAHeaderFromDataWhenAllIsText) {
  const std::string body = "red,big,yes\nblue,small,no\nred,small,yes\nblue,big,no\n";
  EXPECT_EQ(RowsOf(OpenTable("colour,size,eaten\n" + body, Unscaled("eaten"))),
            RowsOf(OpenTable(body, Unscaled("3"))));
}

TEST(Csv, KnowsAHeaderOfWavelengthsByItsLabel) {
  EXPECT_EQ(RowsOf(OpenTable("class,400,410.5\na,1,2\nb,3,4\n", Unscaled())),
            (TableRows{{1, 2, 0}, {3, 4, 1}}));
}

TEST(Csv, SaysWhatItAssumed) {
  EXPECT_THAT(NotesOf(OpenTable("Birds\n" + Birds({{",", ";"}, {".", ","}}))),
              AllOf(HasSubstr("Left out: line 1 of"), HasSubstr("decimal commas")));
}

TEST(Csv, RefusesAMarkThatMayPartDecimalsOrThousands) {
  ExpectTableRefused("a;label\n12;x\n1,234;y\n", "has '1,234', where the mark may part");
  ExpectTableRefused("a;label\n12;x\n1.234;y\n", "line 3 of");
  EXPECT_EQ(RowsOf(OpenTable("a;b;label\n12;0,5;x\n1.234;1,125;y\n", Unscaled())),
            (TableRows{{12, 0.5, 0}, {1234, 1.125, 1}}));
}

TEST(Csv, NamesTheLineOfABadRowOrSkipsAndCountsIt) {
  const std::map<std::string, std::string> rows = {
      {"5,Dream", "has 2 cells where other rows have 3"},
      {"5,Dream,tern,7", "has 4 cells"},
      {"5,\"Dream,tern", "has a quote that is not closed"},
      {"about 5,Dream,tern", "has 'about 5' in column 'mass'"},
      {"(5),Dream,tern", "has '(5)' in column 'mass'"},
      {"#DIV/0!,Dream,tern", "has '#DIV/0!'"},
      {"1e999,Dream,tern", "beyond a 32-bit float"},
      {"5,Dream,", "has no label"},
      {"5," + std::string(kMaxCellBytes + 1, 'x') + ",tern", "over the limit of 65,536 bytes"}};
  for (const auto& [row, words] : rows) {
    for (const auto& [before, line] :
         {std::pair{"1250", "line 2 of data file"}, {"4.5", "line 5 of data file"}}) {
      const std::string content = Birds({{before, row + "\n" + before}});
      ExpectTableRefused(content, words);
      ExpectTableRefused(content, line);
      const DataSplits data = OpenTable(content, {.feature_scaling = "none", .skip_bad = true});
      EXPECT_EQ(RowsOf(data), kBirdRows) << words;
      EXPECT_EQ(data.skipped, 1) << words;
    }
  }
}

TEST(Csv, CountsTheLinesInsideQuotes) {
  ExpectTableRefused(Birds({{"Dream", "\"Dre\nam\""}}) + "5\n", "line 8 of");
}

TEST(Csv, DoesNotTakeAFlawedFirstRowForAHeaderOrATitle) {
  ExpectTableRefused("oops,Côte,gull\n" + std::string(kBirdsBody), "line 1 of", Unscaled("3"));
  ExpectTableRefused("7,Côte\n" + std::string(kBirdsBody), "line 1 of", Unscaled("3"));
}

TEST(Csv, RefusesWhatIsNoTable) {
  const TempFolder folder;
  const auto open = [&](std::string_view content) {
    return [&, content] { OpenData({.data = folder.Write("a.CSV", content)}); };
  };
  EXPECT_THAT(open(""), FailsWith(kExitBadInput, "has no rows of data"));
  EXPECT_THAT(open(kBirdsHeader), FailsWith(kExitBadInput, "has no rows of data"));
  EXPECT_THAT(open("<!DOCTYPE html>\n<p>404"), FailsWith(kExitBadInput, "is a web page"));
  EXPECT_THAT(open({"PK\3\4\0\0\0", 7}), FailsWith(kExitBadInput, "is not UTF-8 text"));
  ExpectTableRefused("Some notes.\nThey are, in short, no table.\nAt all.\n",
                     "no data in a known format");
  ExpectTableRefused("a,a,label\n1,2,x\n", "two columns named 'a'");
}

TEST(Csv, RefusesTooManyColumns) {
  const TempFolder folder;
  const auto path = folder.Write("wide.csv", std::string(kMaxTableColumns, ',') + "1\n");
  EXPECT_THAT([&] { OpenData({.data = path}); },
              FailsWith(kExitBadInput, "limit of 100,000 columns"));
}

TEST(Csv, FindsTheSplitsInAFolder) {
  const TempFolder folder;
  folder.Write("birdsTrain.csv.gz", Gzipped(kBirds));
  folder.Write("TEST.tsv", "LABEL\tIsland\tMass\ntern\tDream\t7\n");
  folder.Write("latest.csv", kBirds);
  folder.Write("README.md", "a, b\nc, d\n");
  const DataSplits data = OpenData({.data = folder.path(), .reading = Unscaled()});
  EXPECT_EQ(RowsOf(data), kBirdRows);
  EXPECT_EQ(RowsOf({.train = data.test}), (TableRows{{7, 0, 1, 1}}));
  EXPECT_THAT(NotesOf(data), HasSubstr("'latest.csv'"));

  folder.Write("train2.csv", kBirds);
  EXPECT_THAT([&] { OpenData({.data = folder.path()}); },
              FailsWith(kExitBadInput, "several tables"));
}

TEST(Csv, ReadsThePenguins) {
  const char* shared = std::getenv("GRADWIRE_TEST_DATA");
  if (shared == nullptr) GTEST_SKIP() << "GRADWIRE_TEST_DATA is not set";
  const DataSplits data = OpenData({.data = std::string(shared) + "/samples/penguins_processed.csv",
                                    .reading = {.label = "species"}});
  EXPECT_EQ(data.train->size(), 334);
  EXPECT_EQ(data.train->shape(), (ImageShape{1, 1, 4}));
  EXPECT_EQ(data.train->classes(), 3);
  EXPECT_EQ(data.schema.label(), "species");
}

}  // namespace
}  // namespace gradwire
