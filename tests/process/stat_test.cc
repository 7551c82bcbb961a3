#include <algorithm>
#include <csignal>
#include <sstream>

#include "common/monitor/dstat_csv.h"
#include "tests/process/harness.h"

namespace gradwire {
namespace {

constexpr const char* kDebianDstat = "/usr/bin/dstat";

class StatTest : public testing::Test {
 protected:
  static Words LinesOf(const std::string& text) {
    Words lines;
    std::istringstream stream(text);
    for (std::string line; std::getline(stream, line);) lines.push_back(line);
    return lines;
  }

  Program StartStat(const Words& flags) { return {folder_, Words{"gradwire", "stat"} + flags}; }

  // Runs to its end, and returns the lines on stdout.
  Words Stat(const Words& flags) {
    Program stat = StartStat(flags);
    EXPECT_TRUE(stat.EndsWith(0));
    return LinesOf(stat.out());
  }

  // The stdout of a shell script in which $0 is gradwire.
  std::string Shell(const std::string& script) {
    const std::string program = GRADWIRE_BIN "/gradwire";
    Program shell(folder_, {"/bin/bash", "-o", "pipefail", "-c", script, program});
    EXPECT_TRUE(shell.EndsWith(0)) << script;
    return shell.out();
  }

  Words FileLines(const std::string& name) const { return LinesOf(Contents(folder_ / name)); }

