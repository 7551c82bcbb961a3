#include "worker/data/data_format.h"

#include "common/base/error.h"

namespace gradwire {

DataSplits ReadTrainingSplit(const SplitSource& source, const std::string& origin) {
  return {.train = source.read(), .origin = origin, .train_files = source.files};
}

void AddTestSplit(const SplitSource& source, DataSplits& splits) {
  splits.test = source.read();
  splits.test_files = source.files;
  const ImageShape train = splits.train->shape();
  if (const ImageShape test = splits.test->shape(); test != train) {
    throw InputError(
        "the test examples in '{}' are {}x{}x{} but the training examples are {}x{}x{}; give test "
        "data of the same shape",
        source.path.string(), test.height, test.width, test.channels, train.height, train.width,
        train.channels);
  }
}

}  // namespace gradwire
