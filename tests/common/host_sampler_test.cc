#include "common/monitor/host_sampler.h"

#include <unistd.h>

#include <cmath>
#include <numeric>

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "tests/support/temp_folder.h"

namespace gradwire {
namespace {

std::string InterfaceLine(const std::string& name, uint64_t received, uint64_t sent,
                          uint64_t packets = 1) {
  return fmt::format("{:>6}:{} {} 0 0 0 0 0 0 {} {} 0 0 0 0 0 0\n", name, received, packets, sent,
                     packets);
}

std::string DiskLine(const std::string& name, uint64_t read, uint64_t written) {
  return fmt::format("   8       0 {} 5 0 {} 9 5 0 {} 9 0 9 9 0 0 0 0\n", name, read, written);
}

std::vector<float> CpuSharesOf(const wire::HostSample& sample) {
  return {sample.cpu_user(), sample.cpu_system(), sample.cpu_idle(), sample.cpu_wait(),
          sample.cpu_stolen()};
}

class HostSamplerTest : public testing::Test {
 protected:
  // Samples an interval in which one file of /proc changes.
  void Change(const std::string& file, const std::string& before, const std::string& after) {
    root_.Write("proc/" + file, before);
    HostSampler sampler(root_.path());
    root_.Write("proc/" + file, after);
    sample_ = sampler.Sample();
  }

  // What a rate of that sample amounts to.
  int64_t Amount(double rate) const { return std::llround(rate * sample_.seconds()); }
  int64_t BytesReceived() const { return Amount(NetworkTraffic(sample_).received); }

