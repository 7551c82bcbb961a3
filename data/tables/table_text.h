// The text of a data file, compressed or not, as UTF-8 with "\n" line ends.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace gradwire {

inline constexpr size_t kTextStartBytes = 1 << 18;  // enough to tell the format

struct TableText {
  std::string name;  // for messages: "data file 'a.csv'"
  std::string text;
};

// Throws an InputError if the file is not text or is too large.
TableText ReadTableText(const std::filesystem::path& path, std::vector<std::string>& notes);

// Its first lines, for telling the format; nothing if it is not text.
std::optional<std::string> StartOfText(const std::filesystem::path& path);

}  // namespace gradwire
