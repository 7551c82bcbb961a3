#include "cli/stat/stat_table.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <string_view>
#include <utility>

#include <fmt/format.h>

#include "common/base/text.h"

namespace gradwire {
namespace {

// Parameters of the terminal's "select graphic rendition" sequence.
constexpr const char* kFrameColor = "0;34";
constexpr const char* kNameColor = "1;34;4";
constexpr const char* kTextColor = "0;37";
constexpr const char* kFaintColor = "1;30";
constexpr const char* kFullColor = "1;37";
// A percentage takes one of the first three (red, yellow, green) by its size. An amount takes the
// one for its unit.
constexpr std::array kLevelColors = {"1;31", "1;33", "1;32", "1;34", "1;36", "1;37", "0;31"};

using ShownGroups = std::span<const ColumnGroup>;

size_t CellWidth(Quantity quantity) {
  if (quantity == Quantity::kLocalTime) return 14;
  if (quantity == Quantity::kEpoch) return 10;
  return quantity == Quantity::kPercent ? 3 : 5;
}

// Includes the gaps between the columns.
size_t GroupsWidth(ShownGroups groups) {
  size_t width = 0;
  for (const ColumnGroup& group : groups) {
    width += group.names.size() * (CellWidth(group.quantity) + 1);
  }
  return width - 1;
}

// Where the margins cannot be equal, the wider one is on the side where dstat has it.
std::string CentredText(std::string_view text, size_t width, char fill) {
  std::string line(text.substr(0, width));
  line.insert(0, (width - line.size() + width % 2) / 2, fill);
  line.resize(width, fill);
  return line;
}

// Formats the header and the rows for one choice of columns.
class TablePainter {
 public:
  TablePainter(ShownGroups groups, bool trimmed, bool color)
      : groups_(groups), trimmed_(trimmed), color_(color) {}

  std::string Header() const {
    return HostLine() +
           Line(/*ruled=*/false, [&](const ColumnGroup& group) { return Title(group); }) +
           Line(/*ruled=*/true, [&](const ColumnGroup& group) { return Names(group); });
  }

  std::string Figures(double epoch_seconds, std::span<const wire::HostSample> samples) const {
    return Line(/*ruled=*/true, [&](const ColumnGroup& group) {
      return Cells(group, epoch_seconds, samples[group.host_index]);
    });
  }

 private:
  std::string Colored(const char* code, std::string_view text) const {
    return color_ ? fmt::format("\033[{}m{}\033[0m", code, text) : std::string(text);
  }

  std::string LineEnd() const { return trimmed_ ? Colored(kFrameColor, ">") + "\n" : "\n"; }

  std::string Line(bool ruled, const std::function<std::string(const ColumnGroup&)>& draw) const {
    std::string line = draw(groups_[0]);
    for (size_t i = 1; i < groups_.size(); ++i) {
      const bool one_list = groups_[i - 1].host_index == groups_[i].host_index &&
                            groups_[i - 1].title.starts_with("net/") &&
                            groups_[i].title.starts_with("net/");
      line += ruled ? Colored(kFrameColor, one_list ? ":" : "|") : " ";
      line += draw(groups_[i]);
    }
    return line + LineEnd();
  }

  // Each host's name above its groups; empty if there is only one host.
  std::string HostLine() const {
    if (groups_.back().host.empty()) return "";
    std::vector<std::string> labels;
    for (auto first = groups_.begin(); first != groups_.end();) {
      const auto end = std::find_if(first, groups_.end(), [&](const ColumnGroup& group) {
        return group.host != first->host || group.host_index != first->host_index;
      });
      const char fill = first->host.empty() ? ' ' : '=';
      labels.push_back(Colored(
          kFullColor, CentredText(Printable(first->host), GroupsWidth({first, end}), fill)));
      first = end;
    }
    return fmt::format("{}{}", fmt::join(labels, " "), LineEnd());
  }

  std::string Title(const ColumnGroup& group) const {
    const size_t width = GroupsWidth({&group, 1});
    std::string title = Printable(group.title).substr(0, width - 2);
    std::ranges::replace(title, ' ', '-');
    return Colored(kFrameColor, CentredText(title, width, '-'));
  }

