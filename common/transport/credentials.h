#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace gradwire {

inline constexpr const char* kTokenVariable = "GRADWIRE_TOKEN";

// A job's processes share one token, which may be empty on loopback.
struct Credentials {
  std::string token;
  bool admit_anyone = false;

  // What a connection presents: a hash, so that the token itself never travels.
  std::string Password() const;
  bool Admits(std::string_view password) const;
};

// From the system's secure generator.
std::string NewToken();
uint64_t NewJobId();

}  // namespace gradwire
