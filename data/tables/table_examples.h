// From a table's rows to examples, by a finished schema.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <vector>

#include "data/core/reading.h"
#include "data/tables/table.h"

namespace gradwire {

inline constexpr double kLargestFeature = std::numeric_limits<float>::max();

// Encodes `rows`, each with one of `labels`; none has text in a column of numbers. `columns` gives
// the place in the table of each of the schema's columns.
std::shared_ptr<const Dataset> ExamplesOfRows(const DataTable& table, std::vector<size_t> columns,
                                              const std::vector<size_t>& rows,
                                              std::vector<int32_t> labels, Reading& reading);

}  // namespace gradwire
