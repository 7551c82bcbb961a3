#pragma once

#include "common/wire/wire.pb.h"
#include "data/open_data.h"

namespace gradwire {

// Fills in the job's `labels`, from which come its baseline and what its diagnoses take for chance.
// The job has its config and its splits already.
void DescribeLabels(const DataSplits& data, wire::JobSpec& job);

}  // namespace gradwire
