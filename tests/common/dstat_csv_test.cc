#include "common/monitor/dstat_csv.h"

#include <sys/resource.h>

#include <csignal>
#include <sstream>

#include <gmock/gmock.h>

#include "common/base/program.h"
#include "tests/support/errors.h"
#include "tests/support/temp_folder.h"

namespace gradwire {
namespace {

class DstatCsvTest : public testing::Test {
 protected:
  std::vector<std::string> Lines() const {
    std::vector<std::string> lines;
    std::istringstream text(Contents(path_));
    for (std::string line; std::getline(text, line);) lines.push_back(line);
    return lines;
  }

  TempFolder folder_;
  std::filesystem::path path_ = folder_ / "host.csv";
};

TEST_F(DstatCsvTest, PutsDstatsColumnsFirstAndWritesEachRowAtOnce) {
  wire::HostSample sample;
  sample.set_cpu_user(12.5);
  sample.set_cpu_idle(87.5);
  sample.set_disk_written(4096);
  sample.set_context_switches(7);
  sample.set_memory_used(uint64_t{1} << 40);
  wire::HostSample::Interface& ethernet = *sample.add_interfaces();
  ethernet.set_name("eth0");
  ethernet.set_received(300);
  wire::HostSample::Interface& loopback = *sample.add_interfaces();
  loopback.set_name("lo");
  loopback.set_loopback(true);
  loopback.set_sent(55);

  DstatCsv csv(path_, "node0");
  csv.Append(1700000000.25, sample);
  ASSERT_EQ(Lines().size(), 7);
  EXPECT_THAT(Lines()[2], testing::StartsWith(R"("Host:","node0",,,,"User:",)"));
  EXPECT_EQ(Lines()[5],
            R"("usr","sys","idl","wai","stl","read","writ","recv","send","in","out","int","csw",)"
            R"("used","free","buff","cach","net/lo:recv","net/lo:send","time","epoch")");
  EXPECT_EQ(Lines()[6], "12.500,0,87.500,0,0,0,4096,300,0,0,0,0,7,1099511627776,0,0,0,0,55," +
                            LocalTimeText(1700000000) + ",1700000000.250");
}

TEST_F(DstatCsvTest, AHostsNameStaysTextOnOneLine) {
  const DstatCsv csv(path_, "=a,\"b\"\r\nc");
  ASSERT_EQ(Lines().size(), 6);
  EXPECT_THAT(Lines()[2], testing::StartsWith(R"("Host:","'=a,""b""??c",,,,)"));
}

TEST_F(DstatCsvTest, AResumedRunContinuesTheSameTable) {
  DstatCsv(path_, "node0").Append(1, wire::HostSample());
  DstatCsv(path_, "node0").Append(2, wire::HostSample());
  ASSERT_EQ(Lines().size(), 8);
  EXPECT_THAT(Lines()[7], testing::EndsWith(",2.000"));
}

TEST_F(DstatCsvTest, AMissingFolderIsAnErrorThatNamesTheFile) {
  EXPECT_THAT([&] { DstatCsv(folder_ / "absent/host.csv", "node0"); },
              FailsWith(kExitJobFailed, "absent/host.csv"));
}

TEST_F(DstatCsvTest, ARowThatDoesNotFitIsAnErrorAndLeavesNoPartBehind) {
  DstatCsv csv(path_, "node0");
  const std::string header = Contents(path_);
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit tight = {header.size() + 10, usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &tight);
  const std::optional<Error> error = ErrorFrom([&] { csv.Append(1, wire::HostSample()); });
  setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);

  EXPECT_EQ(error.value_or(Error(0, "")).exit_status(), kExitJobFailed);
  EXPECT_EQ(Contents(path_), header);
}

}  // namespace
}  // namespace gradwire
