#include "cli/stat/stat_table.h"

#include <gmock/gmock.h>

#include "cli/stat/stat_layout.h"

namespace gradwire {
namespace {

class StatTableTest : public testing::Test {
 protected:
  StatTableTest() {
    sample_.set_cpu_user(44.4);
    sample_.set_cpu_system(8);
    sample_.set_cpu_idle(47.6);
    sample_.set_disk_read(9999);
    sample_.set_disk_written(9999.6);
    sample_.set_interrupts(1155);
    sample_.set_context_switches(42'000);
    sample_.set_memory_used(846 << 20);
    sample_.set_memory_free(uint64_t{22'630} << 20);
    sample_.set_memory_buffers(5000 << 10);
    sample_.set_memory_cached(10'200 << 10);
  }

  StatTable TableOf(const StatOptions& options, StatTable::Style style = {}) const {
    return {ScreenLayouts(options, hosts_), style};
  }
  std::string NextRow(StatTable& table, ScreenSize screen = {}) const {
    return table.Row(0, std::vector(hosts_.size(), sample_), screen);
  }
  std::string FirstRow(const StatOptions& options, size_t width = 0) const {
    StatTable table = TableOf(options);
    return NextRow(table, {.width = width});
  }

  std::vector<StatHost> hosts_ = {{"node0"}};
  wire::HostSample sample_;
};

TEST_F(StatTableTest, ShowsFiguresInDstatsUnits) {
  EXPECT_EQ(FirstRow({.letters = "cdym"}),
            "--total-cpu-usage-- -dsk/total- ---system-- ------memory-usage-----\n"
            "usr sys idl wai stl| read  writ| int   csw | used  free  buff  cach\n"
            " 44   8  48   0   0|9999B   10k|1155    42k| 846M 22.1G 5000k 9.96M\n");
}

TEST_F(StatTableTest, ColoursPercentagesByThirdsAndAmountsByUnit) {
  StatTable table = TableOf({.letters = "cm"}, {.color = true});
  const std::string text = NextRow(table);
  for (const char* cell :
       {"\033[1;33m 44", "\033[1;31m  8", "\033[1;30m  0", "\033[1;32m 846", "\033[1;34m22.1"}) {
    EXPECT_THAT(text, testing::HasSubstr(cell));
  }
  EXPECT_THAT(text, testing::EndsWith("\033[0m\n"));
}

TEST_F(StatTableTest, RepeatsTheHeaderOnlyOnceItHasScrolledOffAScreen) {
  const auto rows_with_header = [&](bool repeat, size_t height) {
    StatTable table = TableOf({.letters = "c"}, {.repeat_headers = repeat});
    std::vector<int> rows;
    for (int row = 0; row < 12; ++row) {
      if (NextRow(table, {80, height}).starts_with("--total")) rows.push_back(row);
    }
    return rows;
  };
  EXPECT_THAT(rows_with_header(true, 6), testing::ElementsAre(0, 5, 10));
  EXPECT_THAT(rows_with_header(false, 6), testing::ElementsAre(0));
  EXPECT_THAT(rows_with_header(true, 0), testing::ElementsAre(0));
}

TEST_F(StatTableTest, KeepsTimeLoopbackAndMemoryOnEightyColumns) {
  EXPECT_THAT(FirstRow({}, 80),
              testing::StartsWith(
                  "----system---- --total-cpu-usage-- -net/total- ---net/lo-- ---memory--\n"
                  "     time     |usr sys idl wai stl| recv  send: recv  send| used  free\n"));
}

TEST_F(StatTableTest, MarksChosenColumnsThatDoNotFitAndShowsThemAfterAResize) {
  StatTable table = TableOf({.letters = "cdy"});
  EXPECT_EQ(NextRow(table, {.width = 40}),
            "--total-cpu-usage-- -dsk/total->\n"
            "usr sys idl wai stl| read  writ>\n"
            " 44   8  48   0   0|9999B   10k>\n");
  EXPECT_THAT(NextRow(table, {.width = 43}), testing::HasSubstr("| int   csw \n"));
  EXPECT_THAT(NextRow(table, {.width = 1}), testing::EndsWith(" 44   8  48   0   0>\n"));
}

TEST_F(StatTableTest, ShowsEachHostsFiguresUnderItsName) {
  hosts_ = {{"node0"}, {"node1"}};
  EXPECT_EQ(TableOf({.letters = "yT"}).Row(1700000000.75, {{sample_, {}}}, {}),
            "           ===node0=== ===node1===\n"
            "--epoch--- ---system-- ---system--\n"
            "  epoch   | int   csw | int   csw \n"
            "1700000000|1155    42k|   0     0 \n");
}

TEST_F(StatTableTest, FitsThreeHostsOnAWideScreenAndOnANarrowOne) {
  hosts_ = {{"node0"}, {"node1"}, {"node2"}};
  EXPECT_EQ(FirstRow({}, 130), FirstRow({}));
  for (const size_t width : {130, 80}) {
    const std::string text = FirstRow({}, width);
    EXPECT_LE(text.find('\n'), width);
    EXPECT_THAT(
        text, testing::AllOf(testing::HasSubstr("=node2="), testing::Not(testing::HasSubstr(">"))));
  }
}

TEST_F(StatTableTest, EachHostHasColumnsForItsOwnGpus) {
  const Columns columns = RecordedColumns({.letters = "Gt"}, {{"ps", 0}, {"node1", 2}});
  ASSERT_EQ(columns.size(), 1 + 2);
  EXPECT_EQ(columns.back().title, "gpu1");
  EXPECT_EQ(columns.back().host_index, 1);
}

TEST_F(StatTableTest, RecordsEveryColumnOfEveryHost) {
  const Columns columns = RecordedColumns({}, {{"node0"}, {"node1"}});
  ASSERT_EQ(columns.size(), 2 + 2 * 7);
  EXPECT_EQ(columns[1].title, "epoch");
  EXPECT_EQ(columns.back().host, "node1");
  EXPECT_EQ(columns.back().host_index, 1);
}

}  // namespace
}  // namespace gradwire
