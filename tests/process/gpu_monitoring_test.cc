// NVML is tests/nvml/stand_in.cc throughout.
#include <dlfcn.h>

#include <fstream>

#include "cli/agent/device_listing.h"
#include "common/base/clock.h"
#include "tests/process/harness.h"

namespace gradwire {
namespace {

class GpuMonitoring : public ProcessTest {
 protected:
  Program WithNvml(const Words& arguments, const std::string& fault = "") {
    return {folder_,
            Words{"gradwire"} + arguments,
            {{"LD_LIBRARY_PATH", GRADWIRE_NVML_STAND_IN}, {"STAND_IN_NVML", fault}}};
  }

  // Its only worker is on the CPU, but the list has a GPU for a second one.
  Program JobWithGpus(const std::string& fault = "") {
    return WithNvml(job_ + kEndless + Words{"--device=cpu:cuda"}, fault);
  }

  // ssh is a script that runs the command here, where only its side of the line finds NVML.
  Program WithFarHost(const Words& arguments) {
    std::ofstream(folder_ / "ssh")
        << "#!/bin/sh\nfor command; do :; done\n"
           "LD_LIBRARY_PATH='" GRADWIRE_NVML_STAND_IN "' exec sh -c \"$command\"\n";
    permissions(folder_ / "ssh", std::filesystem::perms::owner_all);
    return {folder_,
            Words{"gradwire"} + arguments,
            {{"PATH", folder_.path().string() + ":/usr/bin:/bin"},
             {"GRADWIRE_CACHE", folder_ / "cache"}}};
  }

  // Lists devices with this shell script in the place of gradwire.
  std::string FailureOfListing(const std::string& script, double seconds) {
    std::ofstream(folder_ / "gradwire") << script;
    return ListDevicesInChild({.loader = {"/bin/sh"}, .programs = folder_.path()}, "cuda", seconds)
        .failure();
  }

