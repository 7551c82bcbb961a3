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

// The column of exactly that name, else the only one that has it in another letter case.
std::optional<size_t> ColumnNamed(const DataTable& table, std::string_view name);

// The column that the value of `flag` names or numbers, from 1. Throws an InputError if none.
size_t GivenColumn(const DataTable& table, std::string_view flag, const std::string& name);
// Likewise for a list such as "A:B". A name may itself hold a colon.
std::vector<size_t> GivenColumns(const DataTable& table, std::string_view flag,
                                 std::string_view list);

// The split that a cell stands for: a word such as "train", or 0, 1 or 2.
std::optional<HoldOut::Use> SplitInCell(const Cell& cell);
// Whether it gives the rows their splits. Throws an InputError for one that is named "split" but
// whose values could mean several things.
bool IsSplitColumn(const DataTable& table, size_t column);

}  // namespace gradwire
