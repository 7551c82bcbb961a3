// What the targets for CSV and LIBSVM share.
#pragma once

#include <cmath>
#include <string_view>
#include <vector>

#include <glog/logging.h>

#include "data/data_format.h"
#include "tests/fuzz/target.h"

namespace gradwire {

// The input is a byte of options, a part that is read with the schema of the rest, and that rest.
inline void ReadTableFiles(std::string_view input, std::string_view file_name) {
  const unsigned options = TakeByte(input);
  const std::string_view later = TakePart(input);
  Reading reading{.label = (options & 1) != 0 ? "1" : "",
                  .feature_scaling = (options & 2) != 0 ? "pixels" : "",
                  .skip_bad = (options & 4) != 0,
                  .hold_out = {.test_share = 0.2}};
  for (const std::string_view content : {input, later}) {
    const std::optional<DataSource> source = FindTableData(Scratch().Write(file_name, content));
    if (!source || !source->train) throw InputError("no table");
    const auto data = source->train->read(reading);
    reading.Settle(data->shape());
    reading.needs_labels = (options & 8) == 0;
    std::vector<float> values(data->shape().size());
    CHECK_EQ(data->shape().channels, reading.schema.channels());
    CHECK_GE(data->Read(data->size() - 1, values), 0);
    for (const float value : values) CHECK(std::isfinite(value));
  }
}

}  // namespace gradwire