  TempFolder folder_;
};

TEST_F(StatTest, ShowsTimeLoopbackAndMemoryByDefaultAndStopsAtTheCount) {
  const Words lines = Stat({"0.02", "3"});
  ASSERT_EQ(lines.size(), 2 + 3);
  EXPECT_EQ(lines[0],
            "----system---- --total-cpu-usage-- -dsk/total- -net/total- ---net/lo-- ---paging-- "
            "---system-- ------memory-usage-----");
  for (const std::string& line : lines) EXPECT_EQ(line.size(), lines[0].size()) << line;
}

TEST_F(StatTest, LettersCombineAndMeanTheSameAsLongFlags) {
  const std::string titles = "------memory-usage----- --total-cpu-usage-- ---net/lo--";
  EXPECT_EQ(Stat({"-mcnNlo", "1", "1"}).at(0), titles);
  EXPECT_EQ(Stat({"1", "1", "--mem", "--cpu", "--net", "-N", "lo"}).at(0), titles);
}

TEST_F(StatTest, HeadersOnScreenAndInTheCsvAreThoseOfDstat) {
  if (!std::filesystem::exists(kDebianDstat)) GTEST_SKIP() << "needs Debian's package dstat";
  for (const Words& flags :
       {Words{"-a"}, {"-tTmyc", "-n", "-N", "lo,total"}, {"-gn", "-N", "lo"}}) {
    SCOPED_TRACE(testing::PrintToString(flags));
    const Words screen = Stat(flags + Words{"--output=ours.csv", "1", "1"});
    Program dstat(folder_, Words{kDebianDstat} + flags + Words{"1", "1"});
    ASSERT_TRUE(dstat.EndsWith(0));
    EXPECT_EQ(screen.at(0), LinesOf(dstat.out()).at(0));
    EXPECT_EQ(screen.at(1), LinesOf(dstat.out()).at(1));

    // Debian 12's dstat fails on its first CSV row, so only its header can be compared.
    Program(folder_, Words{kDebianDstat} + flags + Words{"--output=theirs.csv", "1", "1"}).Wait();
    const Words ours = FileLines("ours.csv");
    const Words theirs = FileLines("theirs.csv");
    for (size_t line = 0; line < 4; ++line) {
      EXPECT_EQ(ours.at(line).substr(0, 7), theirs.at(line).substr(0, 7));
    }
    EXPECT_EQ(ours.at(4), theirs.at(4));
    EXPECT_EQ(ours.at(5), theirs.at(5));
    for (const char* name : {"ours.csv", "theirs.csv"}) std::filesystem::remove(folder_ / name);
  }
}

TEST_F(StatTest, TheDefaultCsvHasTheColumnsOfARunsFiles) {
  Stat({"--output", "stat.csv", "1", "1"});
  const DstatCsv csv(folder_ / "run.csv", "node0");
  EXPECT_EQ(FileLines("stat.csv").at(4), FileLines("run.csv").at(4));
  EXPECT_EQ(FileLines("stat.csv").at(5), FileLines("run.csv").at(5));
}

TEST_F(StatTest, AppendsToAnExistingCsvUnderAHeaderOfItsOwn) {
  Stat({"-c", "--output=stat.csv", "1", "1"});
  Stat({"-y", "--output=stat.csv", "1", "1"});
  const Words lines = FileLines("stat.csv");
  ASSERT_EQ(lines.size(), 7 + 7);
  EXPECT_EQ(lines[7] + lines[8], "");
  EXPECT_THAT(lines[9], testing::StartsWith("\"Host:\""));
  EXPECT_EQ(lines[12], R"("int","csw")");
}

TEST_F(StatTest, CtrlCEndsItWithAWholeCsv) {
  Program stat = StartStat({"--output=stat.csv", "0.01"});
  ASSERT_TRUE(Eventually([&] { return FileLines("stat.csv").size() > 8; }));
  stat.Signal(SIGINT);
  EXPECT_TRUE(stat.EndsWith(130));
  const Words lines = FileLines("stat.csv");
  EXPECT_THAT(Contents(folder_ / "stat.csv"), testing::EndsWith("\n"));
  EXPECT_EQ(std::ranges::count(lines.back(), ','), std::ranges::count(lines[5], ','));
}

TEST_F(StatTest, EndsWithoutWaitingForTheNextRowOnceItsReaderHasGone) {
  EXPECT_EQ(Shell(R"("$0" stat -y 3600 | head -1)"), "---system--\n");
}

TEST_F(StatTest, UsesColourOnATerminalUnlessToldNotTo) {
  if (!std::filesystem::exists("/usr/bin/script")) GTEST_SKIP() << "needs script(1)";
  const auto colored = [&](const std::string& variables, const std::string& flag) {
    return Shell("SHELL=/bin/sh PROGRAM=$0 TERM=xterm NO_COLOR= " + variables +
                 R"( script -qec '"$PROGRAM" stat )" + flag + " 1 1' /dev/null")
               .find('\033') != std::string::npos;
  };
  EXPECT_TRUE(colored("", ""));
  EXPECT_FALSE(colored("", "--nocolor"));
  EXPECT_FALSE(colored("NO_COLOR=1", ""));
  EXPECT_THAT(Stat({"--color", "1", "1"}).at(0), testing::StartsWith("\033["));
}

TEST_F(StatTest, SeesOnlyTheInterfacesOfItsNetworkNamespace) {
  if (Program(folder_, {"/bin/sh", "-c", "unshare --net true"}).Wait() != 0) {
    GTEST_SKIP() << "needs the right to make a network namespace";
  }
  EXPECT_EQ(Shell(R"(unshare --net "$0" stat -n -N lo,total 1 1 | tail -1)"),
            "   0     0 :   0     0 \n");
}

TEST_F(StatTest, PrintsItsHelpOnStdout) {
  EXPECT_THAT(Stat({"--help"}), testing::Contains(testing::HasSubstr("--output FILE")));
}

TEST_F(StatTest, BadUsageGetsOneSentenceAndNoRows) {
  const std::vector<std::pair<Words, std::string>> cases = {
      {{"-cq"}, "there is no flag -q"},
      {{"--ouput=a"}, "did you mean --output?"},
      {{"--output"}, "--output needs a value"},
      {{"-H", "-c"}, "-H needs a value"},
      {{"--cpu=0"}, "--cpu is a switch"},
      {{"--output=absent/a.csv"}, "cannot write absent/a.csv"},
      {{"-N", "lo,"}, "has an empty name"},
      {{"-N", "absent0"}, "no interface 'absent0'"},
      {{"0"}, "the delay is '0'"},
      {{"-1"}, "the delay is '-1'"},
      {{"nan"}, "the delay is 'nan'"},
      {{"1", "2.5"}, "the count is '2.5'"},
      {{"1", "2", "3"}, "'3' is one word too many"},
  };
  for (const auto& [flags, words] : cases) {
    Program stat = StartStat(flags);
    EXPECT_TRUE(stat.EndsWith(2, words));
    EXPECT_EQ(LinesOf(stat.err()).size(), 1);
    EXPECT_EQ(stat.out(), "");
  }
}

}  // namespace
}  // namespace gradwire