  const Words job_ = {"train", "--data=data", "--run_dir=run", "--workers=1", "--threads=1"};
};

TEST_F(GpuMonitoring, StatShowsWhatEachGpuTellsAndLeavesTheRestBlank) {
  Program stat = WithNvml({"stat", "--gpu", "--output=gpu.csv", "0.1"});
  EXPECT_TRUE(Eventually([&] {
    return stat.out().ends_with(
        "  87  5120M 16.0G|   -  5120M 16.0G|   -     -     - |   -     -     - \n");
  })) << stat.out();
  EXPECT_THAT(stat.out(), testing::StartsWith("-------gpu0------ -------gpu1------ "));
  const std::string csv = Contents(folder_ / "gpu.csv");
  EXPECT_THAT(csv,
              testing::HasSubstr("\n\"gpu0:util\",\"gpu0:used\",\"gpu0:total\",\"gpu1:util\""));
  EXPECT_THAT(csv,
              testing::HasSubstr("\n87,5368709120,17179869184,,5368709120,17179869184,,,,,,\n"));
}

TEST_F(GpuMonitoring, StatGetsAListedHostsGpusFromItsAgent) {
  Program stat = WithNvml({"stat", "-H", "localhost", "-c", "--gpu", "0.1", "1"});
  ASSERT_TRUE(stat.EndsWith(0));
  EXPECT_THAT(stat.out(), testing::HasSubstr("|  87  5120M 16.0G|"));
}

TEST_F(GpuMonitoring, AnotherHostKeepsItsOwnLibraryPath) {
  Program stat = WithFarHost({"stat", "-H", "localhost,me@far", "--gpu", "0.1", "1"});
  ASSERT_TRUE(stat.EndsWith(0));
  EXPECT_THAT(stat.out(), testing::ContainsRegex("=far=.*  87  5120M 16.0G"));

  Program train = WithFarHost(job_ + kEndless + Words{"-H", "me@far", "--device=cpu:cuda"});
  EXPECT_TRUE(
      Eventually([&] { return exists(folder_ / "run/gpus/far.csv") || !IsRunning(train.pid()); }));
  train.Signal(SIGINT);
  EXPECT_TRUE(train.EndsWith(130));
  EXPECT_EQ(SummaryOf("run")["hosts"][0]["gpus"].size(), 4);
}

TEST_F(GpuMonitoring, StatSaysHowToMendTheDriver) {
  EXPECT_TRUE(WithNvml({"stat", "--gpu"}, "mismatch").EndsWith(1, "version mismatch); reboot"));
}

TEST_F(GpuMonitoring, StatSaysHowToGetNvml) {
  if (dlopen("libnvidia-ml.so.1", RTLD_LAZY) != nullptr) GTEST_SKIP() << "this host has NVML";
  EXPECT_TRUE(
      Program(folder_, {"gradwire", "stat", "--gpu"}).EndsWith(2, "install NVIDIA's driver"));
}

TEST_F(GpuMonitoring, AJobRecordsItsHostsGpusApartFromTheDstatFiles) {
  Program train = JobWithGpus();
  const std::string file = HostName() + ".csv";
  ASSERT_TRUE(Eventually([&] {
    return Contents(folder_ / "run/gpus" / file).find(",3,,,\n") != std::string::npos;
  })) << train.err();
  train.Signal(SIGINT);
  ASSERT_TRUE(train.EndsWith(130));
  EXPECT_THAT(Contents(folder_ / "run/gpus" / file),
              testing::ContainsRegex("^epoch,gpu,util,used,total\n[0-9.]+,0,87.0,5368709120,"));
  EXPECT_THAT(Contents(folder_ / "run/resources" / file), testing::HasSubstr("\"epoch\"\n"));
  const nlohmann::json gpus = SummaryOf("run")["hosts"][0]["gpus"];
  ASSERT_EQ(gpus.size(), 4);
  EXPECT_EQ(gpus[0], nlohmann::json::parse(R"({"index": 0, "name": "Stand-in P100",
      "memory_mb": 16384, "mean_util_percent": 87, "peak_memory_mb": 5120})"));
  EXPECT_TRUE(gpus[1]["mean_util_percent"].is_null());
  EXPECT_TRUE(gpus[2]["peak_memory_mb"].is_null());
}

TEST_F(GpuMonitoring, ADriverThatHangsHoldsUpNeitherSamplesNorTheExit) {
  Program train = JobWithGpus("hang");
  ASSERT_TRUE(Eventually([&] { return exists(folder_ / "nvml_started"); })) << train.err();
  const auto rows = [&] {
    return std::ranges::count(Contents(folder_ / "run/processes.csv"), '\n');
  };
  EXPECT_TRUE(Eventually([&, before = rows()] { return rows() > before + 4; }));
  const double stopped_at = Now();
  train.Signal(SIGINT);
  EXPECT_TRUE(train.EndsWith(130));
  EXPECT_LT(Now() - stopped_at, 6);  // a process that is stuck gets eight seconds
  EXPECT_FALSE(exists(folder_ / "run/gpus"));
}

TEST_F(GpuMonitoring, AJobOnTheCpuLeavesNvmlAlone) {
  Program train = WithNvml(job_ + kEndless);
  EXPECT_TRUE(Eventually(
      [&] { return std::ranges::count(Contents(folder_ / "run/processes.csv"), '\n') > 6; }));
  EXPECT_FALSE(exists(folder_ / "nvml_started"));
}

TEST_F(GpuMonitoring, DoctorFailsAHostOnlyIfOneOfItsWorkersLacksItsDevice) {
  const auto doctor = [&](const char* workers) {
    return Program(folder_, {"gradwire", "doctor", "--data=data", "--device=cpu:cuda", workers},
                   {{"CUDA_VISIBLE_DEVICES", "-1"}});
  };
  Program one = doctor("--workers=1");
  EXPECT_EQ(one.Wait(), 0);
  EXPECT_THAT(one.out(), testing::ContainsRegex("- +cuda +not needed: "));
  Program two = doctor("--workers=2");
  EXPECT_EQ(two.Wait(), 1);
  EXPECT_THAT(two.out(), testing::ContainsRegex("FAIL +cuda [^\n]*\n +fix: "));
}

TEST_F(GpuMonitoring, AListingThatHangsOrCrashesBecomesAFinding) {
  EXPECT_THAT(FailureOfListing("sleep 100", 0.1), testing::HasSubstr("took over 0.1 s; check"));
  EXPECT_THAT(FailureOfListing("echo oops; kill -KILL $$", 60),
              testing::HasSubstr("failed (SIGKILL: oops); check"));
}

}  // namespace
}  // namespace gradwire
