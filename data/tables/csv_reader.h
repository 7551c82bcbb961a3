#pragma once

#include "data/core/reading.h"
#include "data/tables/table.h"
#include "data/tables/table_text.h"

namespace gradwire {

// Reads delimited text. Records the format unless the schema is settled. Throws an InputError.
DataTable ReadCsv(const TableText& file, Reading& reading);

}  // namespace gradwire
