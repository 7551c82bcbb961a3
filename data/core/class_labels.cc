#include "data/core/class_labels.h"

#include <algorithm>
#include <charconv>
#include <optional>

#include "common/base/text.h"
#include "data/core/data_limits.h"

namespace gradwire {
namespace {

std::optional<int64_t> ClassNumberIn(std::string_view name) {
  int64_t number = 0;
  const char* end = name.data() + name.size();
  const auto [stop, error] = std::from_chars(name.data(), end, number);
  return error == std::errc() && stop == end ? std::optional(number) : std::nullopt;
}

BadExample UnknownClass(std::string_view name) {
  return BadExample{
      fmt::format("is of the class '{}', which the training data lacks", Printable(name))};
}

}  // namespace

ClassLabels::ClassLabels(Reading& reading) : reading_(reading) {
  if (!reading.settled) return;
  int32_t label = 0;
  for (const std::string& name : reading.schema.class_names()) {
    by_name_.emplace(name, label++);
    names_are_numbers_ = names_are_numbers_ && ClassNumberIn(name);
  }
}

int32_t ClassLabels::OfName(std::string_view name) {
  if (const auto known = by_name_.find(name); known != by_name_.end()) return known->second;
  if (reading_.settled) {
    const std::optional<int64_t> number = ClassNumberIn(name);
    if (!number || !names_are_numbers_) throw UnknownClass(name);
    return OfNumber(*number);
  }
  if (std::ssize(by_name_) == kMaxClasses) {
    throw BadExample(fmt::format("is of a class past the limit of {}", kMaxClasses));
  }
  return by_name_.emplace(name, by_name_.size()).first->second;
}

int32_t ClassLabels::OfNumber(int64_t number) {
  if (reading_.settled && !by_name_.empty()) {
    const std::string name = std::to_string(number);
    if (const auto known = by_name_.find(name); known != by_name_.end()) return known->second;
    // Names such as "007" are padded numbers. Other names stand for the numbers from 0.
    for (const auto& [padded, label] : by_name_) {
      if (!names_are_numbers_) break;
      if (ClassNumberIn(padded) == number) return label;
    }
    if (names_are_numbers_ || number >= std::ssize(by_name_)) throw UnknownClass(name);
  }
  if (number < 0 || number >= kMaxClasses) {
    throw BadExample(fmt::format("has the label {}, outside 0 to {}", number, kMaxClasses - 1));
  }
  return static_cast<int32_t>(number);
}

void ClassLabels::Finish(std::vector<int32_t>& labels, bool may_start_at_1) {
  if (reading_.settled) return;
  if (by_name_.empty()) {
    if (!may_start_at_1 || std::ranges::min(labels) == 0) return;
    const int32_t last = std::ranges::max(labels);
    for (int32_t number = 1; number <= last; ++number) {
      reading_.schema.add_class_names(std::to_string(number));
    }
    for (int32_t& label : labels) --label;
    reading_.notes.push_back(
        fmt::format("The labels count from 1, so 1 to {} are its {} classes", last, last));
    return;
  }
  std::vector<std::pair<std::string, int32_t>> classes(by_name_.begin(), by_name_.end());
  const auto number_of = [](const auto& named) { return ClassNumberIn(named.first); };
  if (std::ranges::all_of(classes,
                          [&](const auto& named) { return number_of(named).has_value(); })) {
    std::ranges::stable_sort(classes, {}, number_of);
  }
  std::vector<int32_t> final_label(classes.size());
  for (const auto& [name, provisional] : classes) {
    final_label[provisional] = reading_.schema.class_names_size();
    reading_.schema.add_class_names(name);
  }
  for (int32_t& label : labels) label = final_label[label];
}

}  // namespace gradwire
