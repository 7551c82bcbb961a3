#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "common/base/clock.h"
#include "common/telemetry/process_record.h"
#include "common/transport/transport.h"

namespace gradwire {

// Shard 0's list of the places in a job: who holds each, and in what state. A place that its holder
// has left is free for another.
class Roster {
 public:
  enum class State { kAbsent, kArrived, kWelcomed, kReady };

  struct Member {
    wire::Role role = wire::WORKER;
    int rank = 0;
    State state = State::kAbsent;
    uint32_t ticket = 0;
    wire::Hello hello;
    Route control;
    Route data;  // the front lane
    Route back_lane;
    WaitTimer silence;
    std::string device;  // a worker's kind of device, once it is welcomed
    int device_turn = 0;

    ProcessId id() const { return {role, rank, hello.host()}; }
    bool present() const { return state != State::kAbsent; }
    // "worker 1 (pid 4242 on node1)"
    std::string Describe() const;
  };

  Roster(int shards, int workers, uint64_t run_id = 0);

  // Gives the sender of a hello its place. Throws an InputError, for the sender, if it has none.
  Member& Admit(const Message& hello);
  // Whether the hello's place is held by one that has not been heard for `seconds`, and so may turn
  // out to be dead.
  bool MayComeFree(const wire::Hello& hello, double seconds);

  // Null if there is no such member.
  Member* ByControl(const Route& route);
  Member* ByRank(wire::Role role, uint32_t rank);

  std::span<Member> members() { return members_; }
  std::span<Member> followers() { return members().first(shards_ - 1); }
  std::span<Member> workers() { return members().subspan(shards_ - 1); }

  // How many have reached `state`.
  static int Count(State state, std::span<const Member> members);

  // The thread count at which no workers that share cores use more than there are.
  int FairThreads();

  // Gives a worker the first turn at that kind of device that no other on its host holds.
  void AssignDevice(Member& worker, const std::string& kind);

 private:
  Member& PlaceFor(const wire::Hello& hello);

  const int shards_;
  const uint64_t run_id_;
  std::vector<Member> members_;
};

}  // namespace gradwire
