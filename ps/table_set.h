#pragma once

#include <array>
#include <map>
#include <memory>
#include <set>
#include <vector>

#include "common/base/file_descriptor.h"
#include "common/transport/transport.h"
#include "ps/shard/dense_table.h"

namespace gradwire {

// One shard's part of each table of a user's program. It must outlive the transport, whose queues
// borrow from it.
class TableSet {
 public:
  TableSet(int shard, int shards, int ranks);

  // These throw an Error for what no client of this job would send. A table is opened only once.
  void Open(uint32_t table, const wire::JobSpec& declared);
  void Load(Message& piece);
  void OnRequest(Message& request);
  std::vector<Piece> CopyOptimizerState(uint32_t table);
  void Release(uint32_t table, int rank);

  // Readable when an update on another thread has ended.
  int descriptor() const { return updates_.get(); }
  void SendReplies(Socket& socket);
  // Frees ended ranks' shared memory, and the tables that every rank has released.
  void FreeUnused();

 private:
  struct Served {
    std::unique_ptr<Shard> shard;
    std::vector<std::array<Route, kLanes>> routes;  // by rank
    std::set<int> released_by;
  };

  Served& Find(uint32_t table);

  const int shard_;
  const int shards_;
  const int ranks_;
  Trace no_trace_;
  FileDescriptor updates_;
  std::map<uint32_t, Served> tables_;
  wire::Header outgoing_;
};

}  // namespace gradwire
