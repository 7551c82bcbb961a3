#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace gradwire {

inline constexpr const char* kTokenVariable = "GRADWIRE_TOKEN";

// 32 raw bytes each.
struct KeyPair {
  std::string public_key;
  std::string secret_key;
};

// A job's processes share one token, which may be empty on loopback.
struct Credentials {
  std::string token;
  bool admit_anyone = false;
  bool encrypt = false;

  // What a connection presents: a hash, so that the token itself never travels.
  std::string Password() const;
  // For CURVE. Both pairs follow from the token, so each side proves to the other that it has it.
  KeyPair ServerKeys() const;
  KeyPair ClientKeys() const;

  // `proof` is the password or, if encrypting, the client's public key.
  bool Admits(std::string_view proof) const;
};

// From the system's secure generator.
std::string NewToken();
uint64_t NewJobId();

}  // namespace gradwire
