// A shard other than shard 0: it fetches its weights, serves workers, and hands the weights back.
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "common/base/console.h"
#include "common/files/run_directory.h"
#include "common/transport/membership.h"
#include "common/wire/conversions.h"
#include "ps/server.h"
#include "ps/shard.h"

namespace gradwire {
namespace {

class FurtherServer {
 public:
  FurtherServer(const ProcessOptions& options, FileDescriptor listener)
      : options_(options),
        rank_(options.task_index.value_or(0)),
        transport_(options.credentials),
        workers_(Socket::Listen(transport_, std::move(listener))),
        membership_(transport_, monitor_,
                    {wire::PS, options.task_index, options.ps_hosts, options.start_timeout,
                     options.host_name}) {}

  void Run() {
    membership_.TakePart([&](const wire::Welcome& welcome) {
      RunDirectory(options_.run_dir).StartLog(ProcessName(wire::PS, rank_));
      shard_.emplace(welcome.job(), rank_, UpdateThreads(), monitor_.trace());
      routes_.resize(welcome.job().config().workers());
      Socket lead = Socket::Connect(transport_, options_.ps_hosts[0]);
      FetchWeights(lead);
      Say(fmt::format("Serving as {}", ProcessName(wire::PS, rank_)));
      while (membership_.JobRuns() && !shard_->finished()) Serve();
      ReturnWeights(lead);
      while (membership_.JobRuns()) Serve();  // the last evaluation still reads them
    });
  }

 private:
  void FetchWeights(Socket& lead) {
    wire::Header header;
    header.set_rank(rank_);
    header.mutable_fetch_weights();
    lead.Send(header);
    std::set<int> missing(shard_->owned().begin(), shard_->owned().end());
    while (!missing.empty() && membership_.JobRuns()) {
      std::optional<Message> message = lead.Receive();
      if (!message) {
        Socket::Wait({&lead, 1});
        continue;
      }
      const int chunk = message->header.piece().chunk();
      if (missing.contains(chunk) && message->payload.size() == shard_->chunks()[chunk].size) {
        shard_->SetInitialWeights(chunk, message->payload.floats());
        missing.erase(chunk);
      }
    }
    header.mutable_shard_ready();
    lead.Send(header);
  }

  void Serve() {
    std::optional<Message> message = workers_.Receive();
    if (!message) {
      Socket::Wait({&workers_, 1}, shard_->descriptor());
    } else if (message->header.has_hello()) {
      Correct(*message, 0);
    } else if (transport_.IsOurs(message->header)) {
      OnMessage(*message);
    }
    shard_->FinishUpdates();
    for (Shard::Reply& reply : shard_->output().replies) {
      *outgoing_.mutable_answer() = reply.answer;
      workers_.SendTo(routes_[reply.worker], outgoing_, std::move(reply.weights));
    }
    shard_->output().Clear();
  }

  void OnMessage(Message& message) {
    const auto worker = static_cast<int>(message.header.rank());
    if (message.header.has_beat() && message.header.beat().shard() != rank_) {
      Correct(message, message.header.beat().shard());
    } else if (message.header.has_beat()) {
      outgoing_.mutable_beat();
      workers_.SendTo(message.route, outgoing_);
    } else if (message.header.has_request() &&
               shard_->OnRequest(worker, message.header.request(), std::move(message.payload))) {
      routes_[worker] = message.route;
      monitor_.OnServing();
    }
  }

  void Correct(const Message& message, int taken_for) {
    *outgoing_.mutable_abort() = ToWire(
        InputError("--ps_hosts has ps {} in the place of ps {}; give every process the same list",
                   rank_, taken_for));
    workers_.SendTo(message.route, outgoing_);
  }

  void ReturnWeights(Socket& lead) {
    wire::Header header;
    header.set_rank(rank_);
    for (const int chunk : shard_->owned()) {
      header.mutable_piece()->set_chunk(chunk);
      lead.Send(header, shard_->Weights(chunk).weights);
    }
  }

  const ProcessOptions& options_;
  const int rank_;
  ProcessMonitor monitor_{wire::PS};
  std::optional<Shard> shard_;  // before the transport, whose queues borrow from it
  Transport transport_;
  Socket workers_;
  Membership membership_;
  std::vector<Route> routes_;  // by worker
  wire::Header outgoing_;
};

}  // namespace

void RunFurtherServer(const ProcessOptions& options, FileDescriptor listener) {
  FurtherServer(options, std::move(listener)).Run();
}

}  // namespace gradwire
