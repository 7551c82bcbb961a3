// From a job's settings to its data, as its model takes it.
#pragma once

#include <memory>

#include "common/config/process_flags.h"
#include "data/open_data.h"
#include "models/model_file.h"

namespace gradwire {

// With the `stored` schema of a run or a job under way, the data is read as it was then.
DataRequest DataRequestOf(const JobConfig& job, const ModelFile& file, const LocalFiles& local,
                          const DataSchema* stored = nullptr);

// What the flags say of how data is read, but for the shape that is wanted.
Reading ReadingOf(const JobConfig& job);

// What the model takes of examples that are read in the shape `data`.
ImageShape ModelInputOf(const JobConfig& job, const ModelFile& file, ImageShape data);

// `data` resized to `loaded`, which is its LoadedShape(), and augmented. Null stays null.
std::shared_ptr<const Dataset> AsModelInput(std::shared_ptr<const Dataset> data,
                                            const JobConfig& job, ImageShape loaded);

}  // namespace gradwire
