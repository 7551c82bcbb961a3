#include "common/files/whole_file.h"

#include <fcntl.h>
#include <iconv.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <random>
#include <span>

#include "common/base/error.h"
#include "common/base/file_descriptor.h"
#include "common/base/text.h"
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

// Writes past the page cache. Filling that costs several times the processor time of a copy into
// one aligned buffer, and evicts what the job needs.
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

// Returns false, with errno set, on failure.
bool WriteDurably(int descriptor, std::span<const std::string_view> parts) {
  size_t size = 0;
  for (const std::string_view part : parts) size += part.size();
  const auto write_part = [&](std::string_view part) { return WriteAll(descriptor, part); };
  const bool written = size > 4 * kBytesPerDirectWrite ? WriteLarge(descriptor, parts)
                                                       : std::ranges::all_of(parts, write_part);
  return written && (fsync(descriptor) == 0 || errno == EINVAL);  // some file systems have no fsync
}

// Stops before the first bytes that are not valid in `encoding`, and leaves those in `bytes`.
std::string ConvertToUtf8(std::span<char>& bytes, const std::string& encoding) {
  iconv_t converter = iconv_open("UTF-8", encoding.c_str());
  if (reinterpret_cast<intptr_t>(converter) == -1) {
    throw InputError("--encoding '{}' is not known; give a name that iconv --list prints",
                     Printable(encoding));
  }
  const std::unique_ptr<void, int (*)(iconv_t)> closer(converter, iconv_close);
  std::string text;
  text.reserve(bytes.size());
  std::array<char, 1 << 16> block{};
  char* input = bytes.data();
  size_t left = bytes.size();
  for (bool more = true; more;) {
    char* output = block.data();
    size_t room = block.size();
    // A call without input flushes a last letter that iconv held back in case an accent followed.
    const bool flushes = left == 0;
    const bool failed = iconv(converter, flushes ? nullptr : &input, &left, &output, &room) ==
                        static_cast<size_t>(-1);
    more = failed ? errno == E2BIG : !flushes;
    text.append(block.data(), output);
  }
  bytes = bytes.last(left);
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

}  // namespace

bool WriteAll(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor, bytes.data(), bytes.size());
    if (count >= 0) {
      bytes.remove_prefix(count);
    } else if (errno == EINVAL && (fcntl(descriptor, F_GETFL) & O_DIRECT) != 0) {
      BypassPageCache(descriptor, false);  // O_DIRECT refuses a partial last block
    } else if (errno != EINTR) {
      return false;
    }
  }
  return true;
}

void WriteFileAtomically(const std::filesystem::path& path,
                         const std::vector<std::string_view>& parts,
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

void RemovePartialFiles(const std::filesystem::path& folder) {
  std::error_code ignored;
  for (const auto& file : std::filesystem::directory_iterator(folder, ignored)) {
    if (file.path().filename().string().starts_with(kPartialPrefix)) remove(file.path(), ignored);
  }
}

std::string ReadWholeFile(const std::filesystem::path& path, std::string_view what,
                          size_t max_bytes) {
  const InputFile file(path, what);
  if (file.size() > max_bytes) {
    throw InputError("{} has {} bytes, over the limit of {}; check the path", file.name(),
                     file.size(), max_bytes);
  }
  return file.BytesAt(0, file.size());
}

std::string ReadTextFile(const std::filesystem::path& path, std::string_view what,
                         size_t max_bytes) {
  return DecodeText(ReadWholeFile(path, what, max_bytes), "UTF-8",
                    fmt::format("{} '{}'", what, path.string()),
                    "check the path, or save it as UTF-8");
}

std::string DecodeText(std::string bytes, const std::string& encoding, const std::string& name,
                       std::string_view fix) {
  std::span<char> rest = bytes;
  std::string text = ConvertToUtf8(rest, encoding);
  const std::string_view valid = std::string_view(text).substr(0, text.find('\0'));
  if (!rest.empty() || valid.size() < text.size()) {
    throw InputError("{} is not {} text, as line {} has {}; {}", name, Printable(encoding),
                     std::ranges::count(valid, '\n') + 1,
                     valid.size() < text.size() ? "a zero byte" : "other bytes", fix);
  }
  std::string().swap(bytes);  // a table may be large
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  if (text.find('\r') != std::string::npos) text = WithUnixLineEnds(text);
  return text;
}

}  // namespace gradwire
