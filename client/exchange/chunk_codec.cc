#include "client/exchange/chunk_codec.h"

#include <algorithm>
#include <utility>

#include "common/base/clock.h"
#include "common/job/limits.h"
#include "common/wire/conversions.h"
#include "common/wire/table.h"

namespace gradwire {
namespace {

Payload OutputGradientOf(const Chunk& chunk, const Factors& factors) {
  Payload rows = Payload::Allocate(static_cast<size_t>(factors.examples) * chunk.rows());
  for (ptrdiff_t example = 0; example < factors.examples; ++example) {
    std::copy_n(factors.output_gradient + example * factors.outputs + chunk.first_row, chunk.rows(),
                &rows.floats()[example * chunk.rows()]);
  }
  return rows;
}

// Top-k must not delay statistics or counts. A program does not mark them, but they are small.
bool IsSentWhole(const wire::JobSpec& job, const TensorSpec& tensor) {
  constexpr size_t kSmall = 2 * kMaxTensors;
  return tensor.statistic || (job.config().model() == kUsersProgram && tensor.size() <= kSmall);
}

std::vector<std::vector<uint32_t>> PositionsOfStatistics(const wire::JobSpec& job,
                                                         std::span<const Chunk> chunks) {
  std::vector<std::vector<uint32_t>> positions(chunks.size());
  size_t chunk = 0;
  for (size_t offset = 0; const TensorSpec& tensor : TensorsOf(job)) {
    const size_t end = offset + tensor.size();
    for (size_t at = IsSentWhole(job, tensor) ? offset : end; at < end; ++at) {
      while (at >= chunks[chunk].offset + chunks[chunk].size) ++chunk;
      positions[chunk].push_back(static_cast<uint32_t>(at - chunks[chunk].offset));
    }
    offset = end;
  }
  return positions;
}

}  // namespace

ChunkCodec::ChunkCodec(const wire::JobSpec& job, ParameterArrays& arrays)
    : arrays_(arrays),
      chunks_(arrays.chunks()),
      replicates_(!PlanOf(job).AppliesOnArrival()),
      compression_(CompressionOf(job.config())),
      top_share_(job.config().topk()),
      replica_(job, arrays.shard_map(), arrays.values()),
      residual_(compression_ == Compression::kTopK ? arrays.gradient().size() : 0),
      statistics_(PositionsOfStatistics(job, chunks_)),
      attached_(job.config().servers()) {}

Payload ChunkCodec::Encode(wire::Request& request, const Factors& factors) {
  const Chunk& chunk = chunks_[request.chunk()];
  const wire::SharedFile* offer = arrays_.OfferFor(request.chunk());
  request.set_replicated(replica_.Holds(request.chunk()));
  if (offer != nullptr) {
    *request.mutable_shared() = *offer;
    request.set_sent_at(Now());
  }

  if (request.slot() == kNoSlot) return {};
  if (chunk.factored()) return OutputGradientOf(chunk, factors);
  const std::span<const float> gradient = chunk.Of(arrays_.gradient());
  if (compression_ == Compression::kBf16) return PackBf16(gradient);
  if (compression_ == Compression::kTopK)
    return PackTopK(gradient, chunk.Of(residual_.span()), top_share_, statistics_[request.chunk()]);
  if (offer == nullptr || !attached_[arrays_.shard_map().OwnerOf(request.chunk())])
    return Payload::Borrow(gradient);
  request.set_floats_in_place(gradient.size());
  return {};
}

bool ChunkCodec::Decode(const wire::Answer& answer, Payload payload) {
  const Chunk& chunk = chunks_[answer.chunk()];
  const std::span<float> weights = chunk.Of(arrays_.weights());
  switch (answer.form()) {
    case wire::Answer::NONE:
      return true;
    case wire::Answer::WEIGHTS:
      if (payload.size() != weights.size()) return false;
      std::ranges::copy(payload.floats(), weights.begin());
      return true;
    case wire::Answer::BF16:
      return UnpackBf16(payload.floats(), weights);
    case wire::Answer::IN_PLACE:
      attached_[arrays_.shard_map().OwnerOf(answer.chunk())] = true;
      return true;
    case wire::Answer::STATE:
      return replica_.OnState(answer.chunk(), payload.floats());
    case wire::Answer::FACTORS:
      return replica_.OnFactors(answer, std::move(payload));
    default:
      return false;
  }
}

}  // namespace gradwire
