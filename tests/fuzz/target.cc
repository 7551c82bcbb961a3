#include "tests/fuzz/target.h"

#include "common/base/error.h"

namespace gradwire {
namespace {

std::map<std::string, FuzzTarget>& Registry() {
  static std::map<std::string, FuzzTarget> targets;
  return targets;
}

}  // namespace

void FuzzTarget::Run(std::string_view input) const {
  try {
    read(input);
  } catch (const Error&) {
    return;
  }
}

const std::map<std::string, FuzzTarget>& FuzzTargets() { return Registry(); }

bool AddFuzzTarget(const std::string& name, FuzzTarget target) {
  return Registry().emplace(name, target).second;
}

const TempFolder& Scratch() {
  static const TempFolder folder;
  return folder;
}

unsigned TakeByte(std::string_view& input) {
  if (input.empty()) return 0;
  const auto byte = static_cast<unsigned char>(input.front());
  input.remove_prefix(1);
  return byte;
}

std::string_view TakePart(std::string_view& input) {
  const unsigned low = TakeByte(input);
  const unsigned high = TakeByte(input);
  const std::string_view part = input.substr(0, high << 8 | low);
  input.remove_prefix(part.size());
  return part;
}

std::string AsPart(std::string_view bytes) {
  return std::string{static_cast<char>(bytes.size()), static_cast<char>(bytes.size() >> 8)}.append(
      bytes);
}

}  // namespace gradwire
