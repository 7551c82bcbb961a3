// Shard 0: the loop that joins a Shard, the Coordinator and the Supervisor to a socket.
#include <algorithm>
#include <chrono>
#include <future>
#include <set>
#include <utility>

#include <glog/logging.h>

#include "common/base/console.h"
#include "common/base/program.h"
#include "common/base/stop.h"
#include "common/base/text.h"
#include "common/telemetry/run_recorder.h"
#include "common/wire/conversions.h"
#include "ps/coordinator.h"
#include "ps/scoreboard.h"
#include "ps/server.h"
#include "ps/shard.h"
#include "ps/supervisor.h"

namespace gradwire {
namespace {

class LeadServer {
 public:
  LeadServer(const ProcessOptions& options, FileDescriptor listener, const wire::JobSpec& job,
             FloatBuffer weights)
      : id_{wire::PS, 0, options.host_name},
        stall_timeout_(job.config().stall_timeout()),
        coordinator_(PlanOf(job)),
        scoreboard_(PlanOf(job)),
        weights_(std::move(weights)),
        shard_(job, 0, UpdateThreads(), monitor_.trace()),
        transport_(options.credentials),
        socket_(Socket::Listen(transport_, std::move(listener))),
        recorder_(options.run_dir, "ps 0", job, options.progress),
        supervisor_(socket_, recorder_, job, options) {
    if (job.config().trace()) monitor_.trace().Enable();
    transport_.set_job_id(NewJobId());
    for (int chunk = 0; chunk < std::ssize(shard_.chunks()); ++chunk) {
      if (shard_.chunks()[chunk].shard == 0) {
        shard_.SetInitialWeights(chunk, WeightsOf(chunk));
      } else {
        chunks_to_gather_.insert(chunk);
      }
    }
  }

  void Run() {
    std::optional<Error> error = ErrorFrom([&] {
      Serve();
      SaveModel();
    });
    if (error) error = StopBehind(*error);
    supervisor_.Dismiss(error);
    ErrorFrom([&] { SampleSelf(/*last=*/true); });
    recorder_.Finish(error);
    if (error) throw Error(*error);
  }

 private:
  void Serve() {
    while (!coordinator_.finished() || !chunks_to_gather_.empty()) {
      ThrowIfStopped();
      std::optional<Message> message = socket_.Receive();
      if (!message) {
        Socket::Wait({&socket_, 1}, shard_.descriptor());
      } else if (!supervisor_.OnMessage(*message) && transport_.IsOurs(message->header)) {
        OnData(*message);
      }
      shard_.FinishUpdates();
      Respond();
      supervisor_.Watch();
      if (checks_.Due()) {
        SampleSelf();
        ReportRefusals();
        if (training_) CheckForStall();
      }
    }
  }

  void OnData(Message& message) {
    const wire::Header& header = message.header;
    const bool from_worker = header.has_request() || header.has_report();
    Roster::Member* sender =
        supervisor_.Welcomed(from_worker ? wire::WORKER : wire::PS, header.rank());
    if (sender == nullptr) return;
    progressed_ = true;

    for (const int64_t slot : header.confirmed_slots()) coordinator_.OnConfirmed(slot);
    if (header.has_request() && training_) {
      OnRequest(*sender, header.request(), std::move(message.payload));
    } else if (header.report().has_evaluated()) {
      OnEvaluated(FromWire(header.report().evaluated()), FromWire(header.report().score()));
    } else if (header.report().has_inspection()) {
      recorder_.OnInspection(header.report().inspection());
    } else if (header.has_piece() && training_) {
      OnFinalWeights(header.piece().chunk(), message.payload.floats());
    } else if (header.has_fetch_weights() && !training_) {
      SendInitialWeights(sender->rank, message.route);
    } else if ((header.has_report() || header.has_shard_ready()) && !training_) {
      supervisor_.OnReady(*sender, message.route);
      if (supervisor_.all_ready()) StartTraining();
    }
  }

  void SendInitialWeights(int rank, const Route& route) {
    for (int chunk = 0; chunk < std::ssize(shard_.chunks()); ++chunk) {
      if (shard_.chunks()[chunk].shard != rank) continue;
      wire::Header header;
      header.mutable_piece()->set_chunk(chunk);
      socket_.SendTo(route, header, Payload::Copy(WeightsOf(chunk)));
    }
  }

  void StartTraining() {
    weights_ = FloatBuffer(weights_.size());  // gives the memory back until the end
    for (const auto& worker : supervisor_.roster().workers()) coordinator_.OnJoined(worker.rank);
    training_ = true;
    monitor_.OnServing();
    SampleSelf();
    recorder_.OnTrainingStarts(supervisor_.threads());
    TellWhetherTraining(true);
  }

  void OnRequest(const Roster::Member& worker, const wire::Request& request, Payload gradient) {
    if (!shard_.OnRequest(worker.rank, request, std::move(gradient))) {
      LOG_FIRST_N(WARNING, 20) << "ignored a malformed request from " << worker.Describe();
    } else if (request.has_score()) {
      coordinator_.OnPushed(request.slot());
      scoreboard_.OnPushed(request.slot(), FromWire(request.score()));
    }
  }

