#include <algorithm>

#include "client/exchange/parameter_client.h"
#include "client/tables.h"
#include "common/base/text.h"
#include "common/wire/conversions.h"
#include "common/wire/table.h"

namespace gradwire {
namespace {

wire::Welcome WelcomeOf(const wire::JobSpec& table, int rank) {
  wire::Welcome welcome;
  welcome.set_rank(rank);
  *welcome.mutable_job() = table;
  return welcome;
}

// A worker's client, which leases itself its rank's slot of each step.
class ServedTable : public SteppedTable {
 public:
  ServedTable(const Declaration& declaration, ParameterArrays& arrays, Session& session,
              uint32_t number)
      : SteppedTable(declaration, arrays.gradient(), arrays.weights()),
        session_(session),
        number_(number),
        plan_(PlanOf(spec())),
        client_(session.transport(), session, ledger_, session.here().shards,
                WelcomeOf(spec(), session.here().rank), arrays, number) {
    client_.Grant(LeaseOf(0));
    BeginStep(0);
    AwaitAll();
  }
  ~ServedTable() override { client_.LingerFor(session_.seconds_to_linger()); }

 private:
  Lease LeaseOf(int64_t step) const {
    const int64_t slot = plan_.FirstSlot(step) + session_.here().rank;
    if (plan_.consistency == Consistency::kAsync) return {false, slot, kLatestVersion};
    return {false, slot, plan_.VersionAfter(std::max<int64_t>(0, step - plan_.staleness))};
  }

  // With the next lease known, this step's pushes ask for its values.
  void BeginStep(int64_t step) {
    client_.Grant(LeaseOf(step + 1));
    client_.AwaitLease();
  }

  void Send(int tensor, double rate) override {
    client_.set_learning_rate(rate);
    client_.Push(tensor, {}, {});
    if (tensor > 0) return;
    client_.Finish({});
    BeginStep(steps() + 1);
  }

  void AskForValues() override {
    if (plan_.AppliesOnArrival()) client_.PullAgain();
  }

  void AwaitValues(bool stepped) override {
    if (stepped && plan_.consistency != Consistency::kAsync) {
      wire::Call call;
      call.set_kind(plan_.AppliesOnArrival() ? wire::Call::NEED : wire::Call::STEP);
      call.set_table(number_);
      call.set_amount(steps() - plan_.staleness);
      call.set_what(spec().tensors_size() == 1 ? DescribeTensor(spec().tensors(0))
                                               : Counted(spec().tensors_size(), "tensor"));
      session_.Tell(call);
    }
    AwaitAll();
  }

  void AwaitAll() {
    session_.Await([&] { client_.AwaitWeights(spec().tensors_size() - 1); });
  }

  Session& session_;
  const uint32_t number_;
  const JobPlan plan_;
  Trace no_trace_;
  TimeLedger ledger_{no_trace_};
  ParameterClient client_;
};

// Rank 0's part. The answer to the second call says that a shard has all the pieces before it.
void OpenOnShards(wire::Call call, ParameterArrays& arrays, Session& session) {
  call.set_kind(wire::Call::OPEN);
  for (int shard = 0; shard < std::ssize(session.here().shards); ++shard) {
    session.Ask(call, shard);
    for (int chunk = 0; chunk < std::ssize(arrays.chunks()); ++chunk) {
      const Chunk& place = arrays.chunks()[chunk];
      if (place.shard == shard)
        session.SendPiece(shard, call.table(), chunk, place.Of(arrays.weights()));
    }
    session.Ask(call, shard);
  }
}

}  // namespace

std::unique_ptr<SteppedTable> MakeServedTable(const Declaration& declaration,
                                              const std::vector<Tensor>& tensors, Session& session,
                                              uint32_t number) {
  wire::Call call;
  call.set_kind(wire::Call::DECLARE);
  call.set_table(number);
  *call.mutable_declared() = declaration.spec;
  session.Ask(call);
  ParameterArrays& arrays = session.NewArrays(declaration.spec);
  if (session.here().rank == 0) {
    CopyInitialValues(tensors, arrays.weights());
    OpenOnShards(call, arrays, session);
  }
  call.set_kind(wire::Call::BARRIER);
  call.clear_declared();
  session.Ask(call);
  return std::make_unique<ServedTable>(declaration, arrays, session, number);
}

}  // namespace gradwire
