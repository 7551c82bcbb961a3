#include "ps/rules/membership.h"

#include <algorithm>
#include <map>
#include <utility>

#include "common/base/error.h"
#include "common/base/text.h"
#include "common/config/job_config.h"
#include "common/wire/conversions.h"

namespace gradwire {

std::string Roster::Member::Describe() const {
  return fmt::format("{} (pid {} on {})", ProcessName(role, rank), hello.pid(),
                     Printable(hello.host()));
}

Roster::Roster(int shards, int workers, uint64_t run_id) : shards_(shards), run_id_(run_id) {
  for (int rank = 1; rank < shards; ++rank) members_.push_back({wire::PS, rank});
  for (int rank = 0; rank < workers; ++rank) members_.push_back({wire::WORKER, rank});
}

Roster::Member& Roster::Admit(const Message& hello) {
  const wire::Hello& said = hello.header.hello();
  if (hello.header.protocol() != kProtocolVersion || said.version() != GRADWIRE_VERSION) {
    throw InputError("ps 0 is gradwire " GRADWIRE_VERSION
                     " (protocol {}) and this is version {} "
                     "(protocol {}); run the same version on every host",
                     kProtocolVersion, Printable(said.version()), hello.header.protocol());
  }
  if (hello.header.job_id() != 0 || (said.run_id() != 0 && said.run_id() != run_id_)) {
    throw InputError(
        "ps 0 runs another job than the one this process joined; to go on with that one, start "
        "ps 0 with its --run_dir and --resume");
  }
  if (said.shards() != shards_) {
    throw InputError("--ps_hosts lists {} here but {} on ps 0; give every process the same list",
                     Counted(said.shards(), "shard"), shards_);
  }
  Member& member = PlaceFor(said);
  member.state = State::kArrived;
  member.hello = said;
  member.control = hello.route;
  member.silence.Restart();
  return member;
}

Roster::Member& Roster::PlaceFor(const wire::Hello& hello) {
  const auto free = std::find_if(workers().begin(), workers().end(),
                                 [](const Member& m) { return m.state == State::kAbsent; });
  const bool room = hello.role() == wire::WORKER && free != workers().end();
  if (hello.rank() < 0 && room) return *free;
  if (hello.rank() < 0) {
    throw InputError("the job already has its {}; raise --max_workers on ps 0 to train with more",
                     Counted(std::ssize(workers()), "worker"));
  }

  Member* place = ByRank(hello.role(), hello.rank());
  if (place == nullptr) {
    throw InputError(
        "the job has at most {}, so there is no {}; lower --task_index, which counts from 0",
        Counted(std::ssize(workers()), "worker"), ProcessName(hello.role(), hello.rank()));
  }
  // A worker that asked for no rank has not been told its own yet, so it can make way.
  if (place->state == State::kArrived && place->hello.rank() < 0 && room) {
    std::swap(*place, *free);
    std::swap(place->rank, free->rank);
  }
  if (place->state != State::kAbsent) {
    throw InputError("the job already has {}; give each process its own --task_index",
                     place->Describe());
  }
  return *place;
}

bool Roster::MayComeFree(const wire::Hello& hello, double seconds) {
  const auto doubtful = [&](Member& m) { return m.present() && m.silence.Waited() >= seconds; };
  if (hello.rank() < 0) return std::ranges::any_of(workers(), doubtful);
  Member* place = ByRank(hello.role(), hello.rank());
  return place != nullptr && doubtful(*place);
}

Roster::Member* Roster::ByControl(const Route& route) {
  const auto member = std::find_if(members_.begin(), members_.end(), [&](const Member& m) {
    return m.state != State::kAbsent && m.control == route;
  });
  return member != members_.end() ? &*member : nullptr;
}

Roster::Member* Roster::ByRank(wire::Role role, uint32_t rank) {
  const std::span<Member> group = role == wire::PS ? followers() : workers();
  const uint32_t index = role == wire::PS ? rank - 1 : rank;
  return index < group.size() ? &group[index] : nullptr;
}

int Roster::Count(State state, std::span<const Member> members) {
  return static_cast<int>(
      std::ranges::count_if(members, [&](const Member& m) { return m.state >= state; }));
}

void Roster::AssignDevice(Member& worker, const std::string& kind) {
  worker.device = kind;
  const auto holds_the_turn = [&](const Member& other) {
    return &other != &worker && other.state >= State::kWelcomed && other.device == kind &&
           other.hello.host() == worker.hello.host() && other.device_turn == worker.device_turn;
  };
  worker.device_turn = 0;
  while (std::ranges::any_of(workers(), holds_the_turn)) ++worker.device_turn;
}

int Roster::FairThreads() {
  std::map<std::string, int> sharing;
  std::map<std::string, int> on_host;  // a quota is a container's, which has a host name of its own
  for (const Member& worker : workers()) {
    if (!worker.present()) continue;
    ++sharing[worker.hello.core_set()];
    ++on_host[worker.hello.host()];
  }
  int threads = kMaxThreads;
  for (const Member& worker : workers()) {
    if (!worker.present()) continue;
    const wire::Hello& hello = worker.hello;
    threads = std::min(threads, hello.cores() / sharing[hello.core_set()]);
    if (hello.core_quota() < hello.cores()) {
      threads = std::min(threads, hello.core_quota() / on_host[hello.host()]);
    }
  }
  return std::max(threads, 1);
}

}  // namespace gradwire
