#include "data/tables/csv_layout.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <utility>

#include "data/tables/csv_records.h"
#include "data/tables/table_cells.h"
#include "data/tables/table_labels.h"

namespace gradwire {
namespace {

std::optional<double> NumberInAnyStyle(std::string_view text) {
  const std::optional<double> number = CellNumber(text, '.');
  if (number && std::isnan(*number)) return std::nullopt;
  return number ? number : CellNumber(text, ',');
}

bool IsWordCell(std::string_view text) {
  return std::holds_alternative<std::string_view>(ParseCell(text)) && !NumberInAnyStyle(text);
}

// Excel states the separator in a first line such as "sep=;".
std::optional<char> StatedSeparator(std::string_view text) {
  if (text.starts_with('"')) text.remove_prefix(1);
  if (text.size() < 5 || FoldedText(text.substr(0, 4)) != "sep=") return std::nullopt;
  if (std::string_view(",;|\t: ").find(text[4]) == std::string_view::npos) return std::nullopt;
  return text[4];
}

// The first rows, as one separator splits them.
struct CsvSample {
  CsvSample(std::string_view text, char mark) : separator(mark) {
    constexpr size_t kRows = 200;
    constexpr size_t kBytes = 1 << 18;
    CsvRecords records(text, separator);
    std::map<size_t, size_t> counts;
    for (CsvRecord record; rows.size() < kRows && records.Next(record);) {
      if (record.line == 1 && StatedSeparator(text)) continue;
      rows.push_back(record);
      if (record.is_remark()) continue;
      ++plain_rows;
      if (record.problem.empty()) ++counts[record.cells.size()];
      if (rows.size() >= 8 && text.size() - records.bytes_left() > kBytes) break;
    }
    for (const auto& [cells, count] : counts) {
      // Lines of titles may outnumber the rows of a short table.
      if (width <= 1 || count >= regular_rows) {
        width = cells;
        regular_rows = count;
      }
    }
    if (width <= 1) regular_rows = 0;
  }

  bool IsMostlyNumbers() const {
    int64_t balance = 0;
    for (const CsvRecord& row : rows) {
      for (const std::string& cell : row.cells) balance += NumberInAnyStyle(cell) ? 1 : -1;
    }
    return balance > 0;
  }

  char separator;
  std::vector<CsvRecord> rows;
  size_t plain_rows = 0;    // the rows that are not remarks
  size_t width = 1;         // the commonest number of cells in a row
  size_t regular_rows = 0;  // the rows of that width, or 0 if the width is 1
};

CsvSample BestCsvSample(std::string_view text) {
  if (const std::optional<char> stated = StatedSeparator(text)) return {text, *stated};
  // Commas come last, as they may be decimal marks.
  CsvSample best(text, '\t');
  for (const char separator : {';', '|', ','}) {
    CsvSample sample(text, separator);
    if (sample.regular_rows > best.regular_rows) best = std::move(sample);
  }
  if (2 * best.regular_rows > best.plain_rows) return best;
  CsvSample spaced(text, ' ');
  if (2 * spaced.regular_rows > spaced.plain_rows && spaced.IsMostlyNumbers()) return spaced;
  return best.regular_rows > 0 ? best : CsvSample(text, ',');
}

// Tells rows of data from the titles, names and units above them.
class CsvRowJudge {
 public:
  CsvRowJudge(const CsvSample& sample, const TableSchema& known)
      : rows_(sample.rows), number_balance_(sample.width) {
    for (size_t row = rows_.size() / 2; row < rows_.size(); ++row) {
      const std::vector<std::string>& cells = rows_[row].cells;
      for (size_t column = 0; column < std::min(cells.size(), sample.width); ++column) {
        // A tie goes to the numbers, as a header may be among these rows.
        if (const std::optional<double> number = NumberInAnyStyle(cells[column])) {
          number_balance_[column] += 3;
          has_fractions_ = has_fractions_ || *number != std::floor(*number);
        } else if (IsWordCell(cells[column])) {
          number_balance_[column] -= 2;
        }
      }
    }
    has_numbers_ = std::ranges::max(number_balance_) > 0;
    for (const TableSchema::Column& column : known.columns()) {
      if (known.named() && IsWordCell(column.name()))
        known_names_.insert(FoldedText(column.name()));
    }
  }

