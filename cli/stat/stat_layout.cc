#include "cli/stat/stat_layout.h"

#include <algorithm>
#include <string_view>

#include <glog/logging.h>

namespace gradwire {
namespace {

// The first `count` columns of a group, under a title short enough for them.
ColumnGroup LeadingColumns(ColumnGroup group, size_t count, const char* title) {
  group.title = title;
  group.names.resize(count);
  group.values = [all = group.values, count](const wire::HostSample& sample) {
    std::vector<double> values = all(sample);
    values.resize(count);
    return values;
  };
  return group;
}

// A layout is a string of dstat's letters and these: 'G' for the GPUs, and 'l' for loopback unless
// -N lists it. Narrow screens use the short forms 'C' and 'B' of the CPU's columns, 'M' and 'U' of
// the memory's, and 'L' of loopback's.
Columns ColumnsOfLetter(char letter, const std::vector<std::string>& interfaces, int gpus) {
  Columns columns;
  const bool loopback_listed = std::ranges::count(interfaces, "lo") > 0;
  const ColumnGroup loopback = NetworkColumns("lo", /*qualified=*/true);
  switch (letter) {
    case 'c':
      return {CpuColumns()};
    case 'C':
      return {LeadingColumns(CpuColumns(), 3, "cpu")};
    case 'B':
      return {LeadingColumns(CpuColumns(), 2, "cpu")};
    case 'd':
      return {DiskColumns()};
    case 'g':
      return {PagingColumns()};
    case 'y':
      return {SystemColumns()};
    case 'm':
      return {MemoryColumns()};
    case 'M':
      return {LeadingColumns(MemoryColumns(), 2, "memory")};
    case 'U':
      return {LeadingColumns(MemoryColumns(), 1, "mem")};
    case 'G':
      for (int index = 0; index < gpus; ++index) columns.push_back(GpuColumns(index));
      return columns;
    case 't':
      return {TimeColumns()};
    case 'T':
      return {EpochColumns()};
    case 'l':
      return loopback_listed ? Columns{} : Columns{loopback};
    case 'L':
      return loopback_listed ? Columns{} : Columns{LeadingColumns(loopback, 1, "lo")};
    default:
      CHECK_EQ(letter, 'n');
  }
  if (interfaces.empty()) return {NetworkColumns("total", /*qualified=*/false)};
  for (const std::string& name : interfaces) {
    columns.push_back(NetworkColumns(name, /*qualified=*/interfaces.size() > 1));
  }
  return columns;
}

bool IsTimeGroup(const ColumnGroup& group) { return group.values == nullptr; }

// With several hosts the time comes first and once, then each host's columns.
Columns ColumnsOfLetters(std::string_view letters, const StatOptions& options,
                         const std::vector<StatHost>& hosts) {
  Columns columns;
  for (size_t index = 0; index < hosts.size(); ++index) {
    for (const char letter : letters) {
      for (ColumnGroup& group : ColumnsOfLetter(letter, options.interfaces, hosts[index].gpus)) {
        if (IsTimeGroup(group) && index > 0) continue;
        if (!IsTimeGroup(group) && hosts.size() > 1) {
          group.host_index = index;
          group.host = hosts[index].name;
        }
        columns.push_back(std::move(group));
      }
    }
  }
  if (hosts.size() > 1) std::stable_partition(columns.begin(), columns.end(), IsTimeGroup);
  return columns;
}

}  // namespace

Columns RecordedColumns(const StatOptions& options, const std::vector<StatHost>& hosts) {
  return ColumnsOfLetters(options.letters.empty() ? "cdngymltT" : options.letters, options, hosts);
}

std::vector<Columns> ScreenLayouts(const StatOptions& options, const std::vector<StatHost>& hosts) {
  std::vector<std::string> choices = {options.letters};
  if (options.letters.empty() && hosts.size() == 1) {
    choices = {"tcdnlgym", "tcdnlm", "tcdnlM", "tcnlM", "tCnlU", "CnlU", "BnU"};
  } else if (options.letters.empty()) {
    choices = {"tCnLU", "tCnU", "tBnU", "BnU"};
  }
  std::vector<Columns> layouts;
  layouts.reserve(choices.size());
  for (const std::string& letters : choices) {
    layouts.push_back(ColumnsOfLetters(letters, options, hosts));
  }
  return layouts;
}

}  // namespace gradwire
