#pragma once

#include <concepts>

namespace gradwire {

template <std::integral T>
constexpr T DivideRoundingUp(T dividend, T divisor) {
  return (dividend + divisor - 1) / divisor;
}

}  // namespace gradwire
