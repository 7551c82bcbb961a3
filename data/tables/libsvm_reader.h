// LIBSVM and SVMlight text: a line is "label index:value ...", and a value that is absent is 0.
#pragma once

#include <string_view>

#include "data/core/reading.h"
#include "data/tables/table.h"
#include "data/tables/table_text.h"

namespace gradwire {

bool LooksLikeLibsvm(std::string_view text);
// Names the format if the text is Vowpal Wabbit's or libffm's, which are refused. Otherwise "".
std::string_view UnreadFormatOf(std::string_view text);

// The columns are "label" and the indices. Sets the format in a schema that is not settled. Throws
// an InputError.
DataTable ReadLibsvm(const TableText& file, Reading& reading);

}  // namespace gradwire
