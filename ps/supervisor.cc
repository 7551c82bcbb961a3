#include "ps/supervisor.h"

#include <algorithm>
#include <set>
#include <utility>

#include <glog/logging.h>

#include "common/base/console.h"
#include "common/base/program.h"
#include "common/base/stop.h"
#include "common/base/text.h"
#include "common/transport/membership.h"
#include "common/wire/conversions.h"

namespace gradwire {

using State = Roster::State;

Supervisor::Supervisor(Socket& socket, RunRecorder& recorder, wire::JobSpec job,
                       const ProcessOptions& options)
    : socket_(socket),
      recorder_(recorder),
      job_(std::move(job)),
      options_(options),
      roster_(job_.config().servers(), job_.config().workers()),
      beat_(kBeatSeconds) {}

bool Supervisor::OnMessage(const Message& message) {
  const wire::Header& header = message.header;
  if (header.has_hello()) {
    OnHello(message);
    return true;
  }
  if (!header.has_beat() && !header.has_abort()) return false;
  Roster::Member* member = roster_.ByControl(message.route);
  if (member == nullptr) return true;

  member->silence.Restart();
  if (header.has_beat()) {
    // Until its welcome a worker's rank may still change.
    if (member->state != State::kArrived) recorder_.OnSample(member->id(), header.beat().sample());
    return true;
  }
  const Error error = FromWire(header.abort());
  // A stop that was meant for one process is a failure for the job.
  OnLeft(*member, IsStop(error) ? JobError("{} was {}; the job cannot go on without it",
                                           member->Describe(), error.what())
                                : Error(error.exit_status(),
                                        fmt::format("{}: {}", member->Describe(), error.what())));
  return true;
}

void Supervisor::OnHello(const Message& message) {
  if (roster_.ByControl(message.route) != nullptr) return;
  try {
    Roster::Member& member = roster_.Admit(message);
    LOG(INFO) << member.Describe() << " has come";
    if (member.role == wire::PS) Welcome(member);
    WelcomeWorkersIfAllHaveCome();
  } catch (const Error& refusal) {
    const wire::Hello& hello = message.header.hello();
    Say(fmt::format("Turned away pid {} on {} and told it: {}", hello.pid(),
                    Printable(hello.host()), refusal.what()));
    wire::Header header;
    *header.mutable_abort() = ToWire(refusal);
    socket_.SendTo(message.route, header);
  }
}

void Supervisor::Welcome(Roster::Member& member) {
  wire::Header header;
  header.mutable_welcome()->set_rank(member.rank);
  *header.mutable_welcome()->mutable_job() = job_;
  socket_.SendTo(member.control, header);
  member.state = State::kWelcomed;
  beat_ = Metronome(kBeatSeconds);  // at once, so that even the shortest job is sampled
}

// Workers wait for each other because their thread count depends on who shares a host, and for the
// shards because they watch every shard from the welcome on.
void Supervisor::WelcomeWorkersIfAllHaveCome() {
  if (!Roster::NamesBefore(State::kReady, roster_.further_shards()).empty()) return;
  if (!Roster::NamesBefore(State::kArrived, roster_.workers()).empty()) return;
  if (!job_.config().has_threads()) job_.mutable_config()->set_threads(roster_.FairThreads());
  for (Roster::Member& worker : roster_.workers()) {
    if (worker.state == State::kArrived) Welcome(worker);
  }
}

Roster::Member* Supervisor::Welcomed(wire::Role role, uint32_t rank) {
  Roster::Member* member = roster_.ByRank(role, rank);
  return member != nullptr && member->state >= State::kWelcomed ? member : nullptr;
}

void Supervisor::OnReady(Roster::Member& member, const Route& data) {
  member.state = State::kReady;
  member.data = data;
  WelcomeWorkersIfAllHaveCome();
  all_ready_ = Roster::NamesBefore(State::kReady, roster_.members()).empty();
}

void Supervisor::OnLeft(Roster::Member& member, const Error& error) {
  // Until its welcome a process has no part in the job, so it may be started again.
  if (member.state != State::kArrived) {
    member.state = State::kGone;
    throw Error(error);
  }
  Say(member.Describe() + " has left before the start");
  member.state = State::kAbsent;
}

void Supervisor::Watch() {
  if (!beat_.Due()) return;
  wire::Header beat;
  // It is normal that those who have come take a few seconds to load their data.
  constexpr double kSecondsToGetReady = 15;
  const bool all_came = Roster::NamesBefore(State::kArrived, roster_.members()).empty();
  if (!all_came || starting_.Waited() > kSecondsToGetReady) {
    beat.mutable_beat()->set_waiting_for(WaitingFor());
  }
  notice_.WaitingFor(beat.mutable_beat()->waiting_for());
  std::set<std::string> sampled = {options_.host_name};
  for (Roster::Member& member : roster_.members()) {
    if (!member.present()) continue;
    beat.mutable_beat()->set_sample_host(sampled.insert(member.hello.host()).second);
    beat.mutable_beat()->set_clock(Now());
    if (!socket_.SendTo(member.control, beat)) {
      OnLeft(member, JobError("{} closed its connection, so it has died or was killed; see its "
                              "output",
                              member.Describe()));
    } else if (member.silence.Waited() > job_.config().worker_timeout()) {
      OnLeft(member, JobError("{} has been silent for {:g} s; check that its host is up and "
                              "reachable, or raise --worker_timeout",
                              member.Describe(), job_.config().worker_timeout()));
    }
  }

  if (all_ready_) return;
  if (starting_.Waited() > options_.start_timeout) {
    if (const std::string warning = LoopbackWarning(options_.ps_hosts[0]); !warning.empty()) {
      throw JobError("waited {:g} s for {}; {}", options_.start_timeout, WaitingFor(), warning);
    }
    throw JobError(
        "waited {:g} s for {}; start every process with the same --ps_hosts and token, "
        "or raise --start_timeout",
        options_.start_timeout, WaitingFor());
  }
}

std::string Supervisor::WaitingFor() {
  if (all_ready_) return "";
  std::string absent = Roster::NamesBefore(State::kArrived, roster_.members());
  if (!absent.empty()) return absent;
  return Roster::NamesBefore(State::kReady, roster_.members()) + " to get ready";
}

void Supervisor::Dismiss(const std::optional<Error>& error) {
  constexpr double kSecondsForGoodbyes = 2;
  wire::Header header;
  if (!error) {
    header.mutable_finish();
  } else {
    *header.mutable_abort() =
        ToWire(IsStop(*error) ? JobError("ps 0 was {}", error->what()) : *error);
  }
  // Also to one that was given up for silent: it learns why when it wakes.
  for (Roster::Member& member : roster_.members()) {
    if (member.state == State::kAbsent) continue;
    if (!socket_.SendTo(member.control, header)) member.state = State::kGone;
  }

  const auto members = roster_.members();
  for (WaitTimer timer; timer.Waited() < kSecondsForGoodbyes; Socket::Wait({&socket_, 1})) {
    while (const auto message = socket_.Receive()) {
      Roster::Member* member = roster_.ByControl(message->route);
      const wire::Header& said = message->header;
      if (member == nullptr || !(said.has_goodbye() || said.has_beat())) continue;
      // A last heartbeat may have the end of the trace.
      ErrorFrom([&] {
        recorder_.OnSample(member->id(), said.has_beat() ? said.beat().sample() : said.goodbye());
      });
      if (said.has_goodbye()) member->state = State::kGone;
    }
    if (std::none_of(members.begin(), members.end(), [](const auto& m) { return m.present(); })) {
      return;
    }
  }
}

}  // namespace gradwire
