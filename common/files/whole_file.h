// Reading and writing files in one piece.
#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>

namespace gradwire {

// Replaces `path` with `parts`, one after another. A reader, a crash or a full disk sees the old
// file or the whole new one. Throws a JobError.
void WriteFileAtomically(const std::filesystem::path& path,
                         std::initializer_list<std::string_view> parts);

void WriteFileAtomically(const std::filesystem::path& path,
                         std::span<const std::string_view> parts);

// Removes what a process that was killed in one of these has left in `folder`.
void RemovePartialFiles(const std::filesystem::path& folder);

// The same, but `check` first sees the finished file under a temporary name. If it throws, `path`
// stays as it was.
void WriteFileAtomically(const std::filesystem::path& path,
                         std::initializer_list<std::string_view> parts,
                         const std::function<void(const std::filesystem::path&)>& check);

// `what` names it in errors, such as "config file". Throws an InputError, also for a file of over
// `max_bytes`.
std::string ReadWholeFile(const std::filesystem::path& path, std::string_view what,
                          size_t max_bytes);

// The same for UTF-8 text, without a byte-order mark and with "\n" for Windows or old Mac line
// ends.
std::string ReadTextFile(const std::filesystem::path& path, std::string_view what,
                         size_t max_bytes);

// The same for `bytes` in `encoding`, by iconv's name. If they are not such text, the error calls
// their file `name` and ends in `fix`.
std::string DecodeText(std::string bytes, const std::string& encoding, const std::string& name,
                       std::string_view fix);

}  // namespace gradwire
