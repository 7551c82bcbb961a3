#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "data/core/reading.h"

namespace gradwire {

// Turns one split's class names or numbers into labels. If the schema is settled, its labels are
// used. Otherwise names are sorted, by value if all are whole numbers and else by their bytes.
class ClassLabels {
 public:
  explicit ClassLabels(Reading& reading);

  // Each returns a provisional label, or throws a BadExample. A split uses only one of the two.
  int32_t OfName(std::string_view name);
  int32_t OfNumber(int64_t number);

  // Replaces provisional labels by final ones, and records the class names unless the schema is
  // settled. With `may_start_at_1`, numbers that include no 0 are taken to count from 1.
  void Finish(std::vector<int32_t>& labels, bool may_start_at_1 = false);

 private:
  Reading& reading_;
  std::map<std::string, int32_t, std::less<>> by_name_;
  bool names_are_numbers_ = true;  // of the settled schema
};

}  // namespace gradwire
