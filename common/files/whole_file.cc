#include "common/files/whole_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <random>
#include <span>
#include <utility>

#include <algorithm>
#include <cstring>
#include "common/base/error.h"
#include "common/base/file_descriptor.h"
#include "common/files/input_file.h"
#include "common/tensors/float_buffer.h"

namespace gradwire {
namespace {

constexpr std::string_view kPartialPrefix = ".partial-";
constexpr size_t kBytesPerDirectWrite = 4 << 20;

Error Unwritable(const std::filesystem::path& path, int number) {
  const bool full = number == ENOSPC || number == EDQUOT || number == EFBIG;
  return JobError("cannot write '{}': {}; {}", path.string(), ErrnoText(number),
                  full ? "free some space or choose another folder"
                       : "check that its folder exists and is writable");
}

void BypassPageCache(int descriptor, bool bypass) {
  fcntl(descriptor, F_SETFL, bypass ? O_DIRECT : 0);
}

// These return false with errno set on failure.
bool WriteAll(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor, bytes.data(), bytes.size());
    if (count >= 0) {
      bytes.remove_prefix(count);
    } else if (errno == EINVAL && (fcntl(descriptor, F_GETFL) & O_DIRECT) != 0) {
      BypassPageCache(descriptor, false);  // as for a last block that is not whole
    } else if (errno != EINTR) {
      return false;
    }
  }
  return true;
}

// Filling the page cache takes several times the processor time of a copy into one aligned buffer,
// and pushes out what the job needs.
bool WriteLarge(int descriptor, std::span<const std::string_view> parts) {
  FloatBuffer aligned(kBytesPerDirectWrite / sizeof(float));
  char* block = reinterpret_cast<char*>(aligned.data());
  size_t filled = 0;
  BypassPageCache(descriptor, true);
  for (std::string_view part : parts) {
    while (!part.empty()) {
      const size_t count = part.copy(block + filled, kBytesPerDirectWrite - filled);
      part.remove_prefix(count);
      filled = (filled + count) % kBytesPerDirectWrite;
      if (filled == 0 && !WriteAll(descriptor, {block, kBytesPerDirectWrite})) return false;
    }
  }
  return WriteAll(descriptor, {block, filled});
}

bool WriteDurably(int descriptor, std::span<const std::string_view> parts) {
  size_t size = 0;
  for (const std::string_view part : parts) size += part.size();
  const auto write_part = [&](std::string_view part) { return WriteAll(descriptor, part); };
  const bool written = size > 4 * kBytesPerDirectWrite ? WriteLarge(descriptor, parts)
                                                       : std::ranges::all_of(parts, write_part);
  return written && (fsync(descriptor) == 0 || errno == EINVAL);  // some file systems have no fsync
}

void AppendUtf8(char32_t code, std::string& text) {
  constexpr unsigned kLeadBits[] = {0x00, 0xc0, 0xe0, 0xf0};
  int followers = int{code >= 0x80} + int{code >= 0x800} + int{code >= 0x10000};
  text += static_cast<char>(kLeadBits[followers] | code >> (6 * followers));
  while (followers-- > 0) text += static_cast<char>(0x80 | (code >> (6 * followers) & 0x3f));
}

Error NotText(const std::string& name) {
  return InputError("{} is not a text file; check the path, or save it as UTF-8", name);
}

std::string Utf16ToUtf8(std::string_view bytes, bool big_endian, const std::string& name) {
  const auto next_unit = [&]() -> char32_t {
    if (bytes.size() < 2) throw NotText(name);
    const auto first = static_cast<unsigned char>(bytes[0]);
    const auto second = static_cast<unsigned char>(bytes[1]);
    bytes.remove_prefix(2);
    return big_endian ? first << 8 | second : second << 8 | first;
  };
  std::string text;
  while (!bytes.empty()) {
    char32_t code = next_unit();
    if (code >= 0xd800 && code < 0xe000) {
      const char32_t low = next_unit();
      if (code >= 0xdc00 || low < 0xdc00 || low >= 0xe000) throw NotText(name);
      code = 0x10000 + ((code - 0xd800) << 10) + (low - 0xdc00);
    }
    AppendUtf8(code, text);
  }
  return text;
}

std::string WithUnixLineEnds(std::string_view text) {
  std::string result;
  result.reserve(text.size());
  char previous = 0;
  for (const char letter : text) {
    if (letter != '\n' || previous != '\r') result += letter == '\r' ? '\n' : letter;
    previous = letter;
  }
  return result;
}

void ReplaceFile(const std::filesystem::path& path, std::span<const std::string_view> parts,
                 const std::function<void(const std::filesystem::path&)>& check) {
  // A process id alone would not keep threads, or hosts that share a folder, apart.
  const std::filesystem::path partial =
      path.parent_path() /
      fmt::format("{}{}-{:08x}", kPartialPrefix, getpid(), std::random_device()());
  const FileDescriptor file(open(partial.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (!file.is_open()) throw Unwritable(path, errno);
  try {
    if (!WriteDurably(file.get(), parts)) throw Unwritable(path, errno);
    if (check) check(partial);
    if (std::rename(partial.c_str(), path.c_str()) != 0) throw Unwritable(path, errno);
  } catch (...) {
    unlink(partial.c_str());
    throw;
  }
}

}  // namespace

void WriteFileAtomically(const std::filesystem::path& path,
                         std::initializer_list<std::string_view> parts) {
  ReplaceFile(path, parts, nullptr);
}

void WriteFileAtomically(const std::filesystem::path& path,
                         std::span<const std::string_view> parts) {
  ReplaceFile(path, parts, nullptr);
}

void WriteFileAtomically(const std::filesystem::path& path,
                         std::initializer_list<std::string_view> parts,
                         const std::function<void(const std::filesystem::path&)>& check) {
  ReplaceFile(path, parts, check);
}

void RemovePartialFiles(const std::filesystem::path& folder) {
  std::error_code ignored;
  for (const auto& file : std::filesystem::directory_iterator(folder, ignored)) {
    if (file.path().filename().string().starts_with(kPartialPrefix)) remove(file.path(), ignored);
  }
}

std::ofstream AppendAfterLastLine(const std::filesystem::path& path) {
  std::ifstream earlier(path, std::ios::ate);
  std::streamoff end = earlier.tellg();
  while (end > 0 && earlier.seekg(end - 1).get() != '\n') --end;
  std::error_code ignored;
  if (end >= 0) resize_file(path, end, ignored);
  return {path, std::ios::app};
}

std::string ReadTextFile(const std::filesystem::path& path, std::string_view what,
                         size_t max_bytes) {
  const InputFile file(path, what);
  if (file.size() > max_bytes) {
    throw InputError("{} has {} bytes, over the limit of {}; check the path", file.name(),
                     file.size(), max_bytes);
  }
  std::string text(file.size(), '\0');
  file.ReadAt(0, std::as_writable_bytes(std::span(text)));
  return DecodeText(std::move(text), file.name());
}

std::string DecodeText(std::string text, const std::string& name) {
  // Without a byte-order mark, UTF-16 shows by the zero half of an ASCII first letter.
  if (text.size() >= 2) {
    const bool big_endian = text.starts_with("\xfe\xff") || text[0] == '\0';
    const bool little_endian = text.starts_with("\xff\xfe") || text[1] == '\0';
    if (big_endian || little_endian) text = Utf16ToUtf8(text, big_endian, name);
  }
  if (text.find('\0') != std::string::npos) throw NotText(name);
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  if (text.find('\r') != std::string::npos) text = WithUnixLineEnds(text);
  return text;
}

}  // namespace gradwire
