// Opening tables that a test spells out.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "data/data_format.h"
#include "data/open_data.h"
#include "tests/data/helpers.h"
#include "tests/support/errors.h"
#include "tests/support/temp_folder.h"

namespace gradwire {

using TableRows = std::vector<std::vector<float>>;

// Returns `text` followed by a generated line for each row.
inline std::string TableOf(std::string text, int rows,
                           const std::function<std::string(int)>& row_text) {
  for (int row = 0; row < rows; ++row) text += "\n" + row_text(row);
  return text;
}

// The file's name says nothing of its format.
inline DataSplits OpenTable(std::string_view content, Reading reading = {}) {
  const TempFolder folder;
  return OpenData({.data = folder.Write("sample", content), .reading = std::move(reading)});
}

inline Reading Unscaled(const std::string& label = "") {
  return {.label = label, .feature_scaling = "none"};
}

// Returns the Reading for test data or, without `needs_labels`, for predictions.
inline Reading Following(const DataSplits& trained, bool needs_labels = true) {
  return {.needs_labels = needs_labels, .schema = trained.schema, .settled = true};
}

// Each example's values, and then its label.
inline TableRows RowsOf(const DataSplits& data) {
  TableRows rows;
  for (int64_t index = 0; index < data.train->size(); ++index) {
    rows.push_back(ValuesOf(*data.train, index));
    rows.back().push_back(static_cast<float>(LabelOf(*data.train, index)));
  }
  return rows;
}

inline std::string NotesOf(const DataSplits& data) {
  return fmt::to_string(fmt::join(data.notes, "\n"));
}

inline std::string ClassesOf(const DataSplits& data) {
  return fmt::to_string(fmt::join(data.schema.class_names(), "|"));
}

inline void ExpectTableRefused(std::string_view content, const std::string& words,
                               const Reading& reading = {}) {
  EXPECT_THAT([&] { OpenTable(content, reading); }, FailsWith(kExitBadInput, words))
      << content.substr(0, 200);
}

}  // namespace gradwire
