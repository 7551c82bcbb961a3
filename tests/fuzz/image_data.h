// What the targets of the image formats share.
#pragma once

#include <cstdlib>
#include <optional>
#include <vector>

#include <glog/logging.h>

#include "data/data_format.h"
#include "tests/fuzz/target.h"
#include "tests/images/makers.h"

namespace gradwire {

// The first byte of `input` says whether bad records are skipped, and `find` sees the rest.
inline void ReadFoundImages(std::string_view input, const char* name,
                            std::optional<DataSource> (*find)(const std::filesystem::path&)) {
  setenv("GRADWIRE_CACHE", Scratch().path().c_str(), 1);
  Reading reading{.skip_bad = TakeByte(input) % 2 == 1};
  const std::optional<DataSource> source = find(Scratch().Write(name, input));
  if (!source || !source->train) throw InputError("it is in another format");
  const auto data = source->train->read(reading);
  std::vector<float> values(data->shape().size());
  for (const int64_t index : {int64_t{0}, data->size() - 1}) {
    const int label = data->Read(index, values);
    CHECK(label >= 0 && label < data->classes());
  }
}

}  // namespace gradwire
