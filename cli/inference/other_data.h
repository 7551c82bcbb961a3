// Opens the data that a user gives to `eval` or `predict`, with the settings of the trained run.
#pragma once

#include <memory>
#include <string>

#include "setup/trained_model.h"

namespace gradwire {

struct ChosenSplit {
  std::shared_ptr<const Dataset> data;
  std::string split;  // "test", "validation" or "train"; empty if the data has no splits
  bool has_training_examples = false;  // known to hold all that the model was trained on
};

// The value of --split, or "test" without it. Throws an InputError for an unknown split.
std::string RequestedSplit();

// Opens the split of a named set or a path that --split asks for. Without the flag, that is the
// test split if there is one, and else all the data. Nothing is held out. Throws an InputError.
ChosenSplit OpenOtherData(const TrainedModel& model, const std::string& data, Reading& reading);

// The run's settings for reading data, overridden by the command's `flags`.
Reading ReadingOfOtherData(const TrainedModel& model, const JobConfig& flags);

// Converts RGB `data` to BGR if the model was trained on a Caffe database's raw pixels in their
// stored order, unless --channel_order says that those were RGB.
std::shared_ptr<const Dataset> InModelChannelOrder(const TrainedModel& model,
                                                   std::shared_ptr<const Dataset> data,
                                                   Reading& reading);

// Prints the reader's notes, and how many records it skipped.
void SayReaderNotes(const Reading& reading);

}  // namespace gradwire
