// What the text of a table's cell means.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "data/tables/table.h"

namespace gradwire {

// Removes the spaces around `text`, including no-break spaces.
std::string_view TrimmedCell(std::string_view text);

// Parses all of `text` as a number, with `decimal_mark` '.' or ','. The other of the two, a space
// or an apostrophe may separate thousands.
std::optional<double> CellNumber(std::string_view text, char decimal_mark = '.');

// Returns "5" for "(5)" and "5-", as accountants write -5, and any other `text` as it is.
std::string_view WithoutAccountantsMinus(std::string_view text);

// `text` must be trimmed. A text cell that is returned points into it.
Cell ParseCell(std::string_view text, char decimal_mark = '.');

// Whether it is a number with something around it, as "12%", "$5", "(3)" and "4 kg" are.
bool IsDecoratedNumber(std::string_view text);

bool IsWhole(const Cell& cell);

// Empty for a missing cell.
std::string CellText(const Cell& cell);

// Returns a key that is equal for spellings that differ only in the case of Latin-1 letters, in
// full-width forms, or in separately encoded accents. Folding more would change the categories and
// fingerprints of stored runs.
std::string FoldedText(std::string_view text);

// For messages: quoted, printable and short.
std::string QuotedCell(std::string_view text);

}  // namespace gradwire
