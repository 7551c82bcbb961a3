#include "tests/sim/simulation.h"

#include <deque>
#include <functional>
#include <random>
#include <utility>

#include <glog/logging.h>

#include <memory>
#include <set>
#include "client/exchange/client_rules.h"
#include "common/base/random.h"
#include "ps/rules/coordinator.h"
#include "ps/rules/shard_rules.h"

namespace gradwire {
namespace {

uint64_t GradientOf(const Hashes& weights, int64_t slot, int chunk) {
  uint64_t hash = RandomBits(slot, chunk);
  for (const uint64_t weight : weights) hash = RandomBits(hash, weight);
  return hash;
}

class Simulation {
 public:
  explicit Simulation(const Scenario& scenario) : scenario_(scenario), random_(scenario.seed) {
    values_.assign(scenario.chunks, {0});
    outcome_.applied.resize(scenario.chunks);
    StartFrom(0);
  }

  Outcome Run() {
    constexpr int kMostEvents = 2'000'000;
    for (int event = 0; event < kMostEvents && !Finished(); ++event) {
      if (scenario_.joins > 0 && Chance(0.01)) {
        --scenario_.joins;
        Join();
        Respond(0, {});
      }
      if (scenario_.crashes > 0 && Chance(0.01)) Crash();
      if (scenario_.saves > 0 && Chance(0.01)) {
        --scenario_.saves;
        coordinator_->RequestSave();
      }
      if (scenario_.halts > 0 && Chance(0.005)) HaltAndResume();
      if (scenario_.plan.backup_workers > 0 && Chance(0.2)) {
        coordinator_->OnOverdue();
        Respond(0, {});
      }
      if (!DoAnything()) break;
    }
    outcome_.finished = Finished();
    for (const Hashes& versions : values_) {
      outcome_.weights.push_back(versions.back());
      for (int64_t v = 0; v < std::ssize(versions); ++v) outcome_.history[v].push_back(versions[v]);
    }
    return outcome_;
  }

 private:
  using Event = std::function<void()>;

  struct Worker {
    ClientRules rules;
    Hashes weights;
    std::vector<int64_t> steps_held;  // by chunk: whole steps in those weights
    std::vector<std::deque<Event>> to_shard;

    std::vector<std::deque<Event>> from_shard;
    bool alive = true;
    std::optional<Lease> lease;
    Hashes seen;  // grows as the forward pass reads chunk after chunk
    int pushed = 0;
  };

  void StartFrom(int64_t step) {
    workers_.clear();
    shards_.clear();
    gradients_.assign(scenario_.chunks, {});
    const JobPlan& plan = scenario_.plan;
    const auto parts = outcome_.evaluations.find(plan.VersionAfter(step));
    const bool evaluated =
        parts != outcome_.evaluations.end() && std::ssize(parts->second) == plan.EvalParts();
    if (!evaluated) outcome_.evaluations.erase(plan.VersionAfter(step));
    coordinator_ = std::make_unique<Coordinator>(plan, step, evaluated);
    for (int shard = 0; shard < scenario_.shards; ++shard) {
      std::vector<int> owned;
      for (int chunk = shard; chunk < scenario_.chunks; chunk += scenario_.shards)
        owned.push_back(chunk);
      shards_.emplace_back(plan, owned, step);
    }
    for (int i = 0; i < scenario_.workers; ++i) Join();
    Respond(0, {});
  }

  // As on Ctrl-C, whatever is in flight. It goes on with another shard count.
  void HaltAndResume() {
    --scenario_.halts;
    ++outcome_.halts;
    while (!background_.empty()) RunInBackground(0);
    int64_t step = scenario_.plan.steps;
    for (const ShardRules& shard : shards_) step = std::min(step, shard.StepsDone());
    for (int chunk = 0; chunk < scenario_.chunks; ++chunk) {
      if (!scenario_.plan.AppliesOnArrival()) {
        CHECK_LE(std::ssize(values_[chunk]), step + 2) << "a shard keeps only two versions";
        values_[chunk].resize(step + 1);
        continue;
      }
      for (const auto& run : shards_[chunk % scenario_.shards].AppliedFrom(chunk, step)) {
        for (int64_t slot = run.first; slot < run.end; ++slot) applied_before_.emplace(chunk, slot);
      }
    }
    scenario_.shards = static_cast<int>(random_() % 3) + 1;
    StartFrom(step);
  }

  void RunInBackground(size_t index) {
    const Event event = background_[index];
    background_.erase(background_.begin() + static_cast<int>(index));
    event();
  }

  bool AllShardsHave(int64_t step) const {
    return std::all_of(shards_.begin(), shards_.end(),
                       [&](const auto& s) { return s.StepsDone() >= step; });
  }

  void Pin(int64_t step) {
    Hashes& saved = outcome_.saves[step] = {};
    for (const Hashes& versions : values_) saved.push_back(versions.back());
    coordinator_->OnPinned();
    Respond(0, {});
  }

