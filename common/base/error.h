// The error policy. Whatever a user can cause or cure is thrown as an Error, whose message is one
// sentence with the cause and the fix: "cause; fix", in lower case and without a full stop. Only
// main() prints it and exits. CHECK is for our own invariants, never for input or peers.
#pragma once

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>

#include <fmt/core.h>

namespace gradwire {

inline constexpr int kExitJobFailed = 1;
inline constexpr int kExitBadInput = 2;
inline constexpr int kExitSignalBase = 128;

// The details of an Error that reports a NaN or an infinity in training.
struct Divergence {
  int64_t step = 0;
  std::string evidence;  // "the loss became NaN"
};

class Error : public std::runtime_error {
 public:
  Error(int exit_status, const std::string& message, std::optional<Divergence> divergence = {})
      : std::runtime_error(message),
        exit_status_(exit_status),
        divergence_(std::move(divergence)) {}

  int exit_status() const { return exit_status_; }
  const std::optional<Divergence>& divergence() const { return divergence_; }

  // Returns the same error with `prefix`, such as "worker 2: ", before its text.
  Error WithPrefix(const std::string& prefix) const;

 private:
  int exit_status_;
  std::optional<Divergence> divergence_;
};

// A flag, a config or a file is wrong, so the same command would fail again.
template <typename... Args>
Error InputError(fmt::format_string<Args...> format, Args&&... args) {
  return {kExitBadInput, fmt::format(format, std::forward<Args>(args)...)};
}

// The job cannot go on: a peer, the network, the disk or the numbers failed.
template <typename... Args>
Error JobError(fmt::format_string<Args...> format, Args&&... args) {
  return {kExitJobFailed, fmt::format(format, std::forward<Args>(args)...)};
}

// What an errno value means, in lower case: "no space left on device".
std::string ErrnoText(int number);

}  // namespace gradwire
