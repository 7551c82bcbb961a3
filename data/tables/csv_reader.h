#pragma once

#include "data/core/reading.h"
#include "data/tables/table.h"
#include "data/tables/table_text.h"

namespace gradwire {

// CSV, TSV and their like. Sets the format in a schema that is not settled. Throws an InputError.
DataTable ReadCsv(const TableText& file, Reading& reading);

}  // namespace gradwire
