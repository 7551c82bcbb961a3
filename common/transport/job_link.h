#pragma once

namespace gradwire {

// What the exchange of gradients must know of the job around it.
class JobLink {
 public:
  virtual ~JobLink() = default;

  // True until the job has completed. Throws if it has failed or is out of touch. Cheap. Requests
  // to stop are the caller's to heed.
  virtual bool JobRuns() = 0;

  // For a worker: waits until every shard has answered it. Returns JobRuns().
  virtual bool AwaitShards() = 0;
};

}  // namespace gradwire
