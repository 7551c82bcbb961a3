// What the consistency rules of workers, shards and the coordinator say to each other.
#pragma once

#include <compare>
#include <cstdint>

namespace gradwire {

inline constexpr int64_t kNoSlot = -1;

// In sync mode a version is the weights after exactly that many steps. In the other modes, a
// request for version N gets the latest weights as soon as they hold every slot below N.
inline constexpr int64_t kNoVersion = -1;
inline constexpr int64_t kLatestVersion = -2;

// A piece of work that the coordinator has given to one worker.
struct Lease {
  bool evaluation = false;
  int64_t number = 0;                // of the slot, or of the evaluation's part
  int64_t version = kLatestVersion;  // of the weights to use

  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads the comparisons with 0 inside
  auto operator<=>(const Lease&) const = default;
};

// A worker's message about one chunk: a push if it has a slot, a pull if it has a version, or both.
// It gets one answer, unless the worker's next request about that chunk takes its place.
struct Request {
  int chunk = 0;
  uint64_t serial = 0;  // grows with each of a worker's requests
  int64_t slot = kNoSlot;
  int64_t version = kNoVersion;
};

}  // namespace gradwire
