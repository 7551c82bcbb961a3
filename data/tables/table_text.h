// The text of data files, compressed or not, as UTF-8 with "\n" line ends.
#pragma once

#include <filesystem>
#include <string>

#include "data/tables/table.h"

namespace gradwire {

inline constexpr size_t kTextStartBytes = 1 << 18;  // enough to tell the format

struct TableText {
  DataTable::Origin origin;
  std::string text;
};

// Reads and joins the text of `files`. `encoding` is iconv's name for theirs, or empty for UTF-8.
// Throws an InputError if they are not such text or are too large.
TableText ReadTableText(const SplitFiles& files, const std::string& encoding);

// Returns a file's first lines undecoded, as digits and separators tell the format in any encoding.
std::string StartOfText(const std::filesystem::path& path);

}  // namespace gradwire
