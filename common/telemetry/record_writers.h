// The writers of a run's records, one for each kind of file. metrics_file.h has that of
// metrics.csv, and sample_writers.h those of the samples.
#pragma once

#include <filesystem>
#include <memory>

#include "common/telemetry/board.h"
#include "common/telemetry/record.h"

namespace gradwire {

// Appends to events.jsonl.
std::unique_ptr<RecordWriter> MakeEventWriter(std::filesystem::path path);

// Writes the tensorboard/ folder.
std::unique_ptr<RecordWriter> MakeBoardWriter(Board board);

// The logs that record::Output names.
std::unique_ptr<RecordWriter> MakeOutputWriter();

// The files that record::FileText names.
std::unique_ptr<RecordWriter> MakeFileTextWriter();

}  // namespace gradwire