  bool IsData(size_t row) const {
    const std::vector<std::string>& cells = rows_[row].cells;
    if (HasKnownNames(cells)) return false;
    int numbers = 0;
    int misplaced = 0;  // words above numbers
    int recurring = 0;
    int unique = 0;
    for (size_t column = 0; column < std::min(cells.size(), number_balance_.size()); ++column) {
      if (NumberInAnyStyle(cells[column])) {
        ++numbers;
      } else if (IsWordCell(cells[column])) {
        const bool recurs = Recurs(row, column);
        if (!recurs && IsLabelName(cells[column])) return false;
        if (number_balance_[column] > 0) {
          ++misplaced;
        } else {
          ++(recurs ? recurring : unique);
        }
      }
    }
    if (numbers == 0 && misplaced == 0) return recurring >= unique;
    if (recurring == 0 && CountsUp(cells, misplaced > 0)) return false;
    return numbers + recurring >= misplaced + (numbers == 0 ? unique : 0);
  }

  // Whether the row gives units: it has words above columns of numbers, and nothing that data has.
  bool IsUnits(size_t row) const {
    const std::vector<std::string>& cells = rows_[row].cells;
    bool above_numbers = false;
    for (size_t column = 0; column < std::min(cells.size(), number_balance_.size()); ++column) {
      if (NumberInAnyStyle(cells[column])) return false;
      if (!IsWordCell(cells[column])) continue;
      if (number_balance_[column] <= 0 && Recurs(row, column)) return false;
      above_numbers = above_numbers || number_balance_[column] > 0;
    }
    return above_numbers && rows_[row].problem.empty() &&
           std::ranges::none_of(cells, IsDecoratedNumber);
  }

 private:
  bool HasKnownNames(const std::vector<std::string>& cells) const {
    const size_t known = std::ranges::count_if(
        cells, [&](const std::string& cell) { return known_names_.contains(FoldedText(cell)); });
    return known > 0 && known >= known_names_.size();
  }

  bool Recurs(size_t row, size_t column) const {
    const std::vector<std::string>& cells = rows_[row].cells;
    return std::any_of(
        rows_.begin() + static_cast<ptrdiff_t>(row) + 1, rows_.end(), [&](const CsvRecord& later) {
          return column < later.cells.size() && later.cells[column] == cells[column] &&
                 !(has_numbers_ && later.cells == cells);  // a repeated header
        });
  }

  // Whether the row's numbers are column names, as pandas' 0, 1, 2 or a run of years are.
  bool CountsUp(const std::vector<std::string>& cells, bool has_names) const {
    std::vector<double> numbers;
    for (const std::string& cell : cells) {
      const std::optional<double> number = NumberInAnyStyle(cell);
      if (!number) continue;
      if (cell.find_first_not_of("0123456789") != std::string::npos) return false;
      if (!numbers.empty() && *number != numbers.back() + 1) return false;
      numbers.push_back(*number);
    }
    if (numbers.size() < 2) return false;
    return has_names || (numbers[0] <= 1 && numbers.size() >= (has_fractions_ ? 3 : 6));
  }

