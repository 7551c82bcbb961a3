#include "tests/sim/simulation.h"

#include <deque>
#include <functional>
#include <random>
#include <utility>

#include <glog/logging.h>

#include "common/base/random.h"
#include "ps/coordinator.h"
#include "ps/shard_rules.h"
#include "worker/client_rules.h"

namespace gradwire {
namespace {

uint64_t GradientOf(const Hashes& weights, int64_t slot, int chunk) {
  uint64_t hash = RandomBits(slot, chunk);
  for (const uint64_t weight : weights) hash = RandomBits(hash, weight);
  return hash;
}

class Simulation {
 public:
  explicit Simulation(const Scenario& scenario)
      : scenario_(scenario), random_(scenario.seed), coordinator_(scenario.plan) {
    for (int shard = 0; shard < scenario.shards; ++shard) {
      std::vector<int> owned;
      for (int chunk = shard; chunk < scenario.chunks; chunk += scenario.shards) {
        owned.push_back(chunk);
      }
      shards_.emplace_back(scenario.plan, owned);
    }
    values_.assign(scenario.chunks, {0});
    gradients_.resize(scenario.chunks);
    outcome_.applied.resize(scenario.chunks);
    for (int i = 0; i < scenario.workers; ++i) Join();
    Respond(0, {});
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
    std::vector<std::deque<Event>> to_shard;
    std::vector<std::deque<Event>> from_shard;
    bool alive = true;
    std::optional<Lease> lease;
    Hashes seen;  // grows as the forward pass reads chunk after chunk
    int pushed = 0;
  };

  bool Chance(double probability) { return UnitFloat(random_()) < probability; }

  bool Finished() const {
    return coordinator_.finished() &&
           std::all_of(shards_.begin(), shards_.end(), [](const auto& s) { return s.finished(); });
  }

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
      choices.emplace_back([this, i] {
        const Event event = background_[i];
        background_.erase(background_.begin() + static_cast<int>(i));
        event();
      });
    }
    if (choices.empty()) return false;
    choices[random_() % choices.size()]();
    return true;
  }

  void Join() {
    coordinator_.OnJoined(static_cast<int>(workers_.size()));
    const std::vector<std::deque<Event>> links(scenario_.shards);
    workers_.push_back({ClientRules(scenario_.chunks), Hashes(scenario_.chunks), links, links});
  }

  // Part of what it has sent is lost, and the coordinator learns of it some time later.
  void Crash() {
    const int id = static_cast<int>(random_() % workers_.size());
    if (!std::exchange(workers_[id].alive, false)) return;
    --scenario_.crashes;
    for (auto& link : workers_[id].to_shard) link.resize(random_() % (link.size() + 1));
    background_.emplace_back([this, id] {
      coordinator_.OnLost(id);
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
    const int read = static_cast<int>(worker.seen.size());
    if (read == scenario_.chunks) return [this, id] { PushOrReport(id); };
    if (worker.rules.settled(read))
      return [&worker, read] { worker.seen.push_back(worker.weights[read]); };
    if (!worker.rules.Overtaken()) return {};
    return [this, id] {
      ++outcome_.overtakings;
      Begin(id);
    };
  }

  void Begin(int id) {
    Worker& worker = workers_[id];
    worker.lease = worker.rules.Begin();
    worker.seen.clear();
    worker.pushed = 0;
    for (int chunk = 0; chunk < scenario_.chunks; ++chunk) {
      if (const auto pull = worker.rules.PullIfNeeded(chunk)) SendRequest(id, *pull, 0);
    }
  }

  void PushOrReport(int id) {
    Worker& worker = workers_[id];
    const Lease lease = worker.lease.value_or(Lease());
    if (lease.evaluation) {
      SendToShard(id, 0, [this, lease, seen = worker.seen] {
        if (!coordinator_.OnEvaluated(lease)) return;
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
      Respond(shard, actions);
    });
  }

  void SendToShard(int id, int shard, const Event& body) {
    ++outcome_.messages;
    const auto confirmed = shard == 0 ? workers_[id].rules.TakeConfirmed() : std::vector<int64_t>();
    workers_[id].to_shard[shard].emplace_back([this, confirmed, body] {
      for (const int64_t slot : confirmed) coordinator_.OnConfirmed(slot);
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
      for (const int64_t slot : actions.applied_slots) coordinator_.OnApplied(slot);
      coordinator_.TakeGrants(grants);
    }
    for (const auto& [id, request] : actions.answers) {
      const Hashes& versions = values_[request.chunk];
      const bool previous = request.version >= 0 && request.version + 2 == std::ssize(versions);
      const uint64_t value = versions[versions.size() - (previous ? 2 : 1)];
      SendToWorker(id, shard, grants, [this, id = id, request = request, value] {
        Worker& worker = workers_[id];
        if (worker.rules.OnAnswer(request.chunk, request.serial) && request.version != kNoVersion) {
          worker.weights[request.chunk] = value;
        }
      });
    }
    while (!grants.empty()) SendToWorker(grants.front().worker, 0, grants, [] {});
  }

  void SendToWorker(int id, int shard, std::vector<Coordinator::Grant>& grants, const Event& body) {
    ++outcome_.messages;
    std::vector<Lease> leases;
    std::erase_if(grants, [&](const Coordinator::Grant& grant) {
      if (grant.worker == id) leases.push_back(grant.lease);
      return grant.worker == id;
    });
    workers_[id].from_shard[shard].emplace_back([this, id, leases, body] {
      for (const Lease& lease : leases) workers_[id].rules.OnLease(lease);
      body();
    });
  }

  void Apply(int shard, const ShardRules::Update& update) {
    uint64_t value = values_[update.chunk].back();
    for (int64_t slot = update.first_slot; slot < update.first_slot + update.slots; ++slot) {
      value = RandomBits(value, gradients_[update.chunk].at(slot));
      outcome_.applied[update.chunk].push_back(slot);
    }
    values_[update.chunk].push_back(value);
    ShardRules::Actions actions;
    shards_[shard].OnUpdated(update, actions);
    Respond(shard, actions);
  }

  Scenario scenario_;
  std::mt19937_64 random_;
  Coordinator coordinator_;
  std::vector<ShardRules> shards_;
  std::deque<Worker> workers_;
  std::vector<Event> background_;  // happen in any order: updates, and news of crashes
  std::vector<Hashes> values_;     // by chunk, then by version
  std::vector<std::map<int64_t, uint64_t>> gradients_;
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
