#include "common/transport/credentials.h"

#include <sodium.h>

#include <array>

#include <fmt/format.h>

namespace gradwire {

std::string Credentials::Password() const {
  const std::string text = "gradwire password " + token;
  std::array<unsigned char, crypto_hash_sha256_BYTES> hash{};
  crypto_hash_sha256(hash.data(), reinterpret_cast<const unsigned char*>(text.data()), text.size());
  return fmt::format("{:02x}", fmt::join(hash, ""));
}

bool Credentials::Admits(std::string_view password) const {
  const std::string expected = Password();
  return admit_anyone || (password.size() == expected.size() &&
                          sodium_memcmp(password.data(), expected.data(), expected.size()) == 0);
}

std::string NewToken() {
  std::array<unsigned char, 24> bytes{};
  randombytes_buf(bytes.data(), bytes.size());
  return fmt::format("{:02x}", fmt::join(bytes, ""));
}

uint64_t NewJobId() {
  uint64_t id = 0;
  randombytes_buf(&id, sizeof id);
  return id | 1;  // 0 stands for no job
}

}  // namespace gradwire
