// Host samples as text, in dstat's layout, units and colours.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "common/monitor/columns.h"

namespace gradwire {

// In characters. 0 stands for no limit, as in a file or a pipe.
struct ScreenSize {
  size_t width = 0;
  size_t height = 0;
};

class StatTable {
 public:
  struct Style {
    bool color = false;
    bool repeat_headers = true;
  };

  // Of the `layouts`, the first that fits the screen is shown. If none does, the last one loses
  // groups on its right, and its lines end in '>'.
  StatTable(std::vector<Columns> layouts, Style style);

  // The line for one sample of each host. The header precedes it at the start, once the previous
  // header has scrolled away, and when a new width changes the columns.
  std::string Row(double epoch_seconds, std::span<const wire::HostSample> samples,
                  ScreenSize screen);

 private:
  std::vector<Columns> layouts_;
  Style style_;
  std::string header_;  // the one shown last
  size_t lines_since_header_ = 0;
};

}  // namespace gradwire
