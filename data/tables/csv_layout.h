// Telling from a CSV file's first rows how it is laid out.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "data/core/schema.pb.h"

namespace gradwire {

struct CsvLayout {
  char separator = ',';
  size_t width = 0;                 // without empty, unnamed columns at the end
  size_t padded_width = 0;          // including those columns
  std::vector<std::string> header;  // `width` names, some maybe empty; or none
  int64_t first_data_line = 1;
  std::vector<int64_t> passed_over;  // the lines of titles and units
  bool ends_in_label = false;        // if the file itself says so
};

// `known` is the training data's schema, or empty. A row with its column names is a header.
CsvLayout FindCsvLayout(std::string_view text, const TableSchema& known);

// Whether the text is regular enough to be taken for a table, whatever the file's name.
bool LooksLikeCsv(std::string_view text);

}  // namespace gradwire
