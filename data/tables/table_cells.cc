#include "data/tables/table_cells.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdlib>

#include <fmt/format.h>
#include <utf8proc.h>

#include "common/base/text.h"

namespace gradwire {
namespace {

constexpr std::string_view kCellDigits = "0123456789";

bool DropPrefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

std::string_view TakeDigits(std::string_view& text) {
  const std::string_view digits = text.substr(0, text.find_first_not_of(kCellDigits));
  text.remove_prefix(digits.size());
  return digits;
}

std::optional<double> PlainNumber(std::string_view text) {
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error == std::errc::invalid_argument || end != text.data() + text.size()) return std::nullopt;
  // strtod tells too small from too large.
  return error == std::errc() ? number : std::strtod(std::string(text).c_str(), nullptr);
}

// `text` has no sign.
std::optional<double> LocalNumber(std::string_view text, char decimal_mark) {
  std::string plain(TakeDigits(text));
  const bool may_group = !plain.empty() && plain.size() <= 3 && plain[0] != '0';
  for (const std::string_view mark :
       {decimal_mark == '.' ? "," : ".", " ", "'", "\u00a0", "\u202f"}) {
    if (!may_group || !text.starts_with(mark)) continue;
    while (DropPrefix(text, mark)) {
      const std::string_view group = TakeDigits(text);
      if (group.size() != 3) return std::nullopt;
      plain += group;
    }
    break;
  }
  if (DropPrefix(text, {&decimal_mark, 1})) plain.append(".").append(TakeDigits(text));
  if (!text.empty() && text[0] != 'e' && text[0] != 'E') return std::nullopt;
  return PlainNumber(plain.append(text));
}

}  // namespace

std::string_view TrimmedCell(std::string_view text) {
  constexpr std::string_view kNoBreakSpace = "\u00a0";
  const auto is_space = [](char letter) {
    return letter == ' ' || letter == '\t' || letter == '\n';
  };
  while (!text.empty()) {
    if (is_space(text.front())) {
      text.remove_prefix(1);
    } else if (is_space(text.back())) {
      text.remove_suffix(1);
    } else if (text.ends_with(kNoBreakSpace)) {
      text.remove_suffix(kNoBreakSpace.size());
    } else if (!DropPrefix(text, kNoBreakSpace)) {
      break;
    }
  }
  return text;
}

std::string_view WithoutAccountantsMinus(std::string_view text) {
  if (text.ends_with('-') || (text.ends_with(')') && DropPrefix(text, "("))) text.remove_suffix(1);
  return text;
}

std::optional<double> CellNumber(std::string_view text, char decimal_mark) {
  std::string narrow;
  if (text.find('\xef') != std::string_view::npos) text = narrow = FoldedText(text);  // full-width
  bool negative = DropPrefix(text, "-") || DropPrefix(text, "\u2212");
  // "(1)" and "2-" may be a footnote and a grade, so only fractions are read as negative here.
  if (!negative && !DropPrefix(text, "+") && (text.ends_with('-') || text.ends_with(')')) &&
      text.find(decimal_mark) != std::string_view::npos) {
    negative = WithoutAccountantsMinus(text) != text;
    text = WithoutAccountantsMinus(text);
  }
  if (text.empty() || text[0] == '-') return std::nullopt;
  std::optional<double> number;
  if (decimal_mark == '.' || text.find('.') == std::string_view::npos) number = PlainNumber(text);
  if (!number) number = LocalNumber(text, decimal_mark);
  if (!number) return std::nullopt;
  return negative ? 0 - *number : *number;  // never -0, which would be a class of its own
}

Cell ParseCell(std::string_view text, char decimal_mark) {
  if (text.empty()) return {};
  if (const std::optional<double> number = CellNumber(text, decimal_mark))
    return std::isnan(*number) ? Cell() : Cell(*number);
  constexpr std::string_view kMissingWords[] = {"?", "na", "n/a", "#n/a", "<na>", "null", "\\n"};
  if (text.size() <= 4 && std::ranges::count(kMissingWords, FoldedText(text)) > 0) return {};
  return text;
}

bool IsDecoratedNumber(std::string_view text) {
  const size_t first = text.find_first_of(kCellDigits);
  if (first == std::string_view::npos) return false;
  const size_t end = text.find_last_of(kCellDigits) + 1;
  const std::string_view digits = text.substr(first, end - first);
  if (!CellNumber(digits, '.') && !CellNumber(digits, ',')) return false;
  const auto is_letter = [](char letter) {
    return (letter | 0x20) >= 'a' && (letter | 0x20) <= 'z';
  };
  const std::string_view before = text.substr(0, first);
  const std::string_view after = text.substr(end);
  // "C85", "#7" and "0505_LGA" are names, and "3+" and "5more" are ranges.
  return before.size() <= 4 && std::ranges::none_of(before, is_letter) && before != "#" &&
         after.size() <= 5 && after != "+" && !after.starts_with('_') &&
         (after.size() <= 2 || !(is_letter(after[0]) || after[0] == '-'));
}

bool IsWhole(const Cell& cell) {
  const auto* number = std::get_if<double>(&cell);
  return number != nullptr && *number == std::floor(*number);
}

std::string CellText(const Cell& cell) {
  if (const auto* number = std::get_if<double>(&cell)) return fmt::format("{}", *number);
  const auto* text = std::get_if<std::string_view>(&cell);
  return text == nullptr ? "" : std::string(*text);
}

std::string FoldedText(std::string_view text) {
  if (std::ranges::all_of(text, [](char byte) { return (byte & 0x80) == 0; }))
    return Lowercase(std::string(text));
  std::string folded(text.size(), '\0');  // folding never makes text longer
  const auto* in = reinterpret_cast<const utf8proc_uint8_t*>(text.data());
  auto* out = reinterpret_cast<utf8proc_uint8_t*>(folded.data());
  size_t size = 0;
  for (ssize_t at = 0, length = 0; at < std::ssize(text); at += std::max<ssize_t>(length, 1)) {
    int32_t code = 0;
    length = utf8proc_iterate(in + at, std::ssize(text) - at, &code);
    if (length < 0) {
      out[size++] = in[at];
      continue;
    }
    if (code >= 0xff01 && code <= 0xff5e) code += '!' - 0xff01;  // the full-width forms of ASCII
    if (code <= 0xff) code = utf8proc_tolower(code);
    int32_t pair[] = {size > 0 && out[size - 1] < 0x80 ? out[size - 1] : ' ', code};
    if (code >= 0x300 && utf8proc_normalize_utf32(pair, 2, UTF8PROC_COMPOSE) == 1 &&
        pair[0] <= 0xff) {
      code = pair[0];
      --size;
    }
    size += utf8proc_encode_char(code, out + size);
  }
  folded.resize(size);
  return folded;
}

std::string QuotedCell(std::string_view text) {
  size_t length = 40;
  while (length > 37 && length < text.size() && (text[length] & 0xc0) == 0x80) --length;
  return "'" + Printable(text, length) + "'";
}

}  // namespace gradwire
