// The command line of `gradwire stat`. As in dstat, letters combine, and their order is that of the
// columns.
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
  std::optional<bool> color;  // if unset, only a terminal gets colours

  // If these are all empty, only this host is shown.
  std::string hosts;
  std::string hostfile;
  std::string cluster;
  std::string ssh_config;
};

// Returns nothing if it answered --help or --version instead. Throws an InputError.
std::optional<StatOptions> ParseStatOptions(Arguments arguments);

}  // namespace gradwire
