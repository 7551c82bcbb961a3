// The writers of record::Sampled. Each continues the files that a resumed run has.
#pragma once

#include <memory>

#include "common/files/run_directory.h"
#include "common/telemetry/record.h"

namespace gradwire {

// resources/HOST.csv.
std::unique_ptr<RecordWriter> MakeHostWriter(const RunDirectory& directory);

// gpus/HOST.csv.
std::unique_ptr<RecordWriter> MakeGpuWriter(const RunDirectory& directory);

// processes.csv.
std::unique_ptr<RecordWriter> MakeProcessWriter(const RunDirectory& directory);

}  // namespace gradwire
