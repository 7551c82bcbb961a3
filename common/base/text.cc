#include "common/base/text.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <cstring>
#include <numeric>
#include <utility>
#include <vector>

#include <fmt/core.h>

namespace gradwire {
namespace {

size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t replaced = diagonal + (std::tolower(letter) == b[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({replaced, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

std::string WithCommas(int64_t number) {
  std::string text = std::to_string(number);
  const int first_digit = number < 0 ? 1 : 0;
  for (auto at = std::ssize(text) - 3; at > first_digit; at -= 3) text.insert(at, ",");
  return text;
}

std::string Counted(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", WithCommas(count), noun, count == 1 ? "" : "s");
}

std::string DurationText(double seconds) {
  const auto whole = static_cast<int64_t>(seconds);
  if (whole >= 3600) return fmt::format("{} h {:02} min", whole / 3600, whole / 60 % 60);
  if (whole >= 60) return fmt::format("{} min {:02} s", whole / 60, whole % 60);
  return fmt::format("{:.{}f} s", seconds, whole >= 10 ? 0 : whole >= 1 ? 1 : 2);
}

std::string BytesText(double bytes) {
  constexpr std::array kUnits = {"B", "kB", "MB", "GB", "TB"};
  size_t unit = 0;
  for (; bytes >= 999.5 && unit + 1 < kUnits.size(); ++unit) bytes /= 1000;
  return fmt::format("{:.{}f} {}", bytes, bytes < 10 && unit > 0 ? 1 : 0, kUnits[unit]);
}

std::string Listed(std::span<const std::string> items, std::string_view last) {
  constexpr size_t kMostShown = 12;
  std::string text;
  for (size_t i = 0; i < items.size(); ++i) {
    if (i == kMostShown) return fmt::format("{} {} {} more", text, last, items.size() - i);
    if (i > 0) text += i + 1 == items.size() ? fmt::format(" {} ", last) : ", ";
    text += items[i];
  }
  return text;
}

std::string ClosestWord(std::string_view word, std::span<const std::string> choices) {
  std::string closest;
  size_t least = std::clamp<size_t>(word.size() / 2, 1, 3) + 1;
  for (const std::string& choice : choices) {
    const bool shortened = word.size() >= 3 && choice.starts_with(word);
    const size_t distance = shortened ? 1 : EditDistance(word, choice);
    if (distance < least) {
      least = distance;
      closest = choice;
    }
  }
  return closest;
}

std::string Lowercase(std::string text) {
  for (char& letter : text) letter = letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter;
  return text;
}

std::string Printable(std::string_view text, size_t max_length) {
  std::string shown(text.substr(0, max_length));
  std::replace_if(
      shown.begin(), shown.end(), [](unsigned char c) { return std::iscntrl(c) != 0; }, '?');
  return text.size() > max_length ? shown + "..." : shown;
}

std::string LastLine(std::string_view text) {
  text = text.substr(0, text.find_last_not_of(" \r\n") + 1);
  return Printable(text.substr(text.rfind('\n') + 1), 1000);
}

std::string PlainName(std::string_view name) {
  std::string plain(name.empty() ? "_" : name.substr(0, 100));
  for (size_t i = 0; i < plain.size(); ++i) {
    const bool punctuation = i > 0 && (plain[i] == '.' || plain[i] == '-');
    if (std::isalnum(static_cast<unsigned char>(plain[i])) == 0 && !punctuation) plain[i] = '_';
  }
  return plain;
}

std::string SignalName(int signal) {
  const char* name = sigabbrev_np(signal);
  return name != nullptr ? fmt::format("SIG{}", name) : fmt::format("signal {}", signal);
}

}  // namespace gradwire
