#include "common/files/sha256.h"

#include <array>

#include <fmt/format.h>
#include <sodium/crypto_hash_sha256.h>

namespace gradwire {

std::string Sha256(std::span<const std::byte> bytes) {
  std::array<unsigned char, crypto_hash_sha256_BYTES> digest{};
  crypto_hash_sha256(digest.data(), reinterpret_cast<const unsigned char*>(bytes.data()),
                     bytes.size());
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

}  // namespace gradwire
