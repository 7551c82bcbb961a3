#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "common/net/address.h"

namespace gradwire {

inline constexpr const char* kTokenVariable = "GRADWIRE_TOKEN";

// Each key is 32 raw bytes.
struct KeyPair {
  std::string public_key;
  std::string secret_key;
};

using Nonce = std::array<char, 16>;
using Signature = std::array<unsigned char, 32>;

// A job's processes share one token, from which all keys follow. A server without a token admits
// only the processes of its own user on its own host, unless it is to admit anyone.
struct Credentials {
  std::string token;
  bool admit_anyone = false;
  std::optional<bool> encrypt;  // if unset, all but loopback connections are encrypted

  bool Encrypts(const Address& resolved) const { return encrypt.value_or(!IsLoopback(resolved)); }

  // The keys for ZeroMQ's CURVE encryption.
  KeyPair ServerKeys() const;
  KeyPair ClientKeys() const;

  // Only a holder of the token can sign, and one signature reveals nothing about another.
  Signature Sign(std::string_view text) const;
  bool HasSigned(std::string_view text, const Signature& signature) const;
};

// These draw on the system's secure random generator.
std::string NewToken();
Nonce NewNonce();
uint64_t NewRandomId();

}  // namespace gradwire
