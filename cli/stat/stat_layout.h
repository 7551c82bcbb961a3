// Which columns `gradwire stat` shows and records.
#pragma once

#include <vector>

#include "cli/stat/sample_source.h"
#include "cli/stat/stat_options.h"
#include "common/monitor/columns.h"

namespace gradwire {

// For --output: every column that was chosen, for each of the hosts.
Columns RecordedColumns(const StatOptions& options, const std::vector<StatHost>& hosts);

// For the screen, from the widest to the narrowest. Only the default columns have several layouts.
std::vector<Columns> ScreenLayouts(const StatOptions& options, const std::vector<StatHost>& hosts);

}  // namespace gradwire
