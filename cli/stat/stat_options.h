// The command line of `gradwire stat`. It follows dstat's, whose letters combine and keep their
// order, so gflags has no part in it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "common/base/program.h"

namespace gradwire {

struct StatOptions {
  std::string letters;                  // from "cdngymtT" and 'G' for --gpu; empty for the default
  std::vector<std::string> interfaces;  // from -N
  double delay = 1;
  std::optional<int64_t> count;
  std::string output;
  bool repeat_headers = true;
  std::optional<bool> color;  // unset: where stdout is a terminal

  // All empty for this host alone.
  std::string hosts;
  std::string hostfile;
  std::string cluster;
  std::string ssh_config;
};

// Nothing if it answered --help or --version instead. Throws an InputError.
std::optional<StatOptions> ParseStatOptions(Arguments arguments);

}  // namespace gradwire
