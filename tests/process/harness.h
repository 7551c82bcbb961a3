// Runs gradwire's real programs on loopback, in a folder of the test's own.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "cli/agent/child_process.h"
#include "tests/support/temp_folder.h"

namespace gradwire {

using Words = std::vector<std::string>;

Words operator+(Words first, const Words& second);

// Whether the condition comes true within a deadline that is generous even under sanitizers.
bool Eventually(const std::function<bool()>& condition);

// The processes below `pid`, and whether one still runs.
std::vector<pid_t> DescendantsOf(pid_t pid);
bool IsRunning(pid_t pid);
char StateOf(pid_t pid);  // as ps(1) shows it
std::string CommandLineOf(pid_t pid);

// A running program whose output goes to files. It is killed at the end of the scope.
class Program {
 public:
  // `command[0]` is one of gradwire's programs, or an absolute path.
  Program(const TempFolder& folder, Words command,
          const std::map<std::string, std::string>& environment = {});

  // Its exit status; -1 if it does not end.
  int Wait();
  // Whether it comes to print these words on stderr.
  bool Says(const std::string& words) const;
  // For ASSERT_TRUE and EXPECT_TRUE: it ends with this status, and the words are in its last line.
  testing::AssertionResult EndsWith(int status, const std::string& words = "");

  std::string out() const { return Contents(out_); }
  std::string err() const { return Contents(err_); }
  pid_t pid() const { return process_.pid(); }
  void Signal(int signal) { process_.Signal(signal); }

 private:
  std::filesystem::path out_;
  std::filesystem::path err_;
  ChildProcess process_;
};

// Each test has a small IDX dataset of 1,001 examples in the folder "data".
class ProcessTest : public testing::Test {
 protected:
  ProcessTest();

  // `gradwire train` on that data, with one thread a worker, into the folder `run`.
  Program Start(const std::string& run, const Words& flags);
  // The same to its end. Returns the summary.
  nlohmann::json Train(const std::string& run, const Words& flags);

  nlohmann::json SummaryOf(const std::string& run) const;
  std::string ModelOf(const std::string& run) const;
  // The model file's floats.
  std::vector<float> WeightsOf(const std::string& run) const;

  TempFolder folder_;
};

// Flags for a job that does not end by itself, and shows that it has begun.
inline const Words kEndless = {"--steps=1000000000", "--eval_examples=0", "--log_every=200"};
inline constexpr const char* kTrainingHasBegun = "step 200,";

// The length of a - b, relative to b's.
double RelativeDistance(const std::vector<float>& a, const std::vector<float>& b);

}  // namespace gradwire
