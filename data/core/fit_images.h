#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "data/core/dataset.h"

namespace gradwire {

// Presents `source` in `shape`, resized bilinearly and with grey repeated to every channel. Returns
// `source` itself if it has that shape. Throws an Error if the channels cannot be matched.
std::shared_ptr<const Dataset> FitImages(std::shared_ptr<const Dataset> source, ImageShape shape);

// Resizes single images as FitImages() does. Any threads may share one.
class ImageResizer {
 public:
  // An output position lies between two input positions, `weight` of the way to the second.
  struct Tap {
    int first;
    int second;
    float weight;
  };

  // `input` has one channel, or as many as `output`.
  ImageResizer(ImageShape input, ImageShape output);

  // `input_row` returns the (W, C) values of row `y`, which need last only until its next call.
  void Resize(const std::function<const float*(int y)>& input_row, std::span<float> values) const;

 private:
  void StretchRow(const float* input, float* output) const;

  std::vector<Tap> row_taps_;    // (H)
  std::vector<Tap> value_taps_;  // (W, C), into an input row
};

}  // namespace gradwire
