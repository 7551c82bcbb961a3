// Caffe's databases: LMDB, with a Datum for each example.
#pragma once

#include <filesystem>

#include "data/core/schema.pb.h"

namespace gradwire {

// Whether a run learnt from a colour database without recording if it holds RGB or BGR, as runs
// with DataSchema version 1 did.
bool HasUnknownChannelOrder(const DataSchema& schema);

// Whether a Caffe database can be read at `path`, and its first record is a JPEG or PNG.
bool IsLmdbOfImageFiles(const std::filesystem::path& path);

}  // namespace gradwire
