#include "tests/process/rehearsal.h"

#include <fmt/core.h>

namespace gradwire {
namespace {

constexpr const char* kInsideVariable = "GRADWIRE_TEST_ON_NODE0";
constexpr int kNoRoot = 77;

void SkipForLackOfRoot(const std::string& reason) { GTEST_SKIP() << reason; }

}  // namespace

bool RehearsalTest::OnCluster(const Words& options) {
  if (std::getenv(kInsideVariable) != nullptr) return true;
  const testing::TestInfo& test = *testing::UnitTest::GetInstance()->current_test_info();
  const Words again = {"--", std::filesystem::read_symlink("/proc/self/exe"),
                       fmt::format("--gtest_filter={}.{}", test.test_suite_name(), test.name())};
  Program rehearsal(folder_,
                    Words{GRADWIRE_SOURCE "/scripts/rehearse_cluster.sh"} + options + again,
                    {{kInsideVariable, "1"}, {"GRADWIRE_BUILD_DIR", GRADWIRE_BIN "/.."}});
  int status = -1;
  for (int waits = 0; waits < 4 && status < 0; ++waits) status = rehearsal.Wait();
  if (status == kNoRoot) {
    SkipForLackOfRoot(rehearsal.err());
  } else {
    const bool ran = rehearsal.out().find("[  PASSED  ] 1 test") != std::string::npos;
    EXPECT_TRUE(ran && status == 0) << rehearsal.out() << rehearsal.err();
  }
  return false;
}

std::string RehearsalTest::Shell(const std::string& command) {
  Program shell(folder_, {"/bin/sh", "-c", command});
  EXPECT_TRUE(shell.EndsWith(0)) << command;
  return shell.out();
}

std::vector<pid_t> RehearsalTest::GradwireProcesses() {
  std::vector<pid_t> processes = DescendantsOf(1);
  std::erase_if(processes, [](pid_t pid) {
    return !IsRunning(pid) || !Contents(fmt::format("/proc/{}/comm", pid)).starts_with("gradwire");
  });
  return processes;
}

}  // namespace gradwire
