// The columns that flags name, and the one that gives each row its split.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "data/core/hold_out.h"
#include "data/tables/table.h"

namespace gradwire {

// Finds the column with exactly that name, or else the only one with the same FoldedText().
std::optional<size_t> ColumnNamed(const DataTable& table, std::string_view name);

// Finds the column that a flag gives by name, or by number from 1. Throws an InputError if none.
size_t GivenColumn(const DataTable& table, std::string_view flag, const std::string& name);
// Finds the columns in a list such as "A:B". A name may itself hold a colon.
std::vector<size_t> GivenColumns(const DataTable& table, std::string_view flag,
                                 std::string_view list);

// The split that a cell stands for: a word such as "train", or 0, 1 or 2.
std::optional<HoldOut::Use> SplitInCell(const Cell& cell);
// Whether the column assigns rows to splits. Throws an InputError if it has a name such as "split"
// but its values are ambiguous.
bool IsSplitColumn(const DataTable& table, size_t column);

}  // namespace gradwire
