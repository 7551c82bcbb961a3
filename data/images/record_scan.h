// Finding the records of TFRecord files.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

#include "common/base/error.h"

namespace gradwire {

// Whether the content starts with a record's header.
bool StartsLikeRecords(const std::filesystem::path& path);

struct ScannedRecord {
  int64_t number;   // from 1
  uint64_t offset;  // of its header, in the unpacked content
  std::string_view bytes;
};

// Passes each intact record to `take`. If a record is damaged, or `take` throws a BadExample,
// `on_bad` gets an Error. After a damaged header, the scan resumes at the next intact one.
void ScanRecords(const std::filesystem::path& path,
                 const std::function<void(const ScannedRecord&)>& take,
                 const std::function<void(const Error&)>& on_bad);

// Reads the record at `offset` of a file that is not compressed. Throws a BadExample.
std::string RecordAt(const std::filesystem::path& path, uint64_t offset);

}  // namespace gradwire
