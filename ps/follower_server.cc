// A shard other than shard 0: it fetches its state, serves workers, and hands the state back when
// asked. It keeps nothing when the job goes back, so it never serves weights of its own making.
#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include <array>
#include "common/base/console.h"
#include "common/base/stop.h"
#include "common/config/job_config.h"
#include "common/control/control_client.h"
#include "common/files/run_directory.h"
#include "common/wire/conversions.h"
#include "ps/server.h"
#include "ps/shard/dense_table.h"

namespace gradwire {
namespace {

class FollowerServer {
 public:
  FollowerServer(const ProcessOptions& options, FileDescriptor listener, ProcessMonitor& monitor,
                 const ControlClient::Options& joining)
      : options_(options),
        rank_(options.task_index.value_or(0)),
        monitor_(monitor),
        transport_(options.credentials),
        membership_(transport_, monitor, joining) {
    sockets_.push_back(Socket::Listen(transport_, std::move(listener)));
  }

  std::optional<ControlClient::Options> Run() {
    return membership_.TakePart([&](const wire::Welcome& welcome) {
      RunDirectory(options_.run_dir).StartLog(ProcessName(wire::PS, rank_));
      shard_.emplace(welcome.job(), rank_, UpdateThreads(), monitor_.trace(), welcome.first_step());
      clients_.resize(MaxWorkers(welcome.job().config()));
      sockets_.push_back(Socket::Connect(transport_, options_.ps_hosts[0]));
      to_lead_.set_rank(rank_);
      to_lead_.set_ticket(welcome.ticket());
      FetchState();
      Say(fmt::format("Serving as {}", ProcessName(wire::PS, rank_)));
      for (PeriodicTimer tidying(1); membership_.JobRuns();) {
        Serve();
        if (tidying.Due()) shard_->ForgetEndedWorkers();
        StopUnlessNeeded();
      }
    });
  }

 private:
  struct Client {
    uint32_t ticket = 0;
    std::array<Route, kLanes> routes;
  };

  Socket& workers() { return sockets_[0]; }
  Socket& lead() { return sockets_[1]; }

  void FetchState() {
    to_lead_.mutable_fetch_weights();
    lead().Send(to_lead_);
    size_t missing = shard_->owned().size() * shard_->arrays();
    while (missing > 0 && membership_.JobRuns()) {
      ThrowIfStopped();
      std::optional<Message> message = lead().Receive();
      if (!message) {
        Socket::Wait({&lead(), 1});
      } else if (message->header.has_piece() && transport_.IsOurs(message->header)) {
        missing -= shard_->Load({message->header.piece(), std::move(message->payload)}) ? 1 : 0;
      }
    }
    to_lead_.mutable_shard_ready();
    lead().Send(to_lead_);
  }

  void Serve() {
    std::optional<Message> message = workers().Receive();
    if (!message) {
      Socket::Wait(sockets_, shard_->descriptor());
      shard_->OnWoken();
    } else if (message->header.has_hello()) {
      Correct(*message, 0);
    } else if (transport_.IsOurs(message->header)) {
      OnMessage(*message);
    }
    shard_->FinishUpdates();
    for (Reply& reply : shard_->output().replies) {
      reply.SetBodyOf(outgoing_);
      workers().SendTo(clients_[reply.worker].routes[reply.lane], outgoing_,
                       std::move(reply.weights));
    }
    shard_->output().Clear();
    ObeyLead();
  }

  void OnMessage(Message& message) {
    const wire::Header& header = message.header;
    if (header.has_beat() && header.beat().shard() != rank_) {
      Correct(message, header.beat().shard());
    } else if (header.has_beat()) {
      outgoing_.mutable_beat();
      workers().SendTo(message.route, outgoing_);
    } else if (header.rank() < clients_.size()) {
      OnData(static_cast<int>(header.rank()), message);
    }
  }

  void OnData(int worker, Message& message) {
    const wire::Header& header = message.header;
    // A worker that was given up may wake after another has taken its rank.
    Client& client = clients_[worker];
    if (header.ticket() < client.ticket) return;
    if (header.has_strip()) shard_->OnStrip(worker, header.strip(), std::move(message.payload));
    if (!header.has_request() ||
        !shard_->OnRequest(worker, header.request(), std::move(message.payload)))
      return;
    client.ticket = header.ticket();
    client.routes[shard_->chunks()[header.request().chunk()].lane] = message.route;
    monitor_.OnServing();
  }

  void Correct(const Message& message, int taken_for) {
    *outgoing_.mutable_abort() = ToWire(
        InputError("--ps_hosts has ps {} in the place of ps {}; give every process the same list",
                   rank_, taken_for));
    workers().SendTo(message.route, outgoing_);
  }

  // Shard 0 gives one order at a time. Each is carried out once the updates in hand have ended.
  void ObeyLead() {
    if (!order_) order_ = lead().Receive();
    if (!order_) return;
    const wire::Header& order = order_->header;
    const bool ours = transport_.IsOurs(order);
    if (ours && order.has_halt()) {
      halted_ = true;
      shard_->Halt();
    }
    if (!shard_->at_rest()) return;

    if (ours && order.has_halt()) {
      to_lead_.set_halted(shard_->StepsDone());
      lead().Send(to_lead_);
    } else if (ours && order.has_gather()) {
      for (Piece& piece : shard_->Pin(order.gather().step(), order.gather().arrays())) {
        *to_lead_.mutable_piece() = piece.about;
        lead().Send(to_lead_, std::move(piece.values));
      }
    }
    order_.reset();
  }

  // If the signal went to the whole job, shard 0 is about to ask for the state, to save it.
  void StopUnlessNeeded() {
    constexpr double kSecondsForLeadToAsk = 2;
    if (StopRequest() == nullptr) return;
    if (!stopping_) stopping_.emplace();
    if (halted_) return PostponeStop();
    if (stopping_->Waited() > kSecondsForLeadToAsk) ThrowIfStopped();
  }

  const ProcessOptions& options_;
  const int rank_;
  ProcessMonitor& monitor_;
  std::optional<Shard> shard_;  // before the transport, whose queues borrow from it
  Transport transport_;
  std::vector<Socket> sockets_;
  ControlClient membership_;
  std::vector<Client> clients_;  // by rank
  wire::Header outgoing_;
  wire::Header to_lead_;
  std::optional<Message> order_;
  bool halted_ = false;
  std::optional<WaitTimer> stopping_;
};

}  // namespace

void RunFollowerServer(const ProcessOptions& options, const FileDescriptor& listener) {
  ProcessMonitor monitor(wire::PS);
  std::optional<ControlClient::Options> joining = ControlClient::OptionsFor(wire::PS, options);
  while (joining) joining = FollowerServer(options, listener.Duplicate(), monitor, *joining).Run();
}

}  // namespace gradwire
