// What the text of a table's cell means.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "data/tables/table.h"

namespace gradwire {

// Without the spaces around it, no-break ones too.
std::string_view TrimmedCell(std::string_view text);

// The number that all of `text` spells, with `decimal_mark` '.' or ','. The other of the two, a
// space or an apostrophe may part thousands.
std::optional<double> CellNumber(std::string_view text, char decimal_mark = '.');

// "5" for "(5)" and "5-", as accountants write -5. Any other `text` is returned as it is.
std::string_view WithoutAccountantsMinus(std::string_view text);

// `text` is trimmed, and a text cell views it.
Cell ParseCell(std::string_view text, char decimal_mark = '.');

// Whether it is a number with something around it, as "12%", "$5", "(3)" and "4 kg" are.
bool IsDecoratedNumber(std::string_view text);

bool IsWhole(const Cell& cell);

// Empty for a missing cell.
std::string CellText(const Cell& cell);

// Equal for spellings that differ only in the case of Latin-1 letters, in full-width forms, or in
// whether their accents are separate characters.
std::string FoldedText(std::string_view text);

// For messages: quoted, printable and short.
std::string QuotedCell(std::string_view text);

}  // namespace gradwire
