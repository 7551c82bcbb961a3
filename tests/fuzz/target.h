// A fuzz target gives any bytes to one reader of input. The reader may refuse them with an Error.
// Anything else is a finding: another exception, a crash, a hang or a huge allocation.
#pragma once

#include <filesystem>
#include <map>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "tests/support/temp_folder.h"

namespace gradwire {

using Seeds = std::vector<std::string>;

struct FuzzTarget {
  void (*read)(std::string_view input);
  // Small inputs that `read` accepts. They are made by code, so they follow the formats.
  Seeds (*seeds)();
  // Optional: changes an input in a way that keeps its structure.
  void (*mutate)(std::string& input, std::mt19937_64& random) = nullptr;

  // `read`, without its Errors.
  void Run(std::string_view input) const;
};

// By name. Each target's file adds itself with a constant that AddFuzzTarget() initialises.
const std::map<std::string, FuzzTarget>& FuzzTargets();
bool AddFuzzTarget(const std::string& name, FuzzTarget target);

// For files that an input becomes. It lasts as long as the process.
const TempFolder& Scratch();

// Removes the first byte from `input`, and returns it; 0 if there is none.
unsigned TakeByte(std::string_view& input);

// A part is two bytes of length and then as many of those bytes as there are.
std::string_view TakePart(std::string_view& input);
std::string AsPart(std::string_view bytes);

}  // namespace gradwire