  const std::vector<CsvRecord>& rows_;
  std::vector<int> number_balance_;  // by column; positive if it holds mostly numbers
  bool has_numbers_ = false;
  bool has_fractions_ = false;
  std::set<std::string> known_names_;
};

bool IsEmptyFrom(const CsvSample& sample, size_t first_row, size_t column) {
  return std::ranges::all_of(std::span(sample.rows).subspan(first_row), [&](const CsvRecord& row) {
    return column >= row.cells.size() || row.cells[column].empty();
  });
}

// Whether each row starts with a unique name, for which R writes no column name.
bool StartsWithRowNames(const CsvSample& sample, size_t first_row) {
  std::set<std::string_view> names;
  return std::ranges::all_of(std::span(sample.rows).subspan(first_row), [&](const CsvRecord& row) {
    const double number = NumberInAnyStyle(row.cells[0]).value_or(0);
    return number == std::floor(number) && names.insert(row.cells[0]).second;
  });
}

// Returns the row's cells as a name for each column, or nothing if their number does not fit.
std::vector<std::string> AsCsvHeader(const CsvSample& sample, size_t row) {
  std::vector<std::string> names = sample.rows[row].cells;
  if (names[0].starts_with("# ")) names[0].erase(0, 2);  // as NumPy writes it
  if (names.size() == sample.width + 1 && names[0] == "#") names.erase(names.begin());
  while (names.size() > sample.width && names.back().empty()) names.pop_back();
  if (names.size() + 1 == sample.width) {
    if (IsEmptyFrom(sample, row + 1, names.size())) {
      names.emplace_back();
    } else if (names.size() > 1 && StartsWithRowNames(sample, row + 1)) {
      names.insert(names.begin(), "");
    }
  }
  if (names.size() != sample.width || !sample.rows[row].problem.empty()) return {};
  return names;
}

// Whether it starts as scikit-learn's and TensorFlow's files do: "150,4,setosa,virginica" gives the
// counts of rows and features and the classes' names, above rows that end in their class.
bool StartsWithCounts(const CsvSample& sample) {
  if (sample.rows.size() < 2) return false;
  const std::vector<std::string>& cells = sample.rows[0].cells;
  return cells.size() >= 4 && IsWhole(ParseCell(cells[0])) &&
         cells[1] == std::to_string(sample.width - 1) &&
         std::all_of(cells.begin() + 2, cells.end(), IsWordCell) &&
         std::ranges::none_of(sample.rows[1].cells, IsWordCell);
}

// The header is the row with most filled cells among those above the first full row of data.
std::optional<size_t> FindCsvHeader(const CsvSample& sample, const CsvRowJudge& judge) {
  size_t used_width = sample.width;
  while (used_width > 1 && IsEmptyFrom(sample, 0, used_width - 1)) --used_width;
  std::optional<size_t> header;
  size_t most_filled = (used_width - 1) / 2;
  for (size_t row = 0; row < sample.rows.size(); ++row) {
    const CsvRecord& record = sample.rows[row];
    if (judge.IsData(row)) {
      if (header || (record.filled() > 2 && !record.is_remark()) || record.filled() >= used_width)
        break;
    } else if (record.filled() > most_filled && !AsCsvHeader(sample, row).empty()) {
      header = row;
      most_filled = record.filled();
      if (most_filled >= used_width && !record.is_remark()) break;
      if (record.is_remark()) --most_filled;  // prefer a plain row with as many cells
    }
  }
  return header;
}

}  // namespace

CsvLayout FindCsvLayout(std::string_view text, const TableSchema& known) {
  const CsvSample sample = BestCsvSample(text);
  const std::vector<CsvRecord>& rows = sample.rows;
  const CsvRowJudge judge(sample, known);
  CsvLayout layout{
      .separator = sample.separator, .width = sample.width, .padded_width = sample.width};

  size_t first = 0;
  layout.ends_in_label = StartsWithCounts(sample);
  size_t header_row = rows.size();  // none
  if (layout.ends_in_label) {
    first = 1;
  } else if (const auto header = FindCsvHeader(sample, judge)) {
    header_row = *header;
    layout.header = AsCsvHeader(sample, header_row);
    first = header_row + 1;
    if (first + 1 < rows.size() && judge.IsUnits(first)) ++first;
  } else {
    const auto is_title = [&](const CsvRecord& row) {
      return row.problem.empty() && row.filled() == 1 && sample.width > 1 &&
             IsWordCell(row.cells[0]);
    };
    while (first < rows.size() && is_title(rows[first]) && !judge.IsData(first)) ++first;
  }
  for (size_t row = 0; row < first; ++row) {
    if (row != header_row) layout.passed_over.push_back(rows[row].line);
  }
  if (first < rows.size()) {
    layout.first_data_line = rows[first].line;
  } else {
    layout.first_data_line = rows.empty() ? 2 : rows.back().line + 1;
  }

  while (layout.width > 1 && IsEmptyFrom(sample, first, layout.width - 1) &&
         (layout.header.empty() || layout.header[layout.width - 1].empty())) {
    --layout.width;
  }
  if (!layout.header.empty()) layout.header.resize(layout.width);
  return layout;
}

bool LooksLikeCsv(std::string_view text) {
  if (const std::string_view start = TrimmedCell(text);
      start.starts_with('<') || start.starts_with('{') || start.starts_with('[')) {
    return false;  // markup or JSON
  }
  const CsvSample sample = BestCsvSample(text);
  if (3 * sample.regular_rows <= 2 * sample.plain_rows) return false;
  return sample.regular_rows > 1 ||
         std::ranges::any_of(sample.rows.back().cells,
                             [](const std::string& cell) { return CellNumber(cell).has_value(); });
}

}  // namespace gradwire
