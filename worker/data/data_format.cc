#include "worker/data/data_format.h"

#include "common/base/error.h"

namespace gradwire {

std::shared_ptr<const Dataset> ReadTestSplit(const SplitSource& source, ImageShape train) {
  std::shared_ptr<const Dataset> dataset = source.read();
  if (const ImageShape test = dataset->shape(); test != train) {
    throw InputError(
        "the test examples in '{}' are {}x{}x{} but the training examples are {}x{}x{}; give test "
        "data of the same shape",
        source.path.string(), test.height, test.width, test.channels, train.height, train.width,
        train.channels);
  }
  return dataset;
}

}  // namespace gradwire
