#include "data/synthetic.h"

#include <algorithm>
#include <vector>

#include <glog/logging.h>

#include "common/base/error.h"
#include "common/base/random.h"
#include "common/base/vectorized.h"
#include "data/core/data_limits.h"

namespace gradwire {
namespace {

constexpr int64_t kSyntheticTrainExamples = 60'000;
constexpr int64_t kSyntheticTestExamples = 1'000;

// Tiles are large, so that a class still shows after strided convolutions and pooling.
constexpr int kTilesPerSide = 8;
constexpr float kNoiseLevel = 0.25F;
// Noise is copied in runs from random places in one pool, which is far cheaper than drawing it.
constexpr size_t kNoiseRun = 4096;
constexpr size_t kNoiseStarts = 1 << 15;

enum SyntheticStream : uint64_t { kMosaicStream, kNoiseStream, kTrainStream, kTestStream };

GRADWIRE_VECTORIZED void AddNoise(const float* __restrict noise, size_t count,
                                  float* __restrict values) {
  for (size_t i = 0; i < count; ++i) values[i] += noise[i];
}

class SyntheticDataset : public Dataset {
 public:
  SyntheticDataset(ImageShape shape, int classes, uint64_t key, SyntheticStream split, int64_t size)
      : mosaic_key_(RandomBits(key, kMosaicStream)),
        example_key_(RandomBits(key, split)),
        noise_(kNoiseStarts + kNoiseRun) {
    size_ = size;
    shape_ = shape;
    classes_ = classes;
    fingerprint_ = Fingerprint(shape, {example_key_, static_cast<uint64_t>(classes)});
    const uint64_t noise_key = RandomBits(key, kNoiseStream);
    for (size_t i = 0; i < noise_.size(); ++i) {
      noise_[i] = kNoiseLevel * UnitFloat(RandomBits(noise_key, i));
    }
  }

  int32_t LabelOf(int64_t index) const override {
    return static_cast<int32_t>(RandomBits(example_key_, index) % classes_);
  }
  int32_t Read(int64_t index, std::span<float> values) const override {
    CHECK(index >= 0 && index < size_ && values.size() == shape_.size());
    const uint64_t key = RandomBits(example_key_, index);
    const int32_t label = LabelOf(index);
    DrawMosaic(label, values.data());
    for (size_t first = 0; first < values.size(); first += kNoiseRun) {
      AddNoise(&noise_[RandomBits(key, first) % kNoiseStarts],
               std::min(kNoiseRun, values.size() - first), &values[first]);
    }
    return label;
  }

 private:
  void DrawMosaic(int32_t label, float* values) const {
    const uint64_t key = RandomBits(mosaic_key_, label);
    const auto [height, width, channels] = shape_;
    const int row_size = width * channels;
    uint64_t draws = 0;
    for (int band = 0; band < kTilesPerSide; ++band) {
      const int top = height * band / kTilesPerSide;
      const int bottom = height * (band + 1) / kTilesPerSide;
      if (top == bottom) continue;
      float* row = values + top * row_size;
      for (int tile = 0; tile < kTilesPerSide; ++tile) {
        const int left = width * tile / kTilesPerSide;
        const int right = width * (tile + 1) / kTilesPerSide;
        for (int channel = 0; channel < channels && left < right; ++channel) {
          // Cubing makes most tiles dark, as in MNIST; a bright mean would need a lower rate.
          const float draw = UnitFloat(RandomBits(key, draws++));
          const float level = (1 - kNoiseLevel) * draw * draw * draw;
          for (int x = left; x < right; ++x) row[x * channels + channel] = level;
        }
      }
      for (int y = top + 1; y < bottom; ++y) std::copy_n(row, row_size, values + y * row_size);
    }
  }

  uint64_t mosaic_key_;
  uint64_t example_key_;
  std::vector<float> noise_;
};

class RepeatedExample : public Dataset {
 public:
  RepeatedExample(ImageShape shape, int classes, uint64_t key, int64_t size)
      : label_(static_cast<int32_t>(key % classes)), values_(shape.size()) {
    size_ = size;
    shape_ = shape;
    classes_ = classes;
    fingerprint_ = Fingerprint(shape, {key, static_cast<uint64_t>(classes)});
    for (size_t i = 0; i < values_.size(); ++i) values_[i] = UnitFloat(RandomBits(key, i));
  }

  int32_t LabelOf(int64_t /*index*/) const override { return label_; }
  int32_t Read(int64_t /*index*/, std::span<float> values) const override {
    std::ranges::copy(values_, values.begin());
    return label_;
  }

 private:
  int32_t label_;
  std::vector<float> values_;
};

}  // namespace

DataSplits MakeSyntheticData(ImageShape shape, int classes, uint64_t seed) {
  if (classes < 1 || classes > kMaxClasses) {
    throw InputError("synthetic data cannot have {} classes; give --classes from 1 to {}", classes,
                     kMaxClasses);
  }
  CheckExampleSize(shape);
  const uint64_t key = RandomKey(seed, RandomUse::kSyntheticData);
  return {
      std::make_shared<SyntheticDataset>(shape, classes, key, kTrainStream,
                                         kSyntheticTrainExamples),
      std::make_shared<SyntheticDataset>(shape, classes, key, kTestStream, kSyntheticTestExamples),
      fmt::format("seed {}", seed)};
}

DataSplits MakeRepeatedExample(ImageShape shape, int classes, uint64_t seed) {
  DataSplits splits = MakeSyntheticData(shape, classes, seed);
  const uint64_t key = RandomKey(seed, RandomUse::kSyntheticData);
  splits.train = std::make_shared<RepeatedExample>(shape, classes, key, splits.train->size());
  splits.test = std::make_shared<RepeatedExample>(shape, classes, key, 1);
  return splits;
}

}  // namespace gradwire
