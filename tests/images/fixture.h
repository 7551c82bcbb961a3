#pragma once

#include <cstdlib>
#include <string>
#include <vector>

#include <gmock/gmock.h>

#include "common/files/tfrecord.h"
#include "data/open_data.h"
#include "tests/data/helpers.h"
#include "tests/images/makers.h"
#include "tests/support/errors.h"
#include "tests/support/temp_folder.h"

namespace gradwire {

// A folder for data, and a cache of its own.
class WithImageData : public testing::Test {
 protected:
  DataSplits Open(std::string_view name) const {
    return OpenData({.data = folder / name, .reading = reading});
  }
  void ExpectRefused(std::string_view name, const std::string& words) const {
    EXPECT_THAT([&] { Open(name); }, FailsWith(kExitBadInput, words)) << name;
  }

  TempFolder folder;
  TempFolder cache;
  ScopedVariable cache_variable{"GRADWIRE_CACHE", cache.path().c_str()};
  Reading reading;
};

inline std::vector<int32_t> LabelsOf(const Dataset& data) {
  std::vector<int32_t> labels(data.size());
  for (int64_t i = 0; i < data.size(); ++i) labels[i] = LabelOf(data, i);
  return labels;
}

inline std::vector<float> Over255(const std::string& pixels) {
  std::vector<float> values;
  for (const char pixel : pixels) values.push_back(static_cast<uint8_t>(pixel) / 255.0F);
  return values;
}

inline std::string RecordsOf(const std::vector<NamedFeatures>& examples) {
  std::string file;
  for (const NamedFeatures& example : examples) file += FramedRecord(ExampleOf(example));
  return file;
}

inline auto HasNote(const std::string& words) {
  return testing::Field(&DataSplits::notes, testing::Contains(testing::HasSubstr(words)));
}

}  // namespace gradwire
