// Choosing how a table's columns become features.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "data/reading.h"
#include "data/tables/table.h"

namespace gradwire {

enum class ColumnKind : uint8_t { kNumbers, kText, kRowIds, kUnused };

// By column, judged from all rows, as it decides which of them are bad. Never kUnused.
std::vector<ColumnKind> KindsOfColumns(const Table& table);

// Puts the columns' encoding into the schema, as fitted to `rows`. These have no text in a column
// of numbers.
void FitFeatures(const Table& table, std::span<const ColumnKind> kinds,
                 std::span<const size_t> rows, Reading& reading);

}  // namespace gradwire
