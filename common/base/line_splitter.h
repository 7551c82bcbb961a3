#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "common/base/clock.h"

namespace gradwire {

// Cuts a stream into lines, in bounded memory. A line of over kLongestLine bytes is broken. Text
// that a carriage return draws over, as a progress bar's, counts as a line once a second.
class LineSplitter {
 public:
  static constexpr size_t kLongestLine = 64 << 10;
  using Taker = std::function<void(std::string_view line)>;

  void Add(std::string_view bytes, const Taker& take);
  // Passes on a last line that has no line break.
  void Finish(const Taker& take);

 private:
  std::string line_;
  bool after_carriage_return_ = false;
  PeriodicTimer redraws_{1, 1};
};

}  // namespace gradwire
