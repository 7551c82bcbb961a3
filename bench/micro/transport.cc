// A push and its answer between two sockets on loopback, with the payloads on the socket, in the
// clear or encrypted, or in shared memory. The CPU time is that of both ends and all threads.
#include "common/transport/transport.h"

#include <algorithm>
#include <atomic>
#include <thread>

#include <benchmark/benchmark.h>

#include "common/job/chunks.h"
#include "common/tensors/float_buffer.h"
#include "common/transport/shared_arrays.h"

namespace gradwire {
namespace {

void RoundTrips(benchmark::State& state) {
  const auto size = static_cast<size_t>(state.range(0));
  FloatBuffer gradient(size);
  FloatBuffer weights(size);
  const FloatBuffer served(size);
  const auto arrays = state.range(1) != 0 ? SharedArrays::Create(size) : std::nullopt;
  if (arrays) arrays->Share(gradient.data(), weights.data(), 0, size);
  const auto peer = arrays ? PeerArrays::Attach(arrays->offer(), size) : nullptr;
  if (state.range(1) != 0 && !peer) return state.SkipWithError("there is no shared memory");

  FileDescriptor listener = ListenOn({"127.0.0.1", 0});
  const Credentials credentials{.token = NewToken(), .encrypt = state.range(2) != 0};
  Transport worker_side(credentials);
  Transport shard_side(credentials);
  worker_side.set_tcp_only(true);
  Socket worker = Socket::Connect(worker_side, {"127.0.0.1", PortOf(listener)});
  std::atomic<bool> done = false;
  std::thread serving([&] {
    for (Socket shard = Socket::Listen(shard_side, std::move(listener)); !done;
         Socket::Wait({&shard, 1})) {
      while (auto push = shard.Receive()) {
        const bool in_place = peer && peer->WriteWeights(0, served.span());
        shard.SendTo(push->route, push->header,
                     in_place ? Payload() : Payload::Borrow(served.span()));
      }
    }
  });

  wire::Header header;
  while (state.KeepRunning()) {
    worker.Send(header, peer ? Payload() : Payload::Borrow(gradient.span()));
    std::optional<Message> answer;
    while (!(answer = worker.Receive())) Socket::Wait({&worker, 1});
    std::ranges::copy(answer->payload.floats(), weights.data());
  }
  done = true;
  serving.join();
  state.SetBytesProcessed(static_cast<int64_t>(state.iterations() * 2 * size * sizeof(float)));
}
BENCHMARK(RoundTrips)
    ->ArgsProduct({{7850, kMaxChunkFloats}, {0, 1}, {0}})
    ->ArgsProduct({{7850, kMaxChunkFloats}, {0}, {1}})
    ->ArgNames({"floats", "shared", "encrypted"})
    ->MeasureProcessCPUTime()
    ->UseRealTime()
    ->Unit(benchmark::kMicrosecond);

}  // namespace
}  // namespace gradwire
