// Reading and writing files in one piece.
#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace gradwire {

// Writes all of `bytes` to an open file. Returns false, with errno set, on failure.
bool WriteAll(int descriptor, std::string_view bytes);

// Replaces `path` with `parts`, one after another. A reader, a crash or a full disk sees the old
// file or the whole new one. `check`, if given, first sees the finished file under a temporary
// name; if it throws, `path` stays as it was. Throws a JobError if the file cannot be written.
void WriteFileAtomically(const std::filesystem::path& path,
                         const std::vector<std::string_view>& parts,
                         const std::function<void(const std::filesystem::path&)>& check = nullptr);

// Removes the temporary files that processes killed in WriteFileAtomically() left in `folder`.
void RemovePartialFiles(const std::filesystem::path& folder);

// `what` names the file in errors, such as "config file". Throws an InputError, also for a file of
// over `max_bytes`.
std::string ReadWholeFile(const std::filesystem::path& path, std::string_view what,
                          size_t max_bytes);

// Reads a whole file of UTF-8 text, and cleans it up as DecodeText() does.
std::string ReadTextFile(const std::filesystem::path& path, std::string_view what,
                         size_t max_bytes);

// Converts `bytes` from the iconv `encoding` to UTF-8, with "\n" line ends and no byte-order mark.
// If they are not such text, throws an InputError that calls their file `name` and ends in `fix`.
std::string DecodeText(std::string bytes, const std::string& encoding, const std::string& name,
                       std::string_view fix);

}  // namespace gradwire
