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
  // Its test share is held out only if there is no other test split.
  Reading reading;
  int64_t test_examples = 0;  // if only so many are evaluated; see Unsorted()
  bool keep_whole = false;    // what would be held out stays in the training split
  // If not, IDX data is trained on whole, as scripts that are older than the shares expect.
  bool asks_for_shares = true;
};

struct DataSplits {
  std::shared_ptr<const Dataset> train;
  std::shared_ptr<const Dataset> test;  // null if there is none
  std::string origin;                   // where the data was found, for the log
  // Empty for data that is computed.
  SplitFiles train_files;
  SplitFiles test_files;
  std::shared_ptr<const Dataset> validation;  // null if none is held out
  bool test_is_held_out = false;
  DataSchema schema;
  std::vector<std::string> notes;  // for the log
  int64_t skipped = 0;
};

// Whether `data` is a name such as "mnist" or "synthetic" rather than a path.
bool IsBuiltInData(const std::string& data);

// Throws an Error that names the file at fault.
DataSplits OpenData(const DataRequest& request);

}  // namespace gradwire
