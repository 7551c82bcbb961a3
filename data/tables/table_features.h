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
  kCategorical,  // named in --categorical
  kRowIds,
  kDropped,  // named in --drop_columns
  kOther,    // the label or the split
};

// Returns each column's kind, never kOther. All rows count, as the kinds decide which rows are bad.
std::vector<ColumnKind> KindsOfColumns(const DataTable& table, const Reading& reading);

// For a column of classes or categories: makes it text unless it holds only plain whole numbers,
// which go by value so that +1 and 1.0 are 1. Returns whether it did.
bool MakeTextUnlessWhole(DataTable& table, size_t column);

// Fits the columns' encoding to `rows`, none of which has text in a column of numbers, and puts it
// into the schema.
void FitFeatures(DataTable& table, std::span<const ColumnKind> kinds, std::span<const size_t> rows,
                 Reading& reading);

}  // namespace gradwire
