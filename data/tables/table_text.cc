#include "data/tables/table_text.h"

#include <algorithm>
#include <utility>

#include "common/base/error.h"
#include "common/base/process_limits.h"
#include "common/base/text.h"
#include "common/files/whole_file.h"
#include "data/core/data_limits.h"
#include "data/core/unpacked_file.h"

namespace gradwire {

TableText ReadTableText(const SplitFiles& files, const std::string& encoding) {
  TableText table;
  int64_t lines = 0;
  for (const std::filesystem::path& path : files) {
    UnpackedFile file(path);
    const uint64_t room =
        std::max<int64_t>(0, (int64_t{kMaxSplitGibibytes} << 30) - std::ssize(table.text));
    std::string text;
    if ((!file.is_packed() && file.size_bound() >= room) ||
        (text = file.ReadUpTo(room)).size() == room) {
      throw InputError("{} takes the table past the limit of {} GiB of text; use a part of it",
                       file.name(), kMaxSplitGibibytes);
    }
    RequireFreeMemory(text.size(), file.name());
    text = DecodeText(
        std::move(text), encoding.empty() ? "UTF-8" : encoding, file.name(),
        "name its encoding with --encoding, such as cp1252, cp1250 or utf-16, or save it as UTF-8");
    if (files.size() == 1) return {{.name = file.name()}, std::move(text)};
    if (table.origin.name.empty())
      table.origin.name =
          fmt::format("{} and {}", file.name(), Counted(std::ssize(files) - 1, "other part"));
    table.origin.parts[lines] = file.name();
    lines += std::ranges::count(text, '\n') + 1;
    RequireFreeMemory(table.text.size() + text.size(), file.name());
    table.text.append(text).append("\n");
  }
  return table;
}

std::string StartOfText(const std::filesystem::path& path) {
  std::string text = UnpackedFile(path).ReadUpTo(kTextStartBytes);
  std::ranges::replace(text, '\r', '\n');
  if (const size_t end = text.rfind('\n');
      text.size() == kTextStartBytes && end != std::string::npos)
    text.resize(end);
  // UTF-16 and UTF-32 text has zero bytes, but a file with zeros and no lines is binary.
  if (std::erase(text, '\0') > 0 && std::ranges::count(text, '\n') < 2) return {};
  return {std::ranges::find_if(text, [](char byte) { return (byte & 0x80) == 0; }), text.end()};
}

}  // namespace gradwire
