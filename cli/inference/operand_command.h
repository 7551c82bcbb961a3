// Commands that take paths as well as flags, in any order.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "common/base/program.h"

namespace gradwire {

struct OperandCommand {
  // A job's flag may mean something narrower here, so each command has its own words for it.
  struct Flag {
    std::string name;
    std::string help;
  };

  std::string name;      // "gradwire eval"
  std::string operands;  // "RUN"
  size_t least = 0;
  size_t most = 0;
  std::string description;
  std::vector<Flag> flags;
  std::vector<std::string> examples;  // what follows the name
};

// Sets the flags and returns the operands, which all that follows "--" is. Returns nothing if it
// answered --help instead. Throws an InputError.
std::optional<std::vector<std::string>> ParseOperands(const OperandCommand& command,
                                                      Arguments arguments);

}  // namespace gradwire
