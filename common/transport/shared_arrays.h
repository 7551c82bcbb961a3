// A worker's gradient and weights in memory that a shard on its host can reach. The shard sums the
// gradient where it lies and writes the weights in place, so only headers cross the socket.
//
// The memory is an anonymous file, which the shard opens through the worker's /proc/PID/fd. So only
// that user can, and it is gone with the last process that has it, however they end.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>

#include "common/base/file_descriptor.h"
#include "common/wire/payload.h"
#include "common/wire/wire.pb.h"

namespace gradwire {

// The worker's end.
class SharedArrays {
 public:
  // Makes room for two arrays of `size` floats. Returns nothing if the system refuses.
  static std::optional<SharedArrays> Create(size_t size);

  // Puts this range of both arrays into the file, with the rest of its pages. The arrays must begin
  // on a page and be unused so far. Throws an Error.
  void Share(float* gradient, float* weights, size_t offset, size_t size) const;

  const wire::SharedFile& offer() const { return offer_; }

 private:
  FileDescriptor file_;
  size_t array_bytes_ = 0;
  wire::SharedFile offer_;
};

// The shard's end.
class PeerArrays : public std::enable_shared_from_this<PeerArrays> {
 public:
  // Null if the offer is not for `size` floats, or is from another host, user or container.
  static std::shared_ptr<PeerArrays> Attach(const wire::SharedFile& offer, size_t size);
  ~PeerArrays();

  bool WorkerHasThem() const;

  // The payload keeps the memory mapped, even if the worker dies. It must not be written to.
  Payload Gradient(size_t offset, size_t size);
  // Returns false if the host is out of memory.
  bool WriteWeights(size_t offset, std::span<const float> weights) const;

 private:
  PeerArrays(wire::SharedFile offer, FileDescriptor file, void* gradient, size_t array_bytes);

  const wire::SharedFile offer_;
  FileDescriptor file_;
  void* gradient_;
  size_t array_bytes_;
};

}  // namespace gradwire
