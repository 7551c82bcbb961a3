#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <vector>

#include "common/tensors/batch.h"

namespace gradwire {

// All the files of one split. Wherever they lie side by side, the first one's path opens that
// split. A folder stands for all that it holds.
using SplitFiles = std::vector<std::filesystem::path>;

// Labelled examples of one shape, read by index. Immutable, so any threads may share one.
class Dataset {
 public:
  virtual ~Dataset() = default;

  // At least one.
  virtual int64_t size() const = 0;
  virtual ImageShape shape() const = 0;
  // Every label is in [0, classes()).
  virtual int classes() const = 0;
  // A checksum of the examples and labels, whatever their files' names or compression.
  virtual uint64_t fingerprint() const = 0;

  // It reads and decodes nothing.
  virtual int32_t LabelOf(int64_t index) const = 0;

  // Whether Read() goes to the disk or decodes, and so is best called ahead on other threads.
  virtual bool streams() const { return false; }

  // Fills `values`, (H, W, C), and returns the label. Unless it streams, it throws nothing, and
  // allocates nothing after a thread's first call.
  virtual int32_t Read(int64_t index, std::span<float> values) const = 0;
  // The same for training, where `key` decides any random changes to the example.
  virtual int32_t ReadVaried(int64_t index, uint64_t /*key*/, std::span<float> values) const {
    return Read(index, values);
  }
  // A hint that this example is read soon.
  virtual void Anticipate(int64_t /*index*/) const {}
};

}  // namespace gradwire