  void OnEvaluated(const Lease& lease, const Score& score) {
    if (!coordinator_.OnEvaluated(lease)) return;
    const auto sum = scoreboard_.OnEvaluated(lease.number, score);
    if (sum && recorder_.OnEvaluation(*sum)) TellWhetherTraining(true);
  }

  void OnFinalWeights(int chunk, std::span<const float> weights) {
    if (!chunks_to_gather_.contains(chunk) || weights.size() != WeightsOf(chunk).size()) return;
    std::copy(weights.begin(), weights.end(), WeightsOf(chunk).begin());
    chunks_to_gather_.erase(chunk);
  }

  // Sends what the last event led to. Replies go before the bookkeeping, for workers wait on them.
  void Respond() {
    Shard::Output& output = shard_.output();
    for (const int64_t slot : output.applied_slots) coordinator_.OnApplied(slot);
    coordinator_.TakeGrants(grants_);
    for (Shard::Reply& reply : output.replies) {
      *outgoing_.mutable_answer() = reply.answer;
      SendWithLeases(reply.worker, std::move(reply.weights));
    }
    while (!grants_.empty()) {
      outgoing_.clear_body();
      SendWithLeases(grants_.front().worker, {});
    }

    for (const int64_t staleness : output.staleness) recorder_.OnGradient(staleness);
    for (const int64_t slot : output.applied_slots) {
      const auto step = scoreboard_.OnApplied(slot);
      if (step && recorder_.OnStep(*step)) TellWhetherTraining(false);
    }
    output.Clear();
  }

  void SendWithLeases(int worker, Payload payload) {
    outgoing_.clear_leases();
    std::erase_if(grants_, [&](const Coordinator::Grant& grant) {
      if (grant.worker == worker) *outgoing_.add_leases() = ToWire(grant.lease);
      return grant.worker == worker;
    });
    // If it has gone, the supervisor says so within a beat.
    socket_.SendTo(supervisor_.roster().workers()[worker].data, outgoing_, std::move(payload));
  }

  void SampleSelf(bool last = false) {
    recorder_.OnSample(id_,
                       monitor_.Sample(transport_.bytes_sent(), transport_.bytes_received(), last));
  }

  // Lets the workers' accounts of their time cover just what the job's clock does.
  void TellWhetherTraining(bool training) {
    wire::Header header;
    header.set_training(training);
    for (const auto& worker : supervisor_.roster().workers()) socket_.SendTo(worker.data, header);
  }

  void ReportRefusals() {
    for (const std::string& address : transport_.TakeRefused()) {
      Say(fmt::format("Turned away a connection from {} that has another token", address));
    }
  }

  // Heartbeats show that a process lives, not that it works.
  void CheckForStall() {
    constexpr double kSecondsUntilMentioned = 30;
    if (std::exchange(progressed_, false)) stalled_.Restart();
    stall_notice_.WaitingFor(stalled_.Waited() > kSecondsUntilMentioned ? Awaited() : "");
    if (stalled_.Waited() > stall_timeout_) {
      throw JobError(
          "no progress for {:g} s while waiting for {}; look for a stuck disk or an "
          "overloaded host, or raise --stall_timeout",
          stall_timeout_, Awaited());
    }
  }

  std::string Awaited() {
    std::vector<std::string> names;
    for (const int worker : coordinator_.Awaited()) {
      names.push_back(supervisor_.roster().workers()[worker].Describe());
    }
    return names.empty() ? "the other shards' weights" : Listed(names);
  }

  void SaveModel() {
    for (const int chunk : shard_.owned()) {
      Payload weights = shard_.Weights(chunk).weights;
      std::copy(weights.floats().begin(), weights.floats().end(), WeightsOf(chunk).begin());
    }
    // A slow disk must not look like a dead server.
    auto saving = std::async(std::launch::async, [&] { recorder_.SaveModel(weights_.span()); });
    while (saving.wait_for(std::chrono::duration<double>(kPollSeconds)) !=
           std::future_status::ready) {
      while (const auto message = socket_.Receive()) supervisor_.OnMessage(*message);
      supervisor_.Watch();
    }
    saving.get();
  }

  std::span<float> WeightsOf(int chunk) { return shard_.chunks()[chunk].Of(weights_.span()); }

  const ProcessId id_;
  const double stall_timeout_;
  ProcessMonitor monitor_{wire::PS};
  Coordinator coordinator_;
  Scoreboard scoreboard_;
  FloatBuffer weights_;  // the whole model: initial until training starts, then final
  std::set<int> chunks_to_gather_;
  Shard shard_;  // before the transport, whose queues borrow from it
  Transport transport_;
  Socket socket_;
  RunRecorder recorder_;
  Supervisor supervisor_;

  bool training_ = false;
  std::vector<Coordinator::Grant> grants_;
  wire::Header outgoing_;
  bool progressed_ = false;
  WaitTimer stalled_;
  Metronome checks_{kSampleSeconds};
  WaitNotice stall_notice_;
};

}  // namespace

void RunLeadServer(const ProcessOptions& options, FileDescriptor listener, const wire::JobSpec& job,
                   FloatBuffer weights) {
  StopGracefullyFromNowOn();
  LeadServer(options, std::move(listener), job, std::move(weights)).Run();
}

}  // namespace gradwire
