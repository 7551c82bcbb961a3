// A shard for a user's program: it serves the tables that the ranks declare. Shard 0 also keeps the
// ranks' calls in step, and passes on broadcasts.
#include <sys/resource.h>

#include <algorithm>
#include <utility>

#include "common/base/program.h"
#include "common/base/stop.h"
#include "common/base/text.h"
#include "common/wire/conversions.h"
#include "ps/rules/call_order.h"
#include "ps/server.h"
#include "ps/table_set.h"

namespace gradwire {
namespace {

class ProgramServer {
 public:
  ProgramServer(const ProcessOptions& options, FileDescriptor listener, int ranks)
      : shard_(options.task_index.value_or(0)),
        tables_(shard_, static_cast<int>(options.ps_hosts.size()), ranks),
        transport_(options.credentials),
        socket_(Socket::Listen(transport_, std::move(listener))),
        order_(ranks),
        members_(ranks) {}

  // It has no deadline of its own, as ranks may compute for any time: they have, and the launcher
  // ends it with them.
  void Run() {
    for (PeriodicTimer beat(kSecondsBetweenBeats); !std::ranges::all_of(members_, &Member::gone);) {
      ThrowIfStopped();
      std::optional<Message> message = socket_.Receive();
      if (!message) {
        Socket::Wait({&socket_, 1}, tables_.descriptor());
      } else if (const std::optional<Error> error = ErrorFrom([&] { OnMessage(*message); })) {
        Fail(ToWire(*error));
      }
      tables_.SendReplies(socket_);
      // Only with nothing unread, or a rank that has said goodbye might be taken for dead.
      if (!message) BuryClosed();
      if (beat.Due()) Beat();
      if (order_.failure()) Fail(*order_.failure());
    }
  }

 private:
  static constexpr double kSecondsBetweenBeats = 0.25;

  struct Member {
    Route control;  // empty until it has come
    bool closed = false;
    bool gone = false;
  };

  void OnMessage(Message& message) {
    const wire::Header& header = message.header;
    if (header.has_hello()) return OnHello(message);
    if (!transport_.IsOurs(header) || header.rank() >= members_.size()) return;
    const auto rank = static_cast<int>(header.rank());
    if (header.has_request() && !failure_) tables_.OnRequest(message);
    if (message.route != members_[rank].control) return;
    if (header.has_piece()) tables_.Load(message);
    if (header.has_call()) OnCall(rank, header.call(), std::move(message.payload));
  }

  void OnHello(const Message& message) {
    const wire::Hello& hello = message.header.hello();
    const std::optional<Error> refusal = ErrorFrom([&] {
      if (message.header.protocol() != kProtocolVersion) {
        throw InputError("the program has gradwire {} and the server " GRADWIRE_VERSION
                         " of another protocol; install one version for both",
                         Printable(hello.version()));
      }
      if (hello.rank() < 0 || hello.rank() >= std::ssize(members_))
        throw InputError("the job has no rank {}; start the program with gradwire run",
                         hello.rank());
      if (!members_[hello.rank()].control.empty())
        throw InputError(
            "rank {} has connected before; connect once, from one process of each rank",
            hello.rank());
    });
    wire::Header answer;
    answer.mutable_done();
    if (refusal || failure_) *answer.mutable_abort() = refusal ? ToWire(*refusal) : *failure_;
    if (!refusal) members_[hello.rank()].control = message.route;
    socket_.SendTo(message.route, answer);
  }

  void OnCall(int rank, const wire::Call& call, Payload payload) {
    const Route& caller = members_[rank].control;
    wire::Header answer;
    answer.mutable_done();
    switch (call.kind()) {
      case wire::Call::LEAVE:
        members_[rank].gone = true;
        [[fallthrough]];
      case wire::Call::DECLARE:
      case wire::Call::BARRIER:
      case wire::Call::BROADCAST:
      case wire::Call::STEP:
      case wire::Call::NEED:
        if (order_.OnCall(rank, call)) TellAll(answer);
        return;
      case wire::Call::BYTES:
        return PassOn(rank, std::move(payload));
      case wire::Call::RELEASE:
        return tables_.Release(call.table(), rank);
      case wire::Call::PROGRESS:
        return order_.OnProgress(rank, call);
      case wire::Call::OPEN:
        tables_.Open(call.table(), call.declared());
        break;
      case wire::Call::FETCH:
        SendOptimizerState(caller, call.table());
        break;
      case wire::Call::COMPARE:
        order_.OnCompare(rank, call);
        if (order_.failure()) return;  // which is its answer
        break;
      case wire::Call::BEHIND:
        answer.mutable_call()->set_kind(wire::Call::BEHIND);
        answer.mutable_call()->set_amount(order_.CountBehind(rank, call));
        break;
      default:
        return;
    }
    socket_.SendTo(caller, answer);
  }

  void SendOptimizerState(const Route& route, uint32_t table) {
    wire::Header header;
    for (Piece& piece : tables_.CopyOptimizerState(table)) {
      *header.mutable_piece() = piece.about;
      socket_.SendTo(route, header, std::move(piece.values));
    }
  }

  void PassOn(int root, Payload bytes) {
    wire::Header header;
    header.mutable_call()->set_kind(wire::Call::BYTES);
    const size_t size = bytes.size();
    const std::shared_ptr<const float> shared = std::move(bytes).ToShared();
    for (int rank = 0; rank < std::ssize(members_); ++rank) {
      if (rank != root && !members_[rank].control.empty())
        socket_.SendTo(members_[rank].control, header, Payload::Share(shared, size));
    }
  }

  // A send is the only way to learn that a connection has closed.
  void Beat() {
    wire::Header header;
    for (int rank = 0; rank < std::ssize(members_); ++rank) {
      Member& member = members_[rank];
      if (member.control.empty() || member.gone) continue;
      header.mutable_beat()->set_waiting_for(order_.AwaitedBy(rank));
      member.closed = !socket_.SendTo(member.control, header);
    }
    tables_.FreeUnused();
  }

  void BuryClosed() {
    for (int rank = 0; rank < std::ssize(members_); ++rank) {
      if (members_[rank].closed && !std::exchange(members_[rank].gone, true) && shard_ == 0)
        order_.OnGone(rank);
    }
  }

  void Fail(const wire::Abort& reason) {
    if (failure_) return;
    wire::Header header;
    *header.mutable_abort() = failure_.emplace(reason);
    TellAll(header);
  }

  void TellAll(wire::Header& header) {
    for (const Member& member : members_) {
      if (!member.control.empty()) socket_.SendTo(member.control, header);
    }
  }

  const int shard_;
  TableSet tables_;
  Transport transport_;
  Socket socket_;
  CallOrder order_;  // other shards hear only of leaves
  std::vector<Member> members_;
  std::optional<wire::Abort> failure_;
};

}  // namespace

void RunProgramServer(const ProcessOptions& options, FileDescriptor listener, int ranks) {
  // Each table has connections of its own from every rank.
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
  ProgramServer(options, std::move(listener), ranks).Run();
}

}  // namespace gradwire
