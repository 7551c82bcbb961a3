// Opens a job's data in the form that its model takes.
#pragma once

#include <memory>

#include "common/config/process_flags.h"
#include "data/open_data.h"
#include "models/model_file.h"

namespace gradwire {

// With the `stored` schema of a run or a job under way, the data is read as it was then.
DataRequest DataRequestOf(const JobConfig& job, const ModelFile& file, const LocalFiles& local,
                          const DataSchema* stored = nullptr);

// How the flags say that data is read. The wanted shape is left unset.
Reading ReadingOf(const JobConfig& job);

// The model's input shape, for examples that are read in the shape `data`.
ImageShape ModelInputOf(const JobConfig& job, const ModelFile& file, ImageShape data);

// Resizes `data` to `loaded`, which is its LoadedShape(), and augments it. Null stays null.
std::shared_ptr<const Dataset> AsModelInput(std::shared_ptr<const Dataset> data,
                                            const JobConfig& job, ImageShape loaded);

}  // namespace gradwire
