#pragma once

#include <cstdint>

namespace gradwire {

// One epoch's shuffle: a permutation of [0, size) that is computed, never stored, so that a worker
// can start at any position of any epoch of a dataset of any size.
class ExampleOrder {
 public:
  ExampleOrder(int64_t size, uint64_t seed, int64_t epoch);

  int64_t operator[](int64_t position) const;

 private:
  uint64_t size_;
  uint64_t key_;
  int half_bits_;
};

}  // namespace gradwire
