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
};

// The split of a name or a path that --split asks for. Without the flag, it is the test split if
// there is one, and else all. Nothing is held out. Throws an InputError.
ChosenSplit OpenOtherData(const TrainedModel& model, const std::string& data, Reading& reading);

// Says a reader's notes, and how much it skipped.
void SayWhatWasRead(const Reading& reading);

}  // namespace gradwire
