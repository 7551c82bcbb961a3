// From --data and --test_data to datasets.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "data/dataset.h"
#include "data/reading.h"

namespace gradwire {

inline constexpr double kDefaultTestShare = 0.1;

struct DataRequest {
  std::string data;       // a built-in name or a path
  std::string test_data;  // a path, or empty for the data's own test split
  // For `synthetic` only.
  ImageShape synthetic_shape;
  int synthetic_classes = 0;
  uint64_t seed = 0;
  // Each of its shares is held out only if the data has no such split of its own.
  Reading reading;
  int64_t test_examples = 0;  // if only so many are evaluated; see Unsorted()
  bool keep_whole = false;    // the shares stay in the training split
};

struct DataSplits {
  std::shared_ptr<const Dataset> train;
  std::shared_ptr<const Dataset> test;  // null if there is none
  std::string origin;                   // where the data was found, for the log
  // Empty for data that is computed.
  SplitFiles train_files;
  SplitFiles test_files;
  std::shared_ptr<const Dataset> validation;  // null if there is none
  // Whether that split is a share of the training examples, and not the data's own.
  bool test_is_held_out = false;
  bool validation_is_held_out = false;
  bool test_is_training_data = false;  // by content
  DataSchema schema;
  std::vector<std::string> notes;  // for the log
  int64_t skipped = 0;
};

// Whether `data` is a name such as "mnist" or "synthetic" rather than a path.
bool IsBuiltInData(const std::string& data);

// Throws an Error that names the file at fault.
DataSplits OpenData(const DataRequest& request);

}  // namespace gradwire
