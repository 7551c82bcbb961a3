#include "data/tables/table_text.h"

#include <iconv.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <span>
#include <utility>

#include "common/base/error.h"
#include "common/files/whole_file.h"
#include "data/data_limits.h"
#include "data/unpacked_file.h"

namespace gradwire {
namespace {

constexpr size_t kTextBlockBytes = kTextStartBytes;

// Returns whether there may be more.
bool AppendTextBlock(UnpackedFile& file, std::string& text) {
  const size_t start = text.size();
  text.resize(start + kTextBlockBytes);
  text.resize(start + file.Read(std::as_writable_bytes(std::span(text).subspan(start))));
  return text.size() == start + kTextBlockBytes;
}

// Nothing if `text` is not valid in that encoding.
std::optional<std::string> ConvertedToUtf8(std::string& text, const char* encoding) {
  iconv_t converter = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<intptr_t>(converter) == -1) return std::nullopt;
  const std::unique_ptr<void, int (*)(iconv_t)> closer(converter, iconv_close);
  std::string converted;
  std::array<char, 1 << 14> block{};
  char* input = text.data();
  for (size_t left = text.size(); left > 0;) {
    char* output = block.data();
    size_t room = block.size();
    if (iconv(converter, &input, &left, &output, &room) == static_cast<size_t>(-1) &&
        errno != E2BIG)
      return std::nullopt;
    converted.append(block.data(), output);
  }
  return converted;
}

}  // namespace

TableText ReadTableText(const std::filesystem::path& path, std::vector<std::string>& notes) {
  UnpackedFile file(path);
  constexpr uint64_t kMaxTextBytes = uint64_t{kMaxSplitGibibytes} << 30;
  std::error_code unknown;
  const uint64_t stored = std::filesystem::file_size(path, unknown);
  std::string bytes;
  do {
    if (bytes.size() >= kMaxTextBytes || (!unknown && stored >= kMaxTextBytes)) {
      throw InputError("{} has more than the limit of {} GiB of text; use a part of it",
                       file.name(), kMaxSplitGibibytes);
    }
  } while (AppendTextBlock(file, bytes));

  std::string text = DecodeText(std::move(bytes), file.name());
  const bool is_ascii = std::ranges::all_of(text, [](char byte) { return (byte & 0x80) == 0; });
  if (is_ascii || ConvertedToUtf8(text, "UTF-8")) return {file.name(), std::move(text)};
  std::optional<std::string> western = ConvertedToUtf8(text, "WINDOWS-1252");
  if (!western) throw InputError("{} is in an unknown encoding; save it as UTF-8", file.name());
  notes.push_back(fmt::format("The {} is not UTF-8, so it is read as Windows-1252", file.name()));
  return {file.name(), *std::move(western)};
}

std::optional<std::string> StartOfText(const std::filesystem::path& path) {
  UnpackedFile file(path);
  std::string bytes;
  const bool cut = AppendTextBlock(file, bytes);
  // The cut may have split a pair of UTF-16 surrogates.
  for (const size_t dropped : {0, 2}) {
    try {
      std::string text = DecodeText(bytes.substr(0, bytes.size() - (cut ? dropped : 0)), "");
      if (const size_t end = text.rfind('\n'); cut && end != std::string::npos) text.resize(end);
      return text;
    } catch (const Error&) {
      continue;
    }
  }
  return std::nullopt;
}

}  // namespace gradwire