  std::string Names(const ColumnGroup& group) const {
    std::vector<std::string> cells;
    cells.reserve(group.names.size());
    for (const std::string& name : group.names) {
      cells.push_back(Colored(kNameColor, CentredText(name, CellWidth(group.quantity), ' ')));
    }
    return fmt::format("{}", fmt::join(cells, " "));
  }

  std::string Cells(const ColumnGroup& group, double epoch_seconds,
                    const wire::HostSample& sample) const {
    if (group.quantity == Quantity::kLocalTime)
      return Colored(kTextColor, LocalTimeText(epoch_seconds));
    if (group.quantity == Quantity::kEpoch) {
      return Colored(kTextColor, fmt::format("{:10.0f}", std::floor(epoch_seconds)));
    }
    std::vector<std::string> cells;
    for (const double value : group.values(sample)) {
      if (std::isnan(value)) {
        cells.push_back(Colored(kFaintColor, "   - "));
      } else if (group.quantity == Quantity::kPercentThenBytes) {
        cells.push_back(cells.empty() ? fmt::format(" {} ", Percentage(value))
                                      : Amount(value, Quantity::kBytes));
      } else {
        cells.push_back(group.quantity == Quantity::kPercent ? Percentage(value)
                                                             : Amount(value, group.quantity));
      }
    }
    return fmt::format("{}", fmt::join(cells, " "));
  }

  std::string Percentage(double value) const {
    const double whole = std::round(value);
    const char* code = kLevelColors[value < 34 ? 0 : value < 68 ? 1 : 2];
    if (whole == 0) code = kFaintColor;
    if (whole >= 100) code = kFullColor;
    return Colored(code, fmt::format("{:3.0f}", whole));
  }

  // Formats four characters and a unit, choosing the smallest unit in which the value fits.
  std::string Amount(double value, Quantity quantity) const {
    if (value < 0.5) return Colored(kFaintColor, "   0 ");
    const bool events = quantity == Quantity::kEventRate;
    const std::string_view units = events ? " kMGTPE" : "BkMGTPE";
    size_t unit = 0;
    for (; value >= 9999.5 && unit + 1 < units.size(); ++unit) value /= events ? 1000 : 1024;
    int decimals = 0;
    if (quantity == Quantity::kBytes && value < 99.95) decimals = value < 9.995 ? 2 : 1;
    return Colored(kLevelColors[unit], fmt::format("{:4.{}f}", value, decimals)) +
           Colored(kFaintColor, units.substr(unit, 1));
  }

  ShownGroups groups_;
  bool trimmed_;
  bool color_;
};

TablePainter PainterThatFits(const std::vector<Columns>& layouts, size_t width, bool color) {
  for (const Columns& layout : layouts) {
    if (width == 0 || GroupsWidth(layout) <= width) return {layout, /*trimmed=*/false, color};
  }
  ShownGroups groups = layouts.back();
  while (groups.size() > 1 && GroupsWidth(groups) >= width)
    groups = groups.first(groups.size() - 1);
  return {groups, /*trimmed=*/groups.size() < layouts.back().size(), color};
}

}  // namespace

StatTable::StatTable(std::vector<Columns> layouts, Style style)
    : layouts_(std::move(layouts)), style_(style) {}

std::string StatTable::Row(double epoch_seconds, std::span<const wire::HostSample> samples,
                           ScreenSize screen) {
  constexpr size_t kLowestScreen = 6;  // on a lower one, headers would crowd out the figures
  const TablePainter painter = PainterThatFits(layouts_, screen.width, style_.color);
  const std::string header = painter.Header();
  // The cursor takes the screen's last line.
  const bool scrolled_away = style_.repeat_headers && screen.height >= kLowestScreen &&
                             lines_since_header_ >= screen.height - 1;
  std::string text;
  if (header != header_ || scrolled_away) {
    text = header_ = header;
    lines_since_header_ = 0;
  }
  ++lines_since_header_;
  return text + painter.Figures(epoch_seconds, samples);
}

}  // namespace gradwire
