// Choosing how a table's columns become features.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "data/core/reading.h"
#include "data/tables/table.h"

namespace gradwire {

enum class ColumnKind : uint8_t {
  kNumbers,
  kText,
  kCategorical,  // by that flag
  kRowIds,
  kDropped,  // by that flag
  kOther,    // the label or the split
};

// By column, judged from all rows, as it decides which of them are bad. Never kOther.
std::vector<ColumnKind> KindsOfColumns(const DataTable& table, const Reading& reading);

// For a column of classes or categories: makes it text unless it holds only plain whole numbers,
// which go by value so that +1 and 1.0 are 1. Returns whether it did.
bool MakeTextUnlessWhole(DataTable& table, size_t column);

// Puts the columns' encoding into the schema, as fitted to `rows`. These have no text in a column
// of numbers.
void FitFeatures(DataTable& table, std::span<const ColumnKind> kinds, std::span<const size_t> rows,
                 Reading& reading);

}  // namespace gradwire