  bool Chance(double probability) { return UnitFloat(random_()) < probability; }

  bool Finished() const { return coordinator_->finished() && AllShardsHave(scenario_.plan.steps); }

  // Makes one of the things happen that can, each as likely as any other.
  bool DoAnything() {
    std::vector<Event> choices;
    const auto offer = [&](std::deque<Event>& link) {
      if (link.empty()) return;
      choices.emplace_back([&] {
        const Event delivery = link.front();
        link.pop_front();
        if (Chance(scenario_.duplicate_chance)) link.push_back(delivery);
        delivery();
      });
    };
    for (int id = 0; id < std::ssize(workers_); ++id) {
      Worker& worker = workers_[id];
      for (auto& link : worker.to_shard) offer(link);
      if (!worker.alive) continue;
      for (auto& link : worker.from_shard) offer(link);
      if (Event step = NextStepOf(id)) choices.push_back(std::move(step));
    }
    for (size_t i = 0; i < background_.size(); ++i) {
      choices.emplace_back([this, i] { RunInBackground(i); });
    }
    if (const auto step = coordinator_->step_to_pin(); step && AllShardsHave(*step)) {
      choices.emplace_back([this, step] { Pin(*step); });
    }
    if (choices.empty()) return false;
    choices[random_() % choices.size()]();
    return true;
  }

  void Join() {
    coordinator_->OnJoined(static_cast<int>(workers_.size()));
    const std::vector<std::deque<Event>> links(scenario_.shards);
    workers_.push_back({ClientRules(scenario_.plan, scenario_.chunks), Hashes(scenario_.chunks),
                        std::vector<int64_t>(scenario_.chunks), links, links});
  }

  // Part of what it has sent is lost, and the coordinator learns of it some time later.
  void Crash() {
    const int id = static_cast<int>(random_() % workers_.size());
    if (!std::exchange(workers_[id].alive, false)) return;
    --scenario_.crashes;
    for (auto& link : workers_[id].to_shard) link.resize(random_() % (link.size() + 1));
    background_.emplace_back([this, id] {
      coordinator_->OnLost(id);
      if (std::none_of(workers_.begin(), workers_.end(), [](auto& w) { return w.alive; })) Join();
      Respond(0, {});
    });
  }

  // The worker's loop, a step at a time. Empty while it waits.
  Event NextStepOf(int id) {
    Worker& worker = workers_[id];
    if (!worker.lease) {
      if (worker.rules.Next()) return [this, id] { Begin(id); };
      if (ClientRules(worker.rules).TakeConfirmed().empty()) return {};
      return [this, id] { SendToShard(id, 0, [] {}); };
    }
    if (worker.rules.revoked() && Chance(0.5)) return [this, id] { Begin(id); };
    const int read = static_cast<int>(worker.seen.size());
    if (read == scenario_.chunks) return [this, id] { PushOrReport(id); };
    if (worker.rules.settled(read)) return [this, &worker] { ReadNextChunk(worker); };
    if (!worker.rules.Overtaken()) return {};
    return [this, id] {
      ++outcome_.overtakings;
      Begin(id);
    };
  }

  void ReadNextChunk(Worker& worker) {
    const size_t chunk = worker.seen.size();
    worker.seen.push_back(worker.weights[chunk]);
    const Lease lease = worker.lease.value_or(Lease());
    if (lease.evaluation) return;
    const int64_t lacking = scenario_.plan.StepOf(lease.number) - worker.steps_held[chunk];
    outcome_.most_steps_lacking = std::max(outcome_.most_steps_lacking, lacking);
  }

  // From the record of updates, not from the rules under test.
  int64_t WholeStepsIn(int chunk) const {
    const std::set<int64_t> applied(outcome_.applied[chunk].begin(), outcome_.applied[chunk].end());
    int64_t slot = 0;
    while (applied.contains(slot)) ++slot;
    return scenario_.plan.StepOf(slot);
  }

  void Begin(int id) {
    Worker& worker = workers_[id];
    worker.lease = worker.rules.Begin();
    worker.seen.clear();
    worker.pushed = 0;
    for (int chunk = 0; worker.lease && chunk < scenario_.chunks; ++chunk) {
      if (const auto pull = worker.rules.PullIfNeeded(chunk)) SendRequest(id, *pull, 0);
    }
  }

  void PushOrReport(int id) {
    Worker& worker = workers_[id];
    const Lease lease = worker.lease.value_or(Lease());
    if (lease.evaluation) {
      SendToShard(id, 0, [this, lease, seen = worker.seen] {
        if (!coordinator_->OnEvaluated(lease)) return;
        CHECK(outcome_.evaluations[lease.version].emplace(lease.number, seen).second);
      });
    } else {
      const int chunk = scenario_.chunks - ++worker.pushed;
      SendRequest(id, worker.rules.Push(chunk), GradientOf(worker.seen, lease.number, chunk));
      if (chunk > 0) return;
    }
    worker.rules.Finish();
    worker.lease.reset();
  }

