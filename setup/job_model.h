// A job's --model: its file, its defaults, and its layers for some data.
#pragma once

#include "common/config/job.pb.h"
#include "models/model_file.h"

namespace gradwire {

// Puts the text of a --model that is a file into the job, unless it is there. So neither other
// hosts, nor a resume, nor a later use of the model depend on that file.
void KeepModelText(JobConfig& job);

// After KeepModelText().
ModelFile ModelFileOf(const JobConfig& job);

// Sets what the user has not from the file. The file's rate is divided by `rate_divisor`.
void TakeModelDefaults(const ModelFile& file, double rate_divisor, JobConfig& job);

// What examples of the shape `data` are resized to, before any crop.
ImageShape LoadedShape(const JobConfig& job, const ModelFile& file, ImageShape data);

ModelSpec BuildModel(const JobConfig& job, const ModelFile& file, ImageShape input);

}  // namespace gradwire
