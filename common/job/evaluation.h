#pragma once

#include "common/tensors/batch.h"

namespace gradwire {

// The scores at one cut. A split that is not evaluated has no examples.
struct Evaluation {
  Score test;
  Score validation;
};

}  // namespace gradwire
