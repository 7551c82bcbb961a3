#include "setup/label_facts.h"

#include <algorithm>
#include <functional>
#include <string>
#include <vector>

#include "common/base/random.h"
#include "common/wire/conversions.h"

namespace gradwire {
namespace {

struct CommonestClass {
  int32_t label = 0;
  int64_t examples = 0;
};

// Looks at `count` examples, of which the i-th is at `index_of(i)`.
template <typename IndexOf>
CommonestClass FindCommonestClass(const Dataset& data, int64_t count, IndexOf index_of) {
  std::vector<int64_t> counts(data.classes());
  for (int64_t i = 0; i < count; ++i) ++counts[data.LabelOf(index_of(i))];
  const auto most = std::ranges::max_element(counts);
  return {static_cast<int32_t>(most - counts.begin()), *most};
}

}  // namespace

void DescribeLabels(const DataSplits& data, wire::JobSpec& job) {
  // A sample will do for the diagnoses, and a large file's labels may lie all over the disk.
  constexpr int64_t kMostTrainingLabels = 5000;
  wire::JobSpec::Labels& labels = *job.mutable_labels();
  const int64_t size = data.train->size();
  const int64_t sampled = std::min(size, kMostTrainingLabels);
  const auto anywhere = [&](int64_t i) {
    return sampled == size ? i
                           : static_cast<int64_t>(RandomBits(0, i) % static_cast<uint64_t>(size));
  };
  labels.set_train_baseline(
      static_cast<double>(FindCommonestClass(*data.train, sampled, anywhere).examples) /
      static_cast<double>(sampled));

  const int64_t evaluated = PlanOf(job).eval_examples;
  if (evaluated == 0) return;
  const auto [label, examples] = FindCommonestClass(*data.test, evaluated, std::identity());
  const bool named = label < data.schema.class_names_size();
  labels.set_commonest(named ? data.schema.class_names(label) : std::to_string(label));
  labels.set_commonest_examples(examples);
}

}  // namespace gradwire
