#pragma once

#include <cstddef>
#include <string>

namespace gradwire {

struct DownloadLimits {
  size_t max_bytes = 64 << 20;
  int stall_seconds = 20;  // to connect, and then without progress
  int total_seconds = 1800;
};

// Returns the body at `url`, after redirects. Throws a JobError that holds only the cause, for the
// caller to build a sentence around. Any thread may call it.
std::string Download(const std::string& url, const DownloadLimits& limits);

}  // namespace gradwire
