// gradwire's own data format: any source's examples as they were read, ready to be mapped.
#pragma once

#include <filesystem>
#include <memory>

#include "data/core/data_source.h"
#include "data/packed/packed.pb.h"

namespace gradwire {

inline constexpr char kPackedExtension[] = ".gwpack";

struct PackOptions {
  PackedManifest::Source source;
  bool round_pixels = false;  // values from 0 to 1 become 8-bit even if that changes them
  int threads = 1;
};

// Writes the splits, the schema and the notes in constant memory, and returns the manifest. `path`
// is replaced whole or not at all. Throws an Error.
PackedManifest WritePackedFile(const std::filesystem::path& path, const DataSplits& data,
                               const PackOptions& options);

// Whether `path` is a regular file that starts with the packed format's magic number.
bool IsPackedFile(const std::filesystem::path& path);

// Reads the manifest, and checks it against the file's size and the limits. Throws an InputError.
PackedManifest ReadPackedManifest(const std::filesystem::path& path);

// A split of up to this size is checked when it is opened, and a larger one as it is read.
inline constexpr uint64_t kPackedBytesCheckedAtOnce = 1 << 30;

// Maps one of the manifest's splits, with labels as in `reading`'s schema. Throws an InputError.
std::shared_ptr<const Dataset> ReadPackedSplit(
    const std::filesystem::path& path, int split, Reading& reading,
    uint64_t checked_at_once = kPackedBytesCheckedAtOnce);

}  // namespace gradwire
