// Random numbers without state. Every random choice in a job is a hash of the seed and of what is
// being chosen, so it is the same in whichever process, thread or order it is made.
#pragma once

#include <cstdint>

namespace gradwire {

// SplitMix64's output function: a bijection in which every input bit affects every output bit.
constexpr uint64_t Scramble(uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

// 64 random bits for the `index`-th choice under `key`. The result may serve as a key in turn.
constexpr uint64_t RandomBits(uint64_t key, uint64_t index) {
  return Scramble(key + (index + 1) * 0x9e3779b97f4a7c15);
}

// The uses of a job's seed, each of which gets an independent stream.
enum class RandomUse : uint64_t {
  kInitialWeights,
  kShuffle,
  kExampleNoise,
  kSyntheticData,
  kHoldOut
};

constexpr uint64_t RandomKey(uint64_t seed, RandomUse use) {
  return RandomBits(Scramble(seed), static_cast<uint64_t>(use));
}

// Uniform in [0, 1), from the top 24 of `bits`.
constexpr float UnitFloat(uint64_t bits) { return static_cast<float>(bits >> 40) * 0x1p-24F; }

}  // namespace gradwire
