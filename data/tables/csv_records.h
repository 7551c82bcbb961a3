// Splitting text into rows and cells, after RFC 4180.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace gradwire {

struct CsvRecord {
  int64_t line = 0;                // where it starts
  std::vector<std::string> cells;  // trimmed and without their quotes
  std::string problem;             // "has ...; fix", if it could not be split

  size_t filled() const;  // cells that are not empty
  // Whether it starts with '#', or with a Markdown code fence.
  bool is_remark() const;
};

// Iterates over the rows of a text. A copy continues from the same place, and so can look ahead.
class CsvRecords {
 public:
  // `text` outlives this. The separator ' ' stands for any run of spaces and tabs.
  CsvRecords(std::string_view text, char separator) : rest_(text), separator_(separator) {}

  // Passes over rows without any content. Returns false at the end.
  bool Next(CsvRecord& record);
  size_t bytes_left() const { return rest_.size(); }

 private:
  void Split(CsvRecord& record);
  void SkipSpaces();
  bool AtEndOfCell() const;
  // These leave `rest_` at the end of the cell, and return the problem or nothing.
  std::string TakeQuoted(std::string& cell);
  std::string TakePlain(std::string& cell);

  std::string_view rest_;
  char separator_;
  int64_t line_ = 1;
};

}  // namespace gradwire
