#include "data/tables/table_columns.h"

#include <algorithm>
#include <set>

#include "common/base/error.h"
#include "common/base/text.h"
#include "data/core/split_names.h"
#include "data/tables/table_cells.h"
#include "data/tables/vocabulary.h"

namespace gradwire {

std::optional<size_t> ColumnNamed(const DataTable& table, std::string_view name) {
  const std::vector<std::string>& names = table.columns();
  if (const auto same = std::ranges::find(names, name); same != names.end())
    return same - names.begin();
  const std::string folded = FoldedText(name);
  if (std::ranges::count(names, folded, FoldedText) != 1) return std::nullopt;
  return std::ranges::find(names, folded, FoldedText) - names.begin();
}

size_t GivenColumn(const DataTable& table, std::string_view flag, const std::string& name) {
  if (const std::optional<size_t> column = ColumnNamed(table, name)) return *column;
  const double number = CellNumber(name).value_or(0);
  if (number >= 1 && number <= static_cast<double>(table.columns().size()) && IsWhole(number))
    return static_cast<size_t>(number) - 1;
  const std::string closest = ClosestWord(name, table.columns());
  const std::string names =
      closest.empty() ? ListedCells(table.columns(), "or") : QuotedCell(closest);
  throw InputError("--{} {} is not a column of {}; give {}a number from 1 to {}", flag,
                   QuotedCell(name), table.origin().name,
                   table.origin().named ? names + ", or " : "", table.columns().size());
}

std::vector<size_t> GivenColumns(const DataTable& table, std::string_view flag,
                                 std::string_view list) {
  std::vector<size_t> columns;
  while (!list.empty()) {
    std::string_view name = list;
    while (name.find(':') != std::string_view::npos && !ColumnNamed(table, name))
      name = name.substr(0, name.rfind(':'));
    columns.push_back(GivenColumn(table, flag, std::string(TrimmedCell(name))));
    list.remove_prefix(std::min(name.size() + 1, list.size()));
  }
  return columns;
}

std::optional<HoldOut::Use> SplitInCell(const Cell& cell) {
  const std::string word = Lowercase(CellText(cell));
  const NamedSplit split = SplitOfWord(word);
  if (word == "0" || split == NamedSplit::kTrain) return HoldOut::kTraining;
  if (word == "2" || split == NamedSplit::kTest) return HoldOut::kTest;
  if (word == "1" || split != NamedSplit::kNone) return HoldOut::kValidation;
  return std::nullopt;
}

bool IsSplitColumn(const DataTable& table, size_t column) {
  constexpr size_t kMostValues = 10;
  std::set<Cell> values;
  for (size_t row = 0; row < table.rows() && values.size() <= kMostValues; ++row)
    values.insert(table.At(row, column));
  if (values.size() < 2 || values.size() > kMostValues) return false;
  const std::string& name = table.columns()[column];
  const bool named = FoldedText(name) == "split";
  std::set<HoldOut::Use> splits;
  std::vector<std::string> texts;
  for (const Cell& value : values) {
    const auto split = SplitInCell(value);
    if (split && (named || !IsWhole(value))) splits.insert(*split);
    texts.push_back(CellText(value));
  }
  // 0 and 1 alone are used both ways round, and other numbers are folds.
  const bool clear = std::ranges::none_of(values, IsWhole) ||
                     (splits.size() == values.size() && splits.contains(HoldOut::kTest));
  if (clear && splits.size() > 1 && splits.contains(HoldOut::kTraining)) return true;
  constexpr std::string_view kOtherNames[] = {"set", "subset", "dataset", "partition", "usage"};
  if (!named && !(splits.contains(HoldOut::kTraining) &&
                  std::ranges::count(kOtherNames, FoldedText(name)) > 0))
    return false;
  throw InputError(
      "column {} of {} holds {}, so which rows are for training is not clear; write train, "
      "validation and test there, or name it in --drop_columns or --categorical",
      QuotedCell(name), table.origin().name, ListedCells(texts));
}

}  // namespace gradwire
