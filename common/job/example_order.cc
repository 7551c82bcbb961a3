#include "common/job/example_order.h"

#include <bit>

#include "common/base/random.h"

namespace gradwire {

ExampleOrder::ExampleOrder(int64_t size, uint64_t seed, int64_t epoch)
    : size_(size),
      key_(RandomBits(RandomKey(seed, RandomUse::kShuffle), epoch)),
      half_bits_(static_cast<int>(std::bit_width(size_ - 1) + 1) / 2) {}

// A Feistel network permutes the next power of four; repeating it until the result is below size_
// permutes [0, size_).
int64_t ExampleOrder::operator[](int64_t position) const {
  constexpr uint64_t kRounds = 6;
  const uint64_t mask = (uint64_t{1} << half_bits_) - 1;
  uint64_t value = position;
  do {
    for (uint64_t round = 0; round < kRounds; ++round) {
      const uint64_t low = value & mask;
      const uint64_t high = value >> half_bits_;
      value = low << half_bits_ | (high ^ (RandomBits(key_, low * kRounds + round) & mask));
    }
  } while (value >= size_);
  return static_cast<int64_t>(value);
}

}  // namespace gradwire
