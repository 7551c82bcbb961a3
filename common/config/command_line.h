// Flags are defined with gflags but parsed here, because its parser exits on its own, takes
// "--shuffle false" for true and knows every library's flags.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "common/base/program.h"

namespace gradwire {

struct FlagGroup {
  std::string title;  // empty for flags that only gradwire itself passes, which --help leaves out
  std::vector<std::string> names;
  std::map<std::string, std::string> topics;  // in a long group, each flag's own heading

  const std::string& HeadingOf(const std::string& name) const;
};

struct Command {
  std::string name;  // "gradwire train"
  std::string description;
  std::vector<FlagGroup> flags;
  std::vector<std::string> examples;  // what follows the name
};

// Sets the flags from --a_b=v, --a_b v and --a-b v; booleans from --a and --a=false. Returns false
// if it answered --help or --version instead. Throws an InputError for anything else.
bool ParseFlags(const Command& command, Arguments arguments);

// Whether the command line had this flag.
bool FlagGiven(const std::string& name);

// Throw an InputError that names the flag.
void RequireInRange(const std::string& flag, double value, double least, double most);
void RequireOneOf(const std::string& flag, const std::string& value,
                  const std::vector<std::string>& choices);

}  // namespace gradwire
