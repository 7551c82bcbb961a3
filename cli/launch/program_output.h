#pragma once

#include <deque>
#include <filesystem>
#include <string>

#include "cli/agent/agent.pb.h"
#include "common/base/line_splitter.h"
#include "common/telemetry/run_records.h"

namespace gradwire {

// Shows what one process prints, each line after its name, and keeps it in logs/.
class ProgramOutput {
 public:
  // `records` must outlive it.
  ProgramOutput(const std::string& name, const std::filesystem::path& run_dir, RunRecords& records);

  // Waits for the readers of stdout and stderr, as the process itself would, but not for a log's
  // disk.
  void Take(const agent::News::Item& item);

  const std::filesystem::path& log() const { return log_; }
  // The last few of stderr, or of stdout if there are none; indented, each after a line break.
  std::string LastLines() const;

 private:
  struct Stream {
    int descriptor = 0;
    bool to_log_file = false;
    LineSplitter splitter;
    std::deque<std::string> last;
  };

  void Relay(Stream& stream, const std::string& bytes, bool ended);

  RunRecords& records_;
  std::string prefix_;
  std::filesystem::path log_;
  Stream out_;
  Stream err_;
};

}  // namespace gradwire
