// Pooling of one example on the CPU, vectorised over the channels.
#pragma once

#include "models/kernels/backend.h"

namespace gradwire {

void MaxPoolExampleForward(const PoolShape& shape, const Operands& io);
void MaxPoolExampleBackward(const PoolShape& shape, const Operands& io);
void AveragePoolExampleForward(const PoolShape& shape, const Operands& io);
void AveragePoolExampleBackward(const PoolShape& shape, const Operands& io);

}  // namespace gradwire