  void SendRequest(int id, const Request& request, uint64_t gradient) {
    const int shard = request.chunk % scenario_.shards;
    SendToShard(id, shard, [this, id, shard, request, gradient] {
      CHECK(shards_[shard].Allows(request));
      ShardRules::Actions actions;
      if (shards_[shard].OnRequest(id, request, actions)) {
        CHECK(gradients_[request.chunk].emplace(request.slot, gradient).second);
      }
      if (request.chunk == 0 && request.slot != kNoSlot)
        outcome_.backup_slots += coordinator_->OnPushed(id, request.slot) ? 1 : 0;
      Respond(shard, actions);
    });
  }

  void SendToShard(int id, int shard, const Event& body) {
    ++outcome_.messages;
    const auto confirmed = shard == 0 ? workers_[id].rules.TakeConfirmed() : std::vector<int64_t>();
    workers_[id].to_shard[shard].emplace_back([this, confirmed, body] {
      for (const int64_t slot : confirmed) coordinator_->OnConfirmed(slot);
      body();
      Respond(0, {});
    });
  }

  void Respond(int shard, const ShardRules::Actions& actions) {
    for (const ShardRules::Update& update : actions.updates) {
      background_.emplace_back([this, shard, update] { Apply(shard, update); });
    }
    std::vector<Coordinator::Grant> grants;
    if (shard == 0) {
      for (const int64_t slot : actions.applied_slots) coordinator_->OnApplied(slot);
      coordinator_->TakeGrants(grants);
    }
    for (const auto& [id, request] : actions.answers) {
      const Hashes& versions = values_[request.chunk];
      const bool previous = request.version >= 0 && request.version + 2 == std::ssize(versions);
      const uint64_t value = versions[versions.size() - (previous ? 2 : 1)];
      const int64_t steps = WholeStepsIn(request.chunk);
      SendToWorker(id, shard, grants, [this, id = id, request = request, value, steps] {
        Worker& worker = workers_[id];
        if (worker.rules.OnAnswer(request.chunk, request.serial) && request.version != kNoVersion) {
          worker.weights[request.chunk] = value;
          worker.steps_held[request.chunk] = steps;
        }
      });
    }
    while (!grants.empty()) SendToWorker(grants.front().worker, 0, grants, [] {});
  }

  void SendToWorker(int id, int shard, std::vector<Coordinator::Grant>& grants, const Event& body) {
    ++outcome_.messages;
    const auto own = std::make_shared<std::vector<Coordinator::Grant>>();
    std::erase_if(grants, [&](const Coordinator::Grant& grant) {
      if (grant.worker == id) own->push_back(grant);
      return grant.worker == id;
    });
    workers_[id].from_shard[shard].emplace_back([this, id, own, body] {
      ClientRules& rules = workers_[id].rules;
      for (const auto& grant : *own)
        grant.revoked ? rules.OnRevoked(grant.lease) : rules.OnLease(grant.lease);
      // A revocation relies on its connection's order, which a late duplicate would break.
      std::erase_if(*own, [](const Coordinator::Grant& grant) { return grant.revoked; });
      body();
    });
  }

  void Apply(int shard, const ShardRules::Update& update) {
    if (!applied_before_.contains({update.chunk, update.first_slot})) {
      uint64_t value = values_[update.chunk].back();
      for (int64_t slot = update.first_slot; slot < update.first_slot + update.slots; ++slot) {
        value = RandomBits(value, gradients_[update.chunk].at(slot));
        outcome_.applied[update.chunk].push_back(slot);
      }
      values_[update.chunk].push_back(value);
    }
    ShardRules::Actions actions;
    shards_[shard].OnUpdated(update, actions);
    Respond(shard, actions);
  }

  Scenario scenario_;
  std::mt19937_64 random_;
  std::unique_ptr<Coordinator> coordinator_;
  std::vector<ShardRules> shards_;
  std::deque<Worker> workers_;
  std::vector<Event> background_;  // happen in any order: updates, and news of crashes
  std::vector<Hashes> values_;     // by chunk, then by version
  std::vector<std::map<int64_t, uint64_t>> gradients_;
  std::set<std::pair<int, int64_t>> applied_before_;  // chunks and slots, as a checkpoint has them
  Outcome outcome_;
};

}  // namespace

Outcome Simulate(const Scenario& scenario) { return Simulation(scenario).Run(); }

Hashes TrainInOneProcess(const JobPlan& plan, int chunks) {
  Hashes weights(chunks);
  for (int64_t step = 0; step < plan.steps; ++step) {
    const Hashes before = weights;
    for (int64_t slot = plan.FirstSlot(step); slot < plan.FirstSlot(step + 1); ++slot) {
      for (int chunk = 0; chunk < chunks; ++chunk) {
        weights[chunk] = RandomBits(weights[chunk], GradientOf(before, slot, chunk));
      }
    }
  }
  return weights;
}

}  // namespace gradwire
