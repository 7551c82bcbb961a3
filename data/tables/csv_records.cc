#include "data/tables/csv_records.h"

#include <algorithm>

#include "common/base/text.h"
#include "data/tables/table.h"
#include "data/tables/table_cells.h"

namespace gradwire {

size_t CsvRecord::filled() const {
  return std::ranges::count_if(cells, [](const std::string& cell) { return !cell.empty(); });
}

bool CsvRecord::is_remark() const {
  return !cells.empty() && (cells[0].starts_with('#') || cells[0].starts_with("```"));
}

bool CsvRecords::Next(CsvRecord& record) {
  while (!rest_.empty()) {
    record.line = line_;
    record.cells.clear();
    record.problem.clear();
    Split(record);
    const size_t end = rest_.find('\n');
    rest_.remove_prefix(end == std::string_view::npos ? rest_.size() : end + 1);
    ++line_;
    if (!record.problem.empty() || record.filled() > 0) return true;
  }
  return false;
}

void CsvRecords::Split(CsvRecord& record) {
  for (SkipSpaces();; SkipSpaces()) {
    if (record.cells.size() == kMaxTableColumns) {
      record.problem = "has more than the limit of " + WithCommas(kMaxTableColumns) +
                       " columns; keep fewer features";
      return;
    }
    std::string& cell = record.cells.emplace_back();
    record.problem = rest_.starts_with('"') ? TakeQuoted(cell) : TakePlain(cell);
    if (separator_ == ' ') SkipSpaces();
    if (!record.problem.empty() || rest_.empty() || rest_[0] == '\n') return;
    if (separator_ != ' ') rest_.remove_prefix(1);
  }
}

void CsvRecords::SkipSpaces() {
  while (!rest_.empty() && (rest_[0] == ' ' || (rest_[0] == '\t' && separator_ != '\t')))
    rest_.remove_prefix(1);
}

bool CsvRecords::AtEndOfCell() const {
  return rest_.empty() || rest_[0] == separator_ || rest_[0] == '\n' ||
         (separator_ == ' ' && rest_[0] == '\t');
}

std::string CsvRecords::TakeQuoted(std::string& cell) {
  // After a problem, reading goes on at the next line, so a stray quote costs only its own row.
  const std::string_view start = rest_;
  const std::string_view reach = start.substr(0, kMaxCellBytes + 2);
  std::string text;
  for (size_t from = 1, quote = 0; (quote = reach.find('"', from)) != std::string_view::npos;) {
    text += reach.substr(from, quote - from);
    rest_ = start.substr(quote + 1);
    if (rest_.starts_with('"')) {
      text += '"';
      from = quote + 2;
      continue;
    }
    if (separator_ != ' ') SkipSpaces();
    if (!AtEndOfCell()) break;
    line_ += std::ranges::count(text, '\n');
    cell = TrimmedCell(text);
    return {};
  }
  rest_ = start;
  return "has a quote that is not closed at the end of its cell, within " +
         WithCommas(kMaxCellBytes) + " bytes; close it, and double any quotes inside";
}

std::string CsvRecords::TakePlain(std::string& cell) {
  const std::string_view start = rest_;
  while (!AtEndOfCell()) rest_.remove_prefix(1);
  const size_t length = start.size() - rest_.size();
  if (length > kMaxCellBytes)
    return "has a cell over the limit of " + WithCommas(kMaxCellBytes) + " bytes; shorten it";
  cell = TrimmedCell(start.substr(0, length));
  return {};
}

}  // namespace gradwire
