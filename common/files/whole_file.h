// Reading and writing files in one piece.
#pragma once

#include <cstddef>
#include <filesystem>
#include <fstream>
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

// Opens a file of lines to go on with it, without any last line that a kill has cut short.
std::ofstream AppendAfterLastLine(const std::filesystem::path& path);

// A text file as UTF-8 with "\n" line ends, however an editor saved it: with a byte-order mark, as
// UTF-16, or with Windows or old Mac line ends. `what` names it in errors, such as "config file".
// Throws an InputError, also for a file of over `max_bytes`.
std::string ReadTextFile(const std::filesystem::path& path, std::string_view what,
                         size_t max_bytes);

// The same for the bytes of a file that is called `name` in errors.
std::string DecodeText(std::string text, const std::string& name);

}  // namespace gradwire
