#include "worker/worker.h"

#include "common/base/console.h"
#include "common/base/text.h"
#include "common/files/run_directory.h"
#include "common/wire/conversions.h"
#include "worker/learner.h"
#include "worker/parameter_client.h"

namespace gradwire {
namespace {

// Takes leases until the job ends. As the network's hooks, it has each layer wait for its own
// weights only, and sends each layer's gradient while the layers below it still compute.
class TrainingLoop : private NetworkHooks {
 public:
  TrainingLoop(Learner& learner, ParameterClient& client, Membership& membership)
      : learner_(learner), client_(client), membership_(membership) {}

  // Returns the count of batches that it trained on.
  int64_t Run() {
    int64_t batches = 0;
    while (const std::optional<Lease> lease = client_.AwaitLease()) {
      try {
        if (lease->evaluation) {
          client_.Finish(learner_.Evaluate(lease->number, *this));
        } else {
          Train(lease->number);
          ++batches;
        }
      } catch (const ParameterClient::Overtaken&) {
        continue;
      }
    }
    return batches;
  }

 private:
  void Train(int64_t slot) {
    const double started_at = Now();
    const double other_seconds = learner_.data_seconds() + client_.waits().total();
    score_ = learner_.Forward(slot, *this);
    const std::optional<Lease> next = client_.LeaseAfterThis();
    if (next && !next->evaluation) learner_.Prefetch(next->number);
    learner_.Backward(*this);
    client_.Finish(score_);

    const ParameterClient::Waits& waits = client_.waits();
    const double not_computing = learner_.data_seconds() + waits.total() - other_seconds;
    time_.set_compute(time_.compute() + Now() - started_at - not_computing);
    time_.set_data(learner_.data_seconds());
    time_.set_network(waits.network);
    time_.set_barrier(waits.barrier);
    time_.set_server(waits.server);
    membership_.SetTimeSplit(time_);
  }

  void WeightsNeeded(int tensor) override { client_.AwaitWeights(tensor); }
  void GradientReady(int tensor) override { client_.Push(tensor, score_); }

  Learner& learner_;
  ParameterClient& client_;
  Membership& membership_;
  Score score_;
  wire::TimeSplit time_;
};

}  // namespace

void RunWorker(const ProcessOptions& options) {
  FloatBuffer gradient;  // before the transport, whose queues borrow from it
  Transport transport(options.credentials);
  Membership membership(
      transport, {wire::WORKER, options.task_index, options.ps_hosts, options.start_timeout});
  membership.TakePart([&](const wire::Welcome& welcome) {
    const wire::JobSpec& job = welcome.job();
    const std::string name = ProcessName(wire::WORKER, welcome.rank());
    RunDirectory(options.run_dir).StartLog(name);
    Say(fmt::format("Joined as {}: {} in {} mode, {}", name, job.config().model(),
                    job.config().mode(), Counted(job.config().threads(), "thread")));

    const Workload workload = OpenWorkload(job);
    FloatBuffer weights(TotalSize(TensorsOf(workload.model)));
    gradient = FloatBuffer(weights.size());
    Learner learner(job, workload, weights.span(), gradient.span());
    ParameterClient client(transport, membership, options.ps_hosts, welcome, weights.span(),
                           gradient.span());
    const int64_t batches = TrainingLoop(learner, client, membership).Run();
    Say(fmt::format("The job has completed; {} computed {}", name, Counted(batches, "gradient")));
  });
}

}  // namespace gradwire
