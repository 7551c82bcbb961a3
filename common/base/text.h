// Formats numbers, lists and untrusted text for messages.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace gradwire {

// "61,100,840"
std::string WithCommas(int64_t number);

// "1 worker", "2 workers"
std::string Counted(int64_t count, std::string_view noun);

// "0.42 s", "3 min 07 s", "2 h 05 min"
std::string DurationText(double seconds);

// "950 B", "1.2 MB", "244 MB"
std::string BytesText(double bytes);

// "a, b and c", with `last` for the "and". A long list ends in "and 12 more".
std::string Listed(std::span<const std::string> items, std::string_view last = "and");

// The choice that `word` is most likely a misspelling of; empty if none is close.
std::string ClosestWord(std::string_view word, std::span<const std::string> choices);

// Changes only ASCII letters.
std::string Lowercase(std::string text);

// `text` made safe to show on one line: control characters become '?' and a long text is cut.
std::string Printable(std::string_view text, size_t max_length = 200);

// The last line that is not blank, made printable.
std::string LastLine(std::string_view text);

// A host's name as it can stand in a file name, a CSV cell or JSON: anything but letters, digits
// and an inner '.', '-' or '_' becomes '_'.
std::string PlainName(std::string_view name);

// "SIGKILL"
std::string SignalName(int signal);

}  // namespace gradwire