  TempFolder root_;
  wire::HostSample sample_;
};

TEST_F(HostSamplerTest, CountsNiceAndInterruptTimeAsUserTimeLikeDstat) {
  Change("stat", "cpu  5 5 5 5 5 5 5 5 0 0\ncpu0 1 1 1 1\n", "cpu  25 15 25 125 15 9 11 15 0 0\n");
  EXPECT_THAT(CpuSharesOf(sample_), testing::ElementsAre(20, 10, 60, 5, 5));
}

TEST_F(HostSamplerTest, DoesNotCountGuestTimeTwice) {
  Change("stat", "cpu  0 0 0 0 0 0 0 0 0 0\n", "cpu  40 10 0 50 0 0 0 0 40 10\n");
  EXPECT_THAT(CpuSharesOf(sample_), testing::ElementsAre(50, 0, 50, 0, 0));
}

TEST_F(HostSamplerTest, IoWaitThatTurnsIntoIdleTimeIsNeitherNegativeNorNew) {
  Change("stat", "cpu  0 0 0 100 30 0 0 0\n", "cpu  50 0 0 170 10 0 0 0\n");
  EXPECT_THAT(CpuSharesOf(sample_), testing::ElementsAre(50, 0, 50, 0, 0));
}

TEST_F(HostSamplerTest, AnIntervalWithoutTicksRepeatsThePreviousShares) {
  root_.Write("proc/stat", "cpu  10 0 0 90\n");
  HostSampler sampler(root_.path());
  EXPECT_THAT(CpuSharesOf(sampler.Sample()), testing::ElementsAre(10, 0, 90, 0, 0));
  root_.Write("proc/stat", "cpu  13 0 0 91\n");
  EXPECT_THAT(CpuSharesOf(sampler.Sample()), testing::ElementsAre(75, 0, 25, 0, 0));
  EXPECT_THAT(CpuSharesOf(sampler.Sample()), testing::ElementsAre(75, 0, 25, 0, 0));
}

TEST_F(HostSamplerTest, ReportsInterruptsSwitchesAndSwappedBytes) {
  Change("stat", "intr 100 60 40\nctxt 4294967290\n", "intr 130 80 50\nctxt 4\n");
  EXPECT_EQ(Amount(sample_.interrupts()), 30);
  EXPECT_EQ(Amount(sample_.context_switches()), 10);
  Change("vmstat", "pgpgin 1\npswpin 1\npswpout 1\n", "pgpgin 99\npswpin 3\npswpout 4\n");
  EXPECT_EQ(Amount(sample_.paged_in()), 2 * sysconf(_SC_PAGESIZE));
  EXPECT_EQ(Amount(sample_.paged_out()), 3 * sysconf(_SC_PAGESIZE));
}

TEST_F(HostSamplerTest, FollowsCountersThatWrapAt32Or64Bits) {
  Change("net/dev", InterfaceLine("eth0", UINT32_MAX - 99, UINT64_MAX - 9),
         InterfaceLine("eth0", 400, 60));
  EXPECT_EQ(BytesReceived(), 500);
  EXPECT_EQ(Amount(NetworkTraffic(sample_).sent), 70);
  Change("diskstats", DiskLine("sda", UINT32_MAX, 0), DiskLine("sda", 1, 0));
  EXPECT_EQ(Amount(sample_.disk_read()), 1024);
}

TEST_F(HostSamplerTest, AResetIsNotTakenForAWrap) {
  for (const uint64_t before : {uint64_t{5000}, uint64_t{1} << 40}) {
    Change("net/dev", InterfaceLine("eth0", before, 0), InterfaceLine("eth0", 100, 0));
    EXPECT_EQ(BytesReceived(), 0) << before;
  }
  Change("net/dev", InterfaceLine("eth0", 4'000'000'000, 0, /*packets=*/3'000'000),
         InterfaceLine("eth0", 100, 0, /*packets=*/2));
  EXPECT_EQ(BytesReceived(), 0);
}

TEST_F(HostSamplerTest, DevicesThatVanishOrAppearLeaveTheOthersTotalAlone) {
  Change("net/dev", InterfaceLine("eth0", 10, 0) + InterfaceLine("gone", 9000, 0),
         InterfaceLine("new", 7000, 0) + InterfaceLine("eth0", 30, 0));
  EXPECT_EQ(BytesReceived(), 20);
  Change("diskstats", DiskLine("sda", 0, 10) + DiskLine("sdb", 0, 9000),
         DiskLine("sda", 0, 11) + DiskLine("sdc", 0, 7000));
  EXPECT_EQ(Amount(sample_.disk_written()), 512);
}

TEST_F(HostSamplerTest, CountsEachSectorOnceWhateverPartitionsAndLayersItPassed) {
  const auto table = [](uint64_t sectors) {
    std::string lines;
    for (const char* disk :
         {"sda", "sdaa", "sdp", "nvme0n1", "nvme0n10", "nvme1c1n1", "mmcblk0", "xvda1"}) {
      lines += DiskLine(disk, sectors, 0);
    }
    for (const char* repeat : {"sda1", "sda12", "sdp1", "nvme0n1p1", "nvme1n1", "nvme1n1p2",
                               "mmcblk0p1", "dm-0", "md127", "md127p1", "loop3", "zram0"}) {
      lines += DiskLine(repeat, sectors, sectors);
    }
    return lines;
  };
  Change("diskstats", table(100), table(101));
  EXPECT_EQ(Amount(sample_.disk_read()), 8 * 512);
  EXPECT_EQ(sample_.disk_written(), 0);
}

TEST_F(HostSamplerTest, KeepsLoopbackBondsVlansAndBridgesOutOfTheNetworkTotal) {
  const auto table = [](uint64_t bytes) {
    std::string lines = "Inter-|   Receive |  Transmit\n face |bytes    packets|bytes\n";
    for (const char* name : {"lo", "eth0", "bond0", "bond0.7", "br0"}) {
      lines += InterfaceLine(name, bytes, 0);
    }
    return lines + InterfaceLine("idle", 5, 5);
  };
  Change("net/dev", table(0), table(300));
  EXPECT_EQ(BytesReceived(), 300);
  EXPECT_EQ(sample_.interfaces_size(), 5);
}

TEST_F(HostSamplerTest, UsedMemoryHoldsSharedMemoryButNoCache) {
  Change("meminfo", "",
         "MemTotal: 1000 kB\nMemFree: 400 kB\nBuffers: 50 kB\nSwapCached: 7 kB\nCached: 200 kB\n"
         "Shmem: 30 kB\nSReclaimable: 20 kB\n");
  EXPECT_EQ(sample_.memory_used(), 360 * 1024);
  EXPECT_EQ(sample_.memory_free(), 400 * 1024);
  EXPECT_EQ(sample_.memory_buffers(), 50 * 1024);
  EXPECT_EQ(sample_.memory_cached(), 200 * 1024);
  Change("meminfo", "", "MemTotal: 100 kB\nMemFree: 40 kB\nCached: 900 kB\n");
  EXPECT_EQ(sample_.memory_used(), 0);
}

TEST_F(HostSamplerTest, AveragesSinceBootOverTheUptimeAndListsIdleInterfaces) {
  root_.Write("proc/uptime", "50.00 80.00\n");
  root_.Write("proc/stat", "cpu  1 0 1 2\nctxt 500\n");
  root_.Write("proc/net/dev", InterfaceLine("eth0", 1000, 0) + InterfaceLine("eth1", 0, 0));
  const wire::HostSample sample = HostSampler(root_.path()).SinceBoot();
  EXPECT_THAT(CpuSharesOf(sample), testing::ElementsAre(25, 25, 50, 0, 0));
  EXPECT_EQ(sample.context_switches(), 10);
  EXPECT_EQ(NetworkTraffic(sample).received, 20);
  EXPECT_EQ(sample.interfaces_size(), 2);
}

TEST_F(HostSamplerTest, MissingAndMalformedFilesReadAsZeros) {
  HostSampler sampler(root_.path());
  for (const char* text : {"", "\n\n:", "cpu  -1 x\nintr\nctxt 99999999999999999999999\neth0: 1 2",
                           "8 0 sda1 1 2 3 4\nMemTotal: much"}) {
    for (const char* file : {"stat", "vmstat", "meminfo", "diskstats", "net/dev"}) {
      root_.Write(std::string("proc/") + file, text);
    }
    wire::HostSample sample = sampler.Sample();
    sample.clear_seconds();
    EXPECT_EQ(sample.DebugString(), "") << text;
    EXPECT_EQ(sampler.SinceBoot().DebugString(), "") << text;
  }
}

TEST_F(HostSamplerTest, AFileThatComesBackDoesNotCountItsWholeHistory) {
  Change("stat", "", "cpu  1 1 1 1\nctxt 900000\n");
  EXPECT_EQ(sample_.context_switches(), 0);
}

TEST_F(HostSamplerTest, ThisHostsSampleIsPlausible) {
  const wire::HostSample sample = HostSampler().Sample();
  const std::vector<float> shares = CpuSharesOf(sample);
  EXPECT_NEAR(std::accumulate(shares.begin(), shares.end(), 0.0), 100, 0.01);
  EXPECT_GT(sample.memory_used(), 0);
  EXPECT_LT(sample.memory_used(), sample.memory_total());
}

}  // namespace
}  // namespace gradwire
