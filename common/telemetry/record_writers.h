// The writers of a run's events, logs and whole files.
#pragma once

#include <filesystem>
#include <memory>

#include "common/telemetry/record.h"

namespace gradwire {

// Appends to events.jsonl.
std::unique_ptr<RecordWriter> MakeEventWriter(std::filesystem::path path);

// The logs that record::Output names.
std::unique_ptr<RecordWriter> MakeOutputWriter();

// The files that record::FileText names.
std::unique_ptr<RecordWriter> MakeFileTextWriter();

}  // namespace gradwire
