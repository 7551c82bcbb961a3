#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "common/transport/shared_arrays.h"

namespace gradwire {

// The arrays that workers on this host share with a table, so that chunks need not be sent.
class WorkerMemory {
 public:
  WorkerMemory(int workers, size_t floats) : floats_(floats), workers_(workers) {}

  // Maps the worker's arrays when it first offers them. Returns null if they cannot be mapped here.
  PeerArrays* Attach(int worker, const wire::SharedFile& offer) {
    Mapping& mapping = workers_[worker];
    if (std::exchange(mapping.nonce, offer.nonce()) != offer.nonce())
      mapping.arrays = PeerArrays::Attach(offer, floats_);
    return mapping.arrays.get();
  }

  const PeerArrays* Of(int worker) const { return workers_[worker].arrays.get(); }

  void ForgetEndedWorkers() {
    for (Mapping& mapping : workers_) {
      if (mapping.arrays && !mapping.arrays->WorkerHasThem()) mapping.arrays.reset();
    }
  }

 private:
  struct Mapping {
    uint64_t nonce = 0;  // of the worker's last offer
    std::shared_ptr<PeerArrays> arrays;
  };

  const size_t floats_;
  std::vector<Mapping> workers_;
};

}  // namespace gradwire
