#include "cli/cluster/bootstrap.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/utsname.h>

#include <cerrno>

#include "cli/agent/file_cache.h"
#include "cli/cluster/bundle.h"
#include "common/base/console.h"
#include "common/base/error.h"
#include "common/base/text.h"

namespace gradwire {
namespace {

// The login shell may be csh or fish, which is why this is one line in single quotes with no quote,
// backslash or exclamation mark in it. `head` may read ahead, so each side waits for the other's
// reply. Hosts may share the cache, and run what is in it: so a new copy appears by one rename,
// which fails if another host's came first, and then replaces only files that are damaged.
constexpr std::string_view kBootstrapScript =
    R"sh(say() {{ echo "{0}$1"; }}; )sh"
    R"sh(cache="${{GRADWIRE_CACHE:-${{XDG_CACHE_HOME:-$HOME/.cache}}/gradwire}}/copies"; )sh"
    R"sh(part=; tidy() {{ rm -rf "$part"; }}; trap tidy EXIT; trap exit HUP PIPE TERM; )sh"
    R"sh(mkdir -p "$cache" && chmod 700 "$cache" || exit; )sh"
    R"sh(bytes_in() {{ cat "$@" 2>/dev/null | wc -c; }}; )sh"
    R"sh(get() {{ )sh"
    R"sh(read -r sum bytes || exit; folder="$cache/$sum"; )sh"
    R"sh(if [ $(bytes_in "$folder"/*) -eq "$bytes" ]; then say have; return; fi; )sh"
    R"sh(part=$(mktemp -d "$cache/.partial-XXXXXX") || exit; )sh"
    R"sh(while say next; read -r size name || exit; [ "$size" -gt 0 ]; do )sh"
    R"sh(say send; head -c "$size" >"$part/$name" || exit; )sh"
    R"sh([ $(wc -c <"$part/$name") -eq "$size" ] && chmod +x "$part/$name" || exit; )sh"
    R"sh(done; )sh"
    R"sh(mv -T "$part" "$folder" 2>/dev/null || for file in "$part"/*; do )sh"
    R"sh(old="$folder/${{file##*/}}"; )sh"
    R"sh([ $(bytes_in "$old") -eq $(bytes_in "$file") ] || mv -f "$file" "$old" || exit; )sh"
    R"sh(done; tidy; say have; )sh"
    R"sh(}}; )sh"
    R"sh(say "$(uname -m)"; get; lib="$folder"; get; )sh"
    R"sh(exec "$lib/ld.so" --library-path "$lib${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}" )sh"
    R"sh("$folder/gradwire" agent "$lib" "$folder")sh";

class BootstrapTalk {
 public:
  struct Closed {};

  BootstrapTalk(const std::string& host, const FileDescriptor& from, const FileDescriptor& to)
      : host_(host), from_(from), to_(to) {
    fcntl(to_.get(), F_SETFL, O_NONBLOCK);
  }

  void Run() {
    utsname here{};
    uname(&here);
    if (const std::string there = ReadLine(); there != here.machine) {
      throw JobError("{} has an {} processor and this build is for {}; leave that host out", host_,
                     Printable(there), here.machine);
    }
    Offer(LibraryBundle(), "libraries");
    Offer(ProgramBundle(), "programs");
    ReadLine();
  }

 private:
  void Offer(const Bundle& bundle, const char* what) {
    uint64_t bytes = 0;
    for (const auto& [name, path] : bundle.files) bytes += file_size(path);
    Tell(fmt::format("{} {}\n", bundle.checksum, bytes));
    if (ReadLine() == "have") return;
    Say(fmt::format("Copying gradwire's {} ({}) to {}", what, BytesText(static_cast<double>(bytes)),
                    host_));
    for (const auto& [name, path] : bundle.files) {
      Tell(fmt::format("{} {}\n", file_size(path), name));
      ReadLine();
      ReadInPieces(path, [&](std::string_view piece) { Tell(piece); });
      ReadLine();
    }
    Tell("0 end\n");
    ReadLine();
  }

  // Reads byte by byte, so that it consumes none of the agent's messages that follow.
  std::string ReadLine() {
    constexpr int kMostNoise = 1 << 20;
    std::string line;
    for (int count = 0; count < kMostNoise; ++count) {
      Await(from_, POLLIN);
      char byte = 0;
      if (read(from_.get(), &byte, 1) != 1) break;
      line += byte;
      if (byte != '\n') continue;
      if (const size_t at = line.find(kBootstrapMark); at != std::string::npos) {
        line.pop_back();
        return line.substr(at + kBootstrapMark.size());
      }
      line.clear();
    }
    throw Closed();
  }

  void Tell(std::string_view bytes) {
    while (!bytes.empty()) {
      Await(to_, POLLOUT);
      const ssize_t written = write(to_.get(), bytes.data(), bytes.size());
      if (written < 0 && errno != EAGAIN) throw Closed();
      bytes.remove_prefix(std::max<ssize_t>(written, 0));
    }
  }

  void Await(const FileDescriptor& pipe, int16_t event) const {
    constexpr int kSeconds = 30;
    if (pollfd waiting{pipe.get(), event}; poll(&waiting, 1, kSeconds * 1000) != 0) return;
    throw JobError(
        "{0} has not answered for {1} s; check that `ssh {0} true` ends without asking anything",
        host_, kSeconds);
  }

  const std::string& host_;
  const FileDescriptor& from_;
  const FileDescriptor& to_;
};

}  // namespace

std::string BootstrapCommand() {
  return "exec sh -c '" + fmt::format(kBootstrapScript, kBootstrapMark) + "'";
}

bool Bootstrap(const std::string& host, const FileDescriptor& from, const FileDescriptor& to) {
  try {
    BootstrapTalk(host, from, to).Run();
    return true;
  } catch (const BootstrapTalk::Closed&) {
    return false;
  }
}

}  // namespace gradwire
