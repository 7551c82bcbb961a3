#include "data/core/data_source.h"

#include <utility>

namespace gradwire {

std::shared_ptr<const Dataset> ReadHeldSplit(const SplitSource& source, HoldOut::Use use,
                                             ImageShape train, Reading& reading) {
  const HoldOut of_training = std::exchange(reading.hold_out, {});
  std::shared_ptr<const Dataset> data = source.read(reading);
  if (reading.hold_out.Marks(use)) data = PartOf(data, reading.hold_out.marked, use);
  reading.hold_out = of_training;
  if (const ImageShape own = data->shape(); own != train) {
    throw InputError(
        "the {0} examples in '{1}' are {2} but the training examples are {3}; give {0} data of the "
        "same shape",
        use == HoldOut::kTest ? "test" : "validation", source.path.string(), ShapeText(own),
        ShapeText(train));
  }
  return data;
}

}  // namespace gradwire
