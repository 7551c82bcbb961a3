#include "worker/worker.h"

#include "common/base/console.h"
#include "common/base/text.h"
#include "common/config/slow_worker.h"
#include "common/files/run_directory.h"
#include "common/wire/conversions.h"
#include "worker/learner.h"
#include "worker/parameter_client.h"
#include "worker/straggler.h"

namespace gradwire {
namespace {

// Takes leases until the job ends. As the network's hooks, it has each layer wait for its own
// weights only, and sends each layer's gradient while the layers below it still compute.
class TrainingLoop : private NetworkHooks {
 public:
  TrainingLoop(Learner& learner, ParameterClient& client, Membership& membership,
               const Straggler& straggler)
      : learner_(learner), client_(client), membership_(membership), straggler_(straggler) {}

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
    straggler_.OnBatchBegins();
    score_ = learner_.Forward(slot, *this);
    const std::optional<Lease> next = client_.LeaseAfterThis();
    if (next && !next->evaluation) learner_.Prefetch(next->number);
    if (const auto inspection = learner_.Backward(*this)) client_.Tell(*inspection);
    client_.Finish(score_);
  }

  void WeightsNeeded(int tensor) override { client_.AwaitWeights(tensor); }
  void GradientReady(int tensor) override {
    if (tensor == 0) straggler_.OnBatchEnds([&] { return membership_.JobRuns(); });
    client_.Push(tensor, score_);
  }

  Learner& learner_;
  ParameterClient& client_;
  Membership& membership_;
  Straggler straggler_;
  Score score_;
};

}  // namespace

void RunWorker(const ProcessOptions& options) {
  FloatBuffer gradient;  // before the transport, whose queues borrow from it
  Transport transport(options.credentials);
  ProcessMonitor monitor(wire::WORKER);
  Membership membership(transport, monitor,
                        {wire::WORKER, options.task_index, options.ps_hosts, options.start_timeout,
                         options.host_name});
  membership.TakePart([&](const wire::Welcome& welcome) {
    const wire::JobSpec& job = welcome.job();
    const std::string name = ProcessName(wire::WORKER, welcome.rank());
    RunDirectory(options.run_dir).StartLog(name);
    Say(fmt::format("Joined as {}: {} in {} mode, {}", name, job.config().model(),
                    job.config().mode(), Counted(job.config().threads(), "thread")));

    const Workload workload = OpenWorkload(job, options.local_files);
    FloatBuffer weights(TotalSize(TensorsOf(workload.model)));
    gradient = FloatBuffer(weights.size());
    Learner learner(job, workload, weights.span(), gradient.span(), monitor.ledger());
    ParameterClient client(transport, membership, monitor.ledger(), options.ps_hosts, welcome,
                           weights.span(), gradient.span());
    const Straggler straggler(SlowdownOf(job.config(), welcome.rank()), job.config().threads());
    const int64_t batches = TrainingLoop(learner, client, membership, straggler).Run();
    Say(fmt::format("The job has completed; {} computed {}", name, Counted(batches, "gradient")));
  });
}

}  // namespace gradwire
