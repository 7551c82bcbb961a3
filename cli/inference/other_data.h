// Data that a run was not trained on, read as the run's own was.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include <gflags/gflags_declare.h>

#include "setup/trained_model.h"

DECLARE_string(split);

namespace gradwire {

struct ChosenSplit {
  std::shared_ptr<const Dataset> data;
  std::string split;  // "test", "validation" or "train"; empty for all of data that has no others
  bool has_training_examples = false;  // known to hold all that the model was trained on
};

// The split of a name or a path that --split asks for. Without the flag, it is the test split if
// there is one, and else all. No share is held out. Throws an InputError.
ChosenSplit OpenOtherData(const TrainedModel& model, const std::string& data, Reading& reading);

// The run's way of reading, but for what the command's `flags` say of this data.
Reading ReadingOfOtherData(const TrainedModel& model, const JobConfig& flags);

// RGB `data` as the model takes it: as BGR if it learnt from a Caffe database's raw colours in
// their stored order, unless --channel_order says that this was RGB.
std::shared_ptr<const Dataset> InColourOrderOf(const TrainedModel& model,
                                               std::shared_ptr<const Dataset> data,
                                               Reading& reading);

// Says a reader's notes, and how much it skipped.
void SayWhatWasRead(const Reading& reading);

}  // namespace gradwire
