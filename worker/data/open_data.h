// From --data and --test_data to datasets.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "worker/data/dataset.h"

namespace gradwire {

struct DataRequest {
  std::string data;       // a built-in name or a path
  std::string test_data;  // a path, or empty for the data's own test split
  // For `synthetic` only.
  ImageShape synthetic_shape;
  int synthetic_classes = 0;
  uint64_t seed = 0;
};

struct DataSplits {
  std::shared_ptr<const Dataset> train;
  std::shared_ptr<const Dataset> test;  // null if there is none
  std::string origin;                   // where the data was found, for the log
  // Empty for data that is computed.
  SplitFiles train_files;
  SplitFiles test_files;
};

// Whether `data` is a name such as "mnist" or "synthetic" rather than a path.
bool IsBuiltInData(const std::string& data);

// Throws an Error that names the file at fault.
DataSplits OpenData(const DataRequest& request);

}  // namespace gradwire
