// Host samples in the layout of `dstat --output`: four lines of preamble, a row of groups, a row of
// names, then a row of numbers for each sample.
#pragma once

#include <filesystem>
#include <span>
#include <string>

#include "common/base/file_descriptor.h"
#include "common/monitor/columns.h"
#include "common/wire/host_sample.pb.h"

namespace gradwire {

// Each row reaches the file whole, as it is appended. The constructors and Append() throw a
// JobError if they cannot write. One thread at a time may use it.
class DstatCsv {
 public:
  // A run's file, with the default columns. A file that exists is continued under its own header,
  // so a resumed run stays one table.
  DstatCsv(const std::filesystem::path& path, const std::string& host);

  // The file of `command`, with these columns. A file that exists gets two empty lines and another
  // header, as from dstat.
  DstatCsv(const std::filesystem::path& path, const std::string& host, const std::string& command,
           Columns columns);

  void Append(double epoch_seconds, const wire::HostSample& sample);
  // One sample for each host that the columns read.
  void Append(double epoch_seconds, std::span<const wire::HostSample> samples);

 private:
  // Returns whether the file is empty.
  bool Open();
  void Write(const std::string& text);

  std::filesystem::path path_;
  Columns columns_;
  FileDescriptor file_;
};

}  // namespace gradwire
