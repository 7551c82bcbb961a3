// What the commands of this folder share in what they print and write.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include <gflags/gflags_declare.h>

#include "common/tensors/batch.h"
#include "data/core/schema.pb.h"

DECLARE_bool(json);

namespace gradwire {

// Its number, if the data has no name for it.
std::string ClassNameOf(const DataSchema& schema, int label);

// "32x32x3"; "13 values" for a vector.
std::string ExampleShapeText(ImageShape shape);
inline bool IsVectorShape(ImageShape shape) { return shape.height == 1 && shape.width == 1; }

// `text` as a CSV cell on one line, which no spreadsheet takes for a formula.
std::string SpreadsheetCell(std::string_view text);

using TextRows = std::vector<std::vector<std::string>>;
// Lines with the first `left` columns flush left and the others flush right. Cells are made
// printable, and long ones cut.
std::string AlignedRows(const TextRows& rows, size_t left = 1);

// Throws an InputError if the path that `flag` gave holds anything but an empty file or one that
// `is_alike`, since a slip of the hand must not cost a user their data.
void RequireReplaceable(const std::filesystem::path& path, std::string_view flag,
                        const std::function<bool(const std::filesystem::path&)>& is_alike);
bool FileHasAt(const std::filesystem::path& path, size_t offset, std::string_view bytes);

}  // namespace gradwire
