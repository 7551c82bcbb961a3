#include "data/tables/table_labels.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <string>
#include <vector>

#include "common/base/error.h"
#include "common/base/text.h"
#include "data/data_limits.h"
#include "data/tables/table_cells.h"
#include "data/tables/vocabulary.h"

namespace gradwire {
namespace {

constexpr size_t kFewClasses = 20;

bool IsFraction(const Cell& cell) {
  const auto* number = std::get_if<double>(&cell);
  return number != nullptr && *number != std::floor(*number);
}

// Whether it has repeated words, a few whole numbers, or all whole numbers of a range.
bool CouldHoldClasses(const Table& table, size_t column) {
  constexpr size_t kMostToConsider = 1000;
  std::set<double> numbers;
  std::set<std::string_view> texts;
  for (size_t row = 0; row < table.rows(); ++row) {
    const Cell cell = table.At(row, column);
    if (IsFraction(cell) || numbers.size() + texts.size() > kMostToConsider) return false;
    if (const auto* number = std::get_if<double>(&cell)) numbers.insert(*number);
    if (const auto* text = std::get_if<std::string_view>(&cell)) texts.insert(*text);
  }
  const size_t distinct = numbers.size() + texts.size();
  if (distinct < 2 || (distinct > 10 && 2 * distinct > table.rows())) return false;
  return numbers.size() <= kFewClasses ||
         *numbers.rbegin() - *numbers.begin() < static_cast<double>(numbers.size());
}

size_t GivenLabelColumn(const Table& table, const std::string& label) {
  if (const std::optional<size_t> column = ColumnNamed(table, label)) return *column;
  const std::optional<double> number = CellNumber(label);
  if (number && *number >= 1 && *number <= static_cast<double>(table.columns().size()) &&
      !IsFraction(*number)) {
    return static_cast<size_t>(*number) - 1;
  }
  const std::string names =
      table.origin().named ? ListedCells(table.columns(), "or") + ", or " : "";
  const std::string closest = ClosestWord(label, table.columns());
  throw InputError("--label {} is not a column of {}; give {}a number from 1 to {}",
                   QuotedCell(label), table.origin().name,
                   closest.empty() || names.empty() ? names : QuotedCell(closest) + ", or ",
                   table.columns().size());
}

std::vector<size_t> ColumnsNamedLikeLabels(const Table& table) {
  std::vector<size_t> found;
  for (size_t column = 0; column < table.columns().size(); ++column) {
    if (IsLabelName(table.columns()[column])) found.push_back(column);
  }
  if (!found.empty() || ColumnNamed(table, "x")) return found;  // beside x, y may be a coordinate
  if (const auto y = ColumnNamed(table, "y"); y && CouldHoldClasses(table, *y)) found.push_back(*y);
  return found;
}

Error NoLabelFound(const Table& table, const std::vector<size_t>& choices) {
  std::vector<std::string> names;
  names.reserve(choices.size());
  for (const size_t column : choices) names.push_back(table.columns()[column]);
  if (names.empty()) names = table.columns();
  return InputError(
      "cannot tell which column of {} is the label; pass --label with {}", table.origin().name,
      table.origin().named ? ListedCells(names, "or")
                           : fmt::format("its number, from 1 to {}", table.columns().size()));
}

}  // namespace

std::optional<size_t> ColumnNamed(const Table& table, std::string_view name) {
  const std::vector<std::string>& names = table.columns();
  if (const auto same = std::ranges::find(names, name); same != names.end())
    return same - names.begin();
  const std::string folded = FoldedText(name);
  if (std::ranges::count(names, folded, FoldedText) != 1) return std::nullopt;
  return std::ranges::find(names, folded, FoldedText) - names.begin();
}

bool IsLabelName(std::string_view name) {
  const std::string folded = FoldedText(name);
  return folded == "label" || folded == "labels" || folded == "class" || folded == "target";
}

std::optional<size_t> FindLabelColumn(const Table& table, Reading& reading) {
  if (!table.origin().label.empty()) return GivenLabelColumn(table, table.origin().label);
  if (!reading.label.empty()) return GivenLabelColumn(table, reading.label);
  const auto found = [&](size_t column, std::string_view why) {
    reading.notes.push_back(fmt::format("Column {} is the label, {}; --label names another",
                                        QuotedCell(table.columns()[column]), why));
    return column;
  };
  std::vector<size_t> choices = ColumnsNamedLikeLabels(table);
  if (choices.size() == 1) return found(choices[0], "by its name");
  if (choices.empty()) {
    const auto is_outer = [&](size_t column) {
      return column == 0 || column + 1 == table.columns().size();
    };
    for (size_t column = 0; column < table.columns().size(); ++column) {
      if ((table.origin().named || is_outer(column)) && CouldHoldClasses(table, column))
        choices.push_back(column);
    }
    if (choices.size() == 1 && is_outer(choices[0])) {
      return found(choices[0], table.origin().named
                                   ? "as no other holds classes"
                                   : "as of the first and the last only it holds classes");
    }
  }
  if (!reading.needs_labels) return std::nullopt;
  throw NoLabelFound(table, choices);
}

std::optional<int> OwnLabel(const Cell& cell) {
  const auto* number = std::get_if<double>(&cell);
  if (number == nullptr || *number < 0 || *number >= kMaxClasses || IsFraction(cell))
    return std::nullopt;
  return static_cast<int>(*number);
}

void FitClasses(const Table& table, size_t column, std::span<const size_t> rows, Reading& reading) {
  const std::string& name = table.columns()[column];
  Vocabulary classes;
  std::optional<size_t> fraction_row;
  int lowest = kMaxClasses;  // -1 if one is not a label as it stands
  int highest = 0;
  for (const size_t row : rows) {
    const Cell cell = table.At(row, column);
    classes.Add(cell);
    if (!fraction_row && IsFraction(cell)) fraction_row = row;
    lowest = std::min(lowest, OwnLabel(cell).value_or(-1));
    highest = std::max(highest, OwnLabel(cell).value_or(-1));
    if (classes.size() > kMaxClasses) break;
  }
  const bool mostly_distinct = 2 * classes.size() > rows.size();
  if (fraction_row && (mostly_distinct || classes.size() > kFewClasses)) {
    throw InputError(
        "the label {} holds measurements, such as {} in {}, but models predict classes; group its "
        "values into classes, or name another column with --label",
        QuotedCell(name), CellText(table.At(*fraction_row, column)), table.Where(*fraction_row));
  }
  if (classes.size() > kMaxClasses) {
    throw InputError("the label {} of {} has more than the limit of {} classes; check --label",
                     QuotedCell(name), table.origin().name, WithCommas(kMaxClasses));
  }

  reading.schema.set_label(name);
  reading.schema.clear_class_names();
  // A sample may lack some of 0 to 9, but 0, 100 and 200 are three classes.
  if (lowest == 0 && highest < std::max<int>(10, 2 * static_cast<int>(classes.size()))) {
    reading.notes.push_back(fmt::format("The classes are the label's numbers, 0 to {}", highest));
  } else {
    const std::vector<std::string> names = classes.Names();
    for (const std::string& class_name : names) reading.schema.add_class_names(class_name);
    reading.notes.push_back("The classes, from 0, are " + ListedCells(names));
  }
  classes.NoteOddities(name, reading.notes);
  if (classes.size() == 1 || (mostly_distinct && classes.size() > kFewClasses)) {
    reading.notes.push_back(fmt::format("The label {} has {} in {}, so it may be the wrong column",
                                        QuotedCell(name), Counted(std::ssize(classes), "value"),
                                        Counted(std::ssize(rows), "row")));
  }
}

}  // namespace gradwire
