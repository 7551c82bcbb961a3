#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstring>
#include <string>
#include <utility>

#include "common/base/error.h"
#include "common/base/file_descriptor.h"
#include "common/base/vectorized.h"
#include "common/files/whole_file.h"
#include "data/core/read_examples.h"
#include "data/packed/packed_file.h"
#include "data/packed/packed_layout.h"

namespace gradwire {
namespace {

// Returns whether 8-bit pixels hold the values exactly or, with `round`, to within rounding.
GRADWIRE_VECTORIZED bool PackPixels(const float* __restrict values, size_t count, bool round,
                                    uint8_t* __restrict pixels) {
  int outside = 0;
  int inexact = 0;
  for (size_t i = 0; i < count; ++i) {
    const float within = std::min(std::max(0.0F, values[i]), 1.0F);
    // NOLINTNEXTLINE(bugprone-incorrect-roundings): it is not negative, and this vectorises
    const int pixel = static_cast<int>(within * 255 + 0.5F);
    pixels[i] = static_cast<uint8_t>(pixel);
    outside |= static_cast<int>(std::abs(values[i] - within) > 0.5F / 255);
    inexact |= static_cast<int>(static_cast<float>(pixel) / 255 != values[i]);
  }
  return (round ? outside : inexact) == 0;
}

class PackedWriter {
 public:
  // `name` is what `file` will be called.
  PackedWriter(const std::filesystem::path& file, std::string name, const PackOptions& options)
      : name_(std::move(name)), options_(options), file_(open(file.c_str(), O_WRONLY | O_CLOEXEC)) {
    Require(file_.is_open());
  }

  // Tries 8-bit pixels, then floats. Other values mostly show in the first example, so this is
  // cheap.
  PackedManifest::Split AddSplit(const Dataset& data) {
    const uint64_t begin = end_;
    try {
      return AddRecords(data, /*floats=*/false);
    } catch (const NoPixels&) {
      end_ = begin;
      return AddRecords(data, /*floats=*/true);
    }
  }

  void Finish(const PackedManifest& manifest) {
    const std::string bytes = manifest.SerializeAsString();
    if (bytes.size() > kMaxPackedManifestBytes) {
      throw InputError("the names of the data's classes and columns take over {} MiB; shorten them",
                       kMaxPackedManifestBytes >> 20);
    }
    const uint32_t version = manifest.splits().rbegin()->validation() ? kPackedVersion : 1;
    const PackedHeader header{.version = version,
                              .version_complement = ~version,
                              .manifest_offset = end_,
                              .manifest_bytes = bytes.size(),
                              .manifest_checksum = PackedChecksum(bytes)};
    WriteAt(end_, bytes);
    WriteAt(0, {reinterpret_cast<const char*>(&header), sizeof(header)});
    Require(fsync(file_.get()) == 0 || errno == EINVAL);
  }

 private:
  struct NoPixels {};

  PackedManifest::Split AddRecords(const Dataset& data, bool floats) {
    const size_t size = data.shape().size();
    const size_t record_bytes = PackedRecordBytes(data.shape(), floats);
    uint64_t fingerprint = Fingerprint(data.shape(), {record_bytes});
    std::string records;
    const auto add = [&](int64_t first, const Batch& batch) {
      records.resize(batch.size() * record_bytes);
      for (int i = 0; i < batch.size(); ++i) {
        char* record = &records[i * record_bytes];
        char* stored = record + kPackedValuesOffset;
        const float* values = &batch.inputs[i * size];
        std::memcpy(record + kPackedLabelOffset, &batch.labels[i], sizeof(int32_t));
        if (floats) {
          std::memcpy(stored, values, size * sizeof(float));
        } else if (!PackPixels(values, size, options_.round_pixels,
                               reinterpret_cast<uint8_t*>(stored))) {
          throw NoPixels();
        }
        const uint64_t checksum =
            PackedChecksum({record + kPackedLabelOffset, record + record_bytes}, first + i);
        std::memcpy(record, &checksum, sizeof(checksum));
        fingerprint = RandomBits(fingerprint, checksum);
      }
      WriteAt(end_, records);
      end_ += records.size();
    };
    ForEachBatch(data, data.size(), ScanningBatchSize(data.shape()), options_.threads, add);

    PackedManifest::Split split;
    split.set_examples(data.size());
    split.set_classes(data.classes());
    split.set_floats(floats);
    split.set_fingerprint(fingerprint);
    return split;
  }

  void WriteAt(uint64_t offset, std::string_view bytes) const {
    Require(lseek(file_.get(), static_cast<off_t>(offset), SEEK_SET) >= 0 &&
            WriteAll(file_.get(), bytes));
  }

  void Require(bool done) const {
    if (done) return;
    throw JobError("cannot write '{}': {}; free some space, or choose another disk with --out",
                   name_, ErrnoText(errno));
  }

  const std::string name_;
  const PackOptions& options_;
  const FileDescriptor file_;
  uint64_t end_ = sizeof(PackedHeader);
};

}  // namespace

PackedManifest WritePackedFile(const std::filesystem::path& path, const DataSplits& data,
                               const PackOptions& options) {
  PackedManifest manifest;
  DataSchema& schema = *manifest.mutable_schema() = data.schema;
  schema.set_height(data.train->shape().height);
  schema.set_width(data.train->shape().width);
  schema.set_channels(data.train->shape().channels);
  *manifest.mutable_source() = options.source;
  for (const std::string& note : data.notes) manifest.add_notes(note);
  // The content may not fit in memory, so it is written straight into the temporary file.
  WriteFileAtomically(path, {}, [&](const std::filesystem::path& partial) {
    PackedWriter writer(partial, path, options);
    *manifest.add_splits() = writer.AddSplit(*data.train);
    if (data.test) *manifest.add_splits() = writer.AddSplit(*data.test);
    if (data.validation)
      (*manifest.add_splits() = writer.AddSplit(*data.validation)).set_validation(true);
    writer.Finish(manifest);
  });
  return manifest;
}

}  // namespace gradwire
