#pragma once

namespace gradwire {

// What the exchange of gradients must know of the job around it.
class JobLink {
 public:
  virtual ~JobLink() = default;

  // True until the job has completed. Throws if the job has failed or is out of reach. It is cheap
  // to call, and leaves requests to stop to the caller.
  virtual bool JobRuns() = 0;

  // For a worker: waits until every shard has answered it. Returns JobRuns().
  virtual bool AwaitShards() = 0;
};

}  // namespace gradwire
