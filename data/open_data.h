// From --data and --test_data to datasets.
#pragma once

#include <cstdint>
#include <string>

#include "data/core/data_source.h"

namespace gradwire {

inline constexpr double kDefaultTestShare = 0.1;

struct DataRequest {
  std::string data;       // a built-in name or a path
  std::string test_data;  // a path, or empty for the data's own test split
  // For `synthetic` only.
  ImageShape synthetic_shape;
  int synthetic_classes = 0;
  uint64_t seed = 0;
  // Its test and validation shares are held out only if the data has no such split of its own.
  Reading reading;
  int64_t test_examples = 0;  // the most that are evaluated, or 0 for all; see Unsorted()
  bool keep_whole = false;    // the shares stay in the training split
};

// Whether `data` is a name such as "mnist" or "synthetic" rather than a path.
bool IsBuiltInData(const std::string& data);

// Throws an Error that names the file at fault.
DataSplits OpenData(const DataRequest& request);

}  // namespace gradwire
