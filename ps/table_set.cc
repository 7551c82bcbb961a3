#include "ps/table_set.h"

#include <sys/epoll.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "common/wire/table.h"
#include "ps/server.h"

namespace gradwire {
namespace {

Error Unfit(const char* what) {
  return JobError(
      "a server was sent {} that does not fit its table; run one version of gradwire everywhere",
      what);
}

}  // namespace

TableSet::TableSet(int shard, int shards, int ranks)
    : shard_(shard), shards_(shards), ranks_(ranks), updates_(epoll_create1(EPOLL_CLOEXEC)) {}

void TableSet::Open(uint32_t table, const wire::JobSpec& declared) {
  if (tables_.contains(table)) return;
  const auto in_use = [](const auto& numbered) { return numbered.second.released_by.empty(); };
  if (std::ranges::count_if(tables_, in_use) > kMaxTables) throw Unfit("a declaration");
  CheckTable(declared, ranks_, shards_);
  auto shard = std::make_unique<Shard>(declared, shard_, UpdateThreads(), no_trace_);
  epoll_event readable{.events = EPOLLIN};
  if (epoll_ctl(updates_.get(), EPOLL_CTL_ADD, shard->descriptor(), &readable) != 0)
    throw JobError("a server cannot watch another table ({}); raise the limit with ulimit -n",
                   ErrnoText(errno));
  tables_[table] = {std::move(shard), std::vector<std::array<Route, kLanes>>(ranks_)};
}

TableSet::Served& TableSet::Find(uint32_t table) {
  const auto found = tables_.find(table);
  if (found == tables_.end()) throw Unfit("a message");
  return found->second;
}

void TableSet::Load(Message& piece) {
  if (!Find(piece.header.table()).shard->Load({piece.header.piece(), std::move(piece.payload)}))
    throw Unfit("a value");
}

void TableSet::OnRequest(Message& request) {
  const wire::Header& header = request.header;
  Served& table = Find(header.table());
  if (!table.shard->OnRequest(static_cast<int>(header.rank()), header.request(),
                              std::move(request.payload)))
    throw Unfit("a request");
  table.routes[header.rank()][table.shard->chunks()[header.request().chunk()].lane] = request.route;
}

std::vector<Piece> TableSet::CopyOptimizerState(uint32_t table) {
  return Find(table).shard->CopyOptimizerState();
}

void TableSet::Release(uint32_t table, int rank) {
  Find(table).released_by.insert(rank);
  FreeUnused();
}

void TableSet::SendReplies(Socket& socket) {
  for (auto& [number, table] : tables_) {
    table.shard->FinishUpdates();
    for (Reply& reply : table.shard->output().replies) {
      reply.SetBodyOf(outgoing_);
      socket.SendTo(table.routes[reply.worker][reply.lane], outgoing_, std::move(reply.weights));
    }
    table.shard->output().Clear();
  }
}

void TableSet::FreeUnused() {
  std::erase_if(tables_, [&](const auto& numbered) {
    const Served& table = numbered.second;
    return std::ssize(table.released_by) == ranks_ && table.shard->at_rest() &&
           table.shard->output().replies.empty() && !table.shard->lends();
  });
  for (auto& [number, table] : tables_) table.shard->ForgetEndedWorkers();
}

}  // namespace gradwire
