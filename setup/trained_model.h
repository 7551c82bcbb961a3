// A finished run, opened in order to use its model.
#pragma once

#include <filesystem>
#include <memory>

#include "common/config/job.pb.h"
#include "common/tensors/float_buffer.h"
#include "data/open_data.h"
#include "models/model_spec.h"

namespace gradwire {

struct TrainedModel {
  JobConfig job;
  DataSchema schema;
  ModelSpec model;
  FloatBuffer weights;

  // What opens the run's own data again, with the same splits and the run's schema.
  DataRequest OwnData() const;
  // For reading other data as the run's was: settled, and with nothing held out.
  Reading ReadingOfOtherData() const;
  // The data as the model saw its test examples: resized, cropped and standardised.
  std::shared_ptr<const Dataset> Prepare(std::shared_ptr<const Dataset> data) const;
};

// From its data.pbtxt.
DataSchema ReadSchemaOfRun(const std::filesystem::path& run_dir);

// Its weights are the run's newest: after a resume that has not completed, a checkpoint's.
// Throws an InputError if the folder holds no run, or one without a model.
TrainedModel OpenTrainedModel(const std::filesystem::path& run_dir);

}  // namespace gradwire
