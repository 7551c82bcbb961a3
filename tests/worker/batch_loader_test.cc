#include "worker/batch_loader.h"

#include <set>

#include <gmock/gmock.h>

namespace gradwire {
namespace {

// Example i has the label i, and i in every value. Its batches are large enough to be prefetched.
class NumberedExamples : public Dataset {
 public:
  NumberedExamples() {
    size_ = classes_ = 50;
    shape_ = {256, 256, 1};
    fingerprint_ = 1;
  }

  int32_t LabelOf(int64_t index) const override { return static_cast<int32_t>(index); }
  int32_t Read(int64_t index, std::span<float> values) const override {
    std::fill(values.begin(), values.end(), static_cast<float>(index));
    if (std::this_thread::get_id() != owner_) ++reads_elsewhere;
    return static_cast<int32_t>(index);
  }

  mutable std::atomic<int> reads_elsewhere = 0;

 private:
  std::thread::id owner_ = std::this_thread::get_id();
};

TEST(BatchLoader, PrefetchesAShuffledEpochWithoutDisturbingTheBatchInUse) {
  const auto data = std::make_shared<NumberedExamples>();
  BatchLoader loader(data, {.max_batch = 5, .shuffle = true});
  std::vector<int> labels;
  for (int64_t first = 0; first < 50; first += 5) {
    const Batch batch = loader.Load({0, first, 5});
    loader.Prefetch({(first + 5) / 50, (first + 5) % 50, 5});
    for (int i = 0; i < batch.size(); ++i) {
      EXPECT_EQ(batch.inputs[i * data->shape().size()], batch.labels[i]);
      labels.push_back(batch.labels[i]);
    }
  }
  EXPECT_GE(data->reads_elsewhere, 45);
  EXPECT_EQ(std::set(labels.begin(), labels.end()).size(), 50);
  EXPECT_FALSE(std::is_sorted(labels.begin(), labels.end()));
}

TEST(BatchLoader, LoadsWhatIsAskedForEvenIfSomethingElseWasPrefetched) {
  BatchLoader loader(std::make_shared<NumberedExamples>(), {.max_batch = 5});
  loader.Prefetch({0, 10, 5});
  const Batch batch = loader.Load({0, 48, 2});
  EXPECT_THAT(std::vector(batch.labels.begin(), batch.labels.end()), testing::ElementsAre(48, 49));
}

TEST(BatchLoader, AnExamplesNoiseDependsOnItsPositionAndEpochButNotItsBatch) {
  BatchLoader loader(std::make_shared<NumberedExamples>(), {.max_batch = 5});
  const uint64_t key = loader.Load({0, 0, 5}).noise_keys[3];
  EXPECT_EQ(loader.Load({0, 3, 1}).noise_keys[0], key);
  EXPECT_NE(loader.Load({0, 4, 1}).noise_keys[0], key);
  EXPECT_NE(loader.Load({1, 3, 1}).noise_keys[0], key);
}

}  // namespace
}  // namespace gradwire
