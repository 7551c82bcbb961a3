#pragma once

#include "common/tensorboard/event.pb.h"
#include "common/wire/wire.pb.h"

namespace gradwire {

// The job's model as TensorBoard draws it: a box for each layer, with its tensors inside.
tensorboard::Graph ModelGraph(const wire::JobSpec& job);

}  // namespace gradwire
