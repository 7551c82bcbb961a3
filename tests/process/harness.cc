#include "tests/process/harness.h"

#include <fcntl.h>

#include <chrono>
#include <cmath>
#include <cstring>
#include <sstream>
#include <thread>

#include <fmt/core.h>

#include "common/base/clock.h"
#include "tests/support/idx_files.h"

namespace gradwire {
namespace {

struct ProcessStatus {
  char state = 'X';
  pid_t parent = 0;
};

ProcessStatus StatusOf(pid_t pid) {
  const std::string stat = Contents(fmt::format("/proc/{}/stat", pid));
  ProcessStatus status;
  std::istringstream(stat.substr(stat.rfind(')') + 1)) >> status.state >> status.parent;
  return status;
}

std::filesystem::path NewOutputFile(const TempFolder& folder) {
  static int count = 0;
  return folder.Write(fmt::format("output/{}", count++), "");
}

ChildProcess StartProgram(const TempFolder& folder, Words command,
                          std::map<std::string, std::string> environment,
                          const std::filesystem::path& out, const std::filesystem::path& err) {
  command[0] = std::filesystem::path(GRADWIRE_BIN) / command[0];
  // Nothing of the user's, and no download from beyond loopback.
  environment.insert({{"GRADWIRE_TOKEN", ""},
                      {"GRADWIRE_CACHE", folder / "cache"},
                      {"GRADWIRE_DATA_MIRROR", "http://127.0.0.1:1"}});
  const FileDescriptor in_file(open("/dev/null", O_RDONLY | O_CLOEXEC));
  const FileDescriptor out_file(open(out.c_str(), O_WRONLY | O_CLOEXEC));
  const FileDescriptor err_file(open(err.c_str(), O_WRONLY | O_CLOEXEC));
  return ChildProcess({command,
                       environment,
                       {{0, in_file.get()}, {1, out_file.get()}, {2, err_file.get()}},
                       folder.path()});
}

}  // namespace

Words operator+(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

bool Eventually(const std::function<bool()>& condition) {
  for (WaitTimer timer; timer.Waited() < 60;) {
    if (condition()) return true;
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return false;
}

std::vector<pid_t> DescendantsOf(pid_t pid) {
  std::multimap<pid_t, pid_t> children;
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    const auto child =
        static_cast<pid_t>(std::strtol(entry.path().filename().c_str(), nullptr, 10));
    if (child > 0) children.emplace(StatusOf(child).parent, child);
  }
  std::vector<pid_t> family = {pid};
  for (size_t i = 0; i < family.size(); ++i) {
    const auto [first, end] = children.equal_range(family[i]);
    for (auto child = first; child != end; ++child) family.push_back(child->second);
  }
  return {family.begin() + 1, family.end()};
}

char StateOf(pid_t pid) { return StatusOf(pid).state; }

bool IsRunning(pid_t pid) {
  const char state = StateOf(pid);
  return state != 'X' && state != 'Z';
}

std::string CommandLineOf(pid_t pid) {
  std::string line = Contents(fmt::format("/proc/{}/cmdline", pid));
  std::replace(line.begin(), line.end(), '\0', ' ');
  return line;
}

Program::Program(const TempFolder& folder, Words command,
                 const std::map<std::string, std::string>& environment)
    : out_(NewOutputFile(folder)),
      err_(NewOutputFile(folder)),
      process_(StartProgram(folder, std::move(command), environment, out_, err_)) {}

int Program::Wait() {
  Eventually([&] { return process_.Poll().has_value(); });
  return process_.Poll().value_or(ChildProcess::Exit{-1}).status;
}

bool Program::Says(const std::string& words) const {
  const auto said = [&] { return err().find(words) != std::string::npos; };
  Eventually([&] { return said() || !IsRunning(pid()); });
  return said();
}

testing::AssertionResult Program::EndsWith(int status, const std::string& words) {
  const int actual = Wait();
  std::string last_line;
  std::istringstream lines(err());
  for (std::string line; std::getline(lines, line);) last_line = line;
  if (actual == status && last_line.find(words) != std::string::npos) {
    return testing::AssertionSuccess();
  }
  const std::string said = err();
  return testing::AssertionFailure()
         << "it ended with " << actual << " after saying:\n"
         << said.substr(said.size() - std::min<size_t>(said.size(), 8000));
}

ProcessTest::ProcessTest() { WriteIdxFolder(folder_ / "data", {.train = 1001, .test = 203}); }

Program ProcessTest::Start(const std::string& run, const Words& flags) {
  return {folder_,
          Words{"gradwire", "train", "--data=data", "--threads=1", "--run_dir", run} + flags};
}

nlohmann::json ProcessTest::Train(const std::string& run, const Words& flags) {
  EXPECT_TRUE(Start(run, flags).EndsWith(0)) << testing::PrintToString(flags);
  return SummaryOf(run);
}

nlohmann::json ProcessTest::SummaryOf(const std::string& run) const {
  return nlohmann::json::parse(Contents(folder_ / run / "summary.json"));
}

std::string ProcessTest::ModelOf(const std::string& run) const {
  std::string model = Contents(folder_ / run / "model.safetensors");
  EXPECT_FALSE(model.empty()) << run << " has no model";
  return model;
}

std::vector<float> ProcessTest::WeightsOf(const std::string& run) const {
  const std::string model = ModelOf(run);
  uint64_t header = 0;
  model.copy(reinterpret_cast<char*>(&header), sizeof header);
  const std::string data = model.substr(sizeof header + header);
  std::vector<float> weights(data.size() / sizeof(float));
  std::memcpy(weights.data(), data.data(), data.size());
  return weights;
}

double RelativeDistance(const std::vector<float>& a, const std::vector<float>& b) {
  double difference = 0;
  double length = 0;
  for (size_t i = 0; i < b.size(); ++i) {
    difference += std::pow(a.at(i) - b[i], 2);
    length += std::pow(b[i], 2);
  }
  return std::sqrt(difference / length);
}

}  // namespace gradwire
