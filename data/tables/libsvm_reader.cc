#include "data/tables/libsvm_reader.h"

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "common/base/error.h"
#include "common/base/text.h"
#include "data/tables/table_cells.h"

namespace gradwire {
namespace {

constexpr std::string_view kLibsvmFormat = "LIBSVM";

struct LibsvmLine {
  int64_t number = 0;
  Cell label;
  std::vector<std::pair<uint64_t, double>> features;  // by index
  std::string problem;                                // "has ...; fix"
};

std::string_view TakeLibsvmWord(std::string_view& line) {
  line = TrimmedCell(line);
  const std::string_view word = line.substr(0, line.find_first_of(" \t"));
  line.remove_prefix(word.size());
  return word;
}

std::optional<std::pair<uint64_t, double>> ParseLibsvmFeature(std::string_view word) {
  uint64_t index = 0;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), index);
  word.remove_prefix(end - word.data());
  if (error != std::errc() || !word.starts_with(':') || word.find(',') != std::string_view::npos)
    return std::nullopt;
  const std::optional<double> value = CellNumber(word.substr(1));
  if (!value) return std::nullopt;
  return std::pair(index, *value);
}

// Returns the problem, or nothing.
std::string ParseLibsvmLine(std::string_view text, LibsvmLine& line) {
  line.label = {};
  line.features.clear();
  std::string_view word = TakeLibsvmWord(text);
  if (word.find(':') == std::string_view::npos) {
    if (word.find(',') != std::string_view::npos)
      return fmt::format("has the labels {}; give each row one class", QuotedCell(word));
    line.label = ParseCell(word);
    word = TakeLibsvmWord(text);
  }
  for (; !word.empty(); word = TakeLibsvmWord(text)) {
    if (FoldedText(word.substr(0, 4)) == "qid:") continue;
    const auto feature = ParseLibsvmFeature(word);
    if (!feature) return fmt::format("has {}; write each feature like 3:0.5", QuotedCell(word));
    line.features.push_back(*feature);
    if (line.features.size() > kMaxTableColumns) break;  // its highest index is over the limit
  }
  if (line.features.empty() && std::holds_alternative<std::string_view>(line.label))
    return "has a word and no features; remove it, or start it with #";
  const auto index_of = [](const auto& feature) { return feature.first; };
  std::ranges::sort(line.features, {}, index_of);
  if (const auto twice = std::ranges::adjacent_find(line.features, {}, index_of);
      twice != line.features.end())
    return fmt::format("has feature {} twice; keep one", twice->first);
  return {};
}

// Calls `visit` for each line that has more than a comment.
template <typename Visit>
void ForEachLibsvmLine(std::string_view text, Visit visit) {
  for (LibsvmLine line; !text.empty();) {
    const std::string_view whole = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(whole.size() + 1, text.size()));
    ++line.number;
    const std::string_view content = TrimmedCell(whole.substr(0, whole.find('#')));
    if (content.empty() || content.starts_with("```")) continue;
    line.problem = ParseLibsvmLine(content, line);
    visit(line);
  }
}

// The indices that become columns.
struct LibsvmRange {
  uint64_t first = 1;
  uint64_t last = 0;
};

LibsvmRange RangeOfTrainingData(const TableText& file, const DataSchema& schema) {
  const TableSchema& table = schema.table();
  if (schema.format() != kLibsvmFormat || table.columns().empty() || table.width() < 2) {
    throw InputError("{} is LIBSVM, but the training data is not; give data in the same format",
                     file.name);
  }
  // A column's name is its index, and the label comes before the first.
  const uint64_t first =
      table.columns(0).name() == std::to_string(table.columns(0).position()) ? 1 : 0;
  return {first, first + table.width() - 2};
}

}  // namespace

bool LooksLikeLibsvm(std::string_view text) {
  int64_t balance = 0;
  ForEachLibsvmLine(text, [&](const LibsvmLine& line) {
    // One flaw does not make it another format, but "12:30" after a date is a time of day.
    const bool has_label = !std::holds_alternative<std::string_view>(line.label);
    if (!line.features.empty() && (has_label || line.problem.empty())) {
      balance += 2;
    } else if (!line.problem.empty()) {
      --balance;
    }
  });
  return balance > 0;
}

Table ReadLibsvm(const TableText& file, Reading& reading) {
  LibsvmRange range;
  uint64_t rows = 0;
  ForEachLibsvmLine(file.text, [&](const LibsvmLine& line) {
    if (!line.problem.empty()) {
      return reading.OnBad(InputError("line {} of {} {}", line.number, file.name, line.problem));
    }
    ++rows;
    if (line.features.empty()) return;
    range = {std::min(range.first, line.features.front().first),
             std::max(range.last, line.features.back().first)};
    if (range.last >= kMaxTableColumns - 1 && !reading.settled) {
      throw InputError("line {} of {} has feature {}, over the limit of {}; keep fewer features",
                       line.number, file.name, range.last, WithCommas(kMaxTableColumns - 2));
    }
  });
  if (reading.settled) {
    const LibsvmRange own = std::exchange(range, RangeOfTrainingData(file, reading.schema));
    if (own.first < range.first) {
      throw InputError("{} counts features from 0 but the training data from 1; number both alike",
                       file.name);
    }
    if (own.last > range.last) {
      reading.notes.push_back(
          fmt::format("Left out: the features of {} above {}, the training data's last", file.name,
                      range.last));
    }
  } else {
    reading.schema.set_format(std::string(kLibsvmFormat));
  }

  Table::CheckSize(file.name, rows, range.last + 2 - range.first);
  std::vector<std::string> names = {"label"};
  for (uint64_t index = range.first; index <= range.last; ++index)
    names.push_back(std::to_string(index));
  std::vector<Cell> cells(names.size());
  Table table({.name = file.name, .label = "label"}, std::move(names));
  ForEachLibsvmLine(file.text, [&](const LibsvmLine& line) {
    if (!line.problem.empty()) return;
    std::ranges::fill(cells, 0.0);
    cells[0] = line.label;
    for (const auto& [index, value] : line.features) {
      if (index <= range.last) cells[1 + index - range.first] = value;
    }
    table.AddRow(cells, line.number);
  });
  return table;
}

}  // namespace gradwire
