// dstat's columns: what they are called and which figures they hold. The CSV and the terminal both
// work from these.
#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "common/wire/host_sample.pb.h"

namespace gradwire {

enum class Quantity {
  kPercent,
  kByteRate,
  kEventRate,
  kBytes,
  kPercentThenBytes,  // a percentage in the first column, and bytes in the others
  kLocalTime,         // this and the next show the row's time, and read no sample
  kEpoch,
};

// Columns that share a title, such as "dsk/total" over "read" and "writ".
struct ColumnGroup {
  std::string title;
  std::vector<std::string> names;
  Quantity quantity = Quantity::kPercent;
  std::function<std::vector<double>(const wire::HostSample&)> values;  // one for each name, or NaN
  bool qualified = false;  // the CSV says "TITLE:NAME", as dstat's does for a list of devices

  // Where a row holds several hosts: whose sample this group reads, and that host's name.
  size_t host_index = 0;
  std::string host;
};
using Columns = std::vector<ColumnGroup>;

ColumnGroup CpuColumns();
ColumnGroup DiskColumns();
// `interface` is a name, or "total" for all traffic with other hosts.
ColumnGroup NetworkColumns(const std::string& interface, bool qualified);
ColumnGroup PagingColumns();
ColumnGroup SystemColumns();
ColumnGroup MemoryColumns();
ColumnGroup GpuColumns(int index);
ColumnGroup TimeColumns();
ColumnGroup EpochColumns();

// dstat's default columns in their places, then memory, loopback, time and epoch.
Columns DefaultCsvColumns();

// "25-12 04:33:20"
std::string LocalTimeText(double epoch_seconds, const char* format = "%d-%m %H:%M:%S");

}  // namespace gradwire
