#pragma once

#include "common/wire/wire.pb.h"
#include "data/open_data.h"

namespace gradwire {

// Fills in the job's `labels`, which give the summary its baseline and the diagnoses the accuracy
// of guessing. The job must have its config and its splits already.
void DescribeLabels(const DataSplits& data, wire::JobSpec& job);

}  // namespace gradwire
