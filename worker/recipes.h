// Each built-in model with its defaults: what a job does where its user says nothing.
#pragma once

#include "common/config/job.pb.h"
#include "models/model_spec.h"

namespace gradwire {

struct Recipe {
  const char* name;
  // What the model takes, given what the data has.
  ImageShape (*input)(const JobConfig& job, ImageShape data);
  ModelSpec (*build)(const JobConfig& job, ImageShape input);
  // Sets whatever is unset of the model's own settings, and of the rate for sgd.
  void (*fill_in)(JobConfig& job);
  int synthetic_classes;
  int64_t most_steps_between_rows;
};

// Throws an InputError that lists the models.
const Recipe& RecipeFor(const JobConfig& job);

// `job` with every default that depends neither on the data nor on the hosts.
JobConfig WithDefaults(JobConfig job);

}  // namespace gradwire
