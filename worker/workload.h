// From a job's settings to its model and data.
#pragma once

#include <memory>

#include "common/tensors/float_buffer.h"
#include "common/wire/wire.pb.h"
#include "models/model_spec.h"
#include "models/network.h"
#include "worker/data/dataset.h"

namespace gradwire {

struct Workload {
  ModelSpec model;
  // Both in the model's input shape. `test` may be null.
  std::shared_ptr<const Dataset> train;
  std::shared_ptr<const Dataset> test;
};

struct PreparedJob {
  wire::JobSpec spec;
  Workload workload;
  FloatBuffer weights;  // the initial ones
};

// Decides all that follows from the data, once for the job. `config` has been through
// WithDefaults(). Throws an InputError if the job cannot run.
PreparedJob PrepareJob(JobConfig config);

// A worker's view of a job that shard 0 has prepared. Throws an InputError unless this host has the
// same data, and the memory.
Workload OpenWorkload(const wire::JobSpec& job);

NetworkOptions NetworkOptionsFor(const wire::JobSpec& job);

}  // namespace gradwire
