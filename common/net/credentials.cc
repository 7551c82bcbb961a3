#include "common/net/credentials.h"

#include <sodium.h>

#include <fmt/format.h>

namespace gradwire {
namespace {

std::array<unsigned char, crypto_hash_sha256_BYTES> HashOfText(const std::string& text) {
  std::array<unsigned char, crypto_hash_sha256_BYTES> hash{};
  crypto_hash_sha256(hash.data(), reinterpret_cast<const unsigned char*>(text.data()), text.size());
  return hash;
}

KeyPair KeysFrom(const std::string& secret) {
  KeyPair keys{std::string(crypto_box_PUBLICKEYBYTES, 0),
               std::string(crypto_box_SECRETKEYBYTES, 0)};
  crypto_box_seed_keypair(reinterpret_cast<unsigned char*>(keys.public_key.data()),
                          reinterpret_cast<unsigned char*>(keys.secret_key.data()),
                          HashOfText(secret).data());
  return keys;
}

}  // namespace

KeyPair Credentials::ServerKeys() const { return KeysFrom("gradwire server keys " + token); }
KeyPair Credentials::ClientKeys() const { return KeysFrom("gradwire client keys " + token); }

Signature Credentials::Sign(std::string_view text) const {
  Signature signature{};
  crypto_auth(signature.data(), reinterpret_cast<const unsigned char*>(text.data()), text.size(),
              HashOfText("gradwire signing key " + token).data());
  return signature;
}

bool Credentials::HasSigned(std::string_view text, const Signature& signature) const {
  return crypto_verify_32(Sign(text).data(), signature.data()) == 0;
}

std::string NewToken() {
  std::array<unsigned char, 24> bytes{};
  randombytes_buf(bytes.data(), bytes.size());
  return fmt::format("{:02x}", fmt::join(bytes, ""));
}

Nonce NewNonce() {
  Nonce nonce{};
  randombytes_buf(nonce.data(), nonce.size());
  return nonce;
}

uint64_t NewRandomId() {
  uint64_t id = 0;
  randombytes_buf(&id, sizeof id);
  return id | 1;  // 0 stands for no job
}

}  // namespace gradwire
