#pragma once

#include <cstddef>
#include <span>
#include <string>

namespace gradwire {

// The SHA-256 of `bytes` in lower-case hexadecimal, as sha256sum prints it.
std::string Sha256(std::span<const std::byte> bytes);

}  // namespace gradwire
