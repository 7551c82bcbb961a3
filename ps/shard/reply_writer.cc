#include "ps/shard/reply_writer.h"

#include <algorithm>
#include <utility>

#include "common/config/job_config.h"
#include "common/tensors/checksum.h"
#include "common/wire/conversions.h"

namespace gradwire {
namespace {

// A chunk's weights go with their checksum once in this many steps, each chunk at another step.
constexpr int64_t kStepsBetweenChecksums = 16;

Payload OutputGradientsOf(std::span<const ChunkFactors> slots, size_t rows) {
  size_t examples = 0;
  for (const ChunkFactors& slot : slots) examples += slot.examples;
  Payload all = Payload::Allocate(examples * rows);
  float* next = all.floats().data();
  for (const ChunkFactors& slot : slots)
    next = std::copy_n(slot.output_gradient.get(), slot.examples * rows, next);
  return all;
}

}  // namespace

ReplyWriter::ReplyWriter(const wire::JobSpec& job, std::span<const Chunk> chunks,
                         ParameterStore& store, int arrays)
    : plan_(PlanOf(job)),
      compression_(CompressionOf(job.config())),
      chunks_(chunks),
      store_(store),
      arrays_(arrays),
      strips_sent_(MaxWorkers(job.config())),
      last_step_(chunks.size()) {}

void ReplyWriter::OnStep(int chunk, int64_t version, std::vector<ChunkFactors> slots) {
  last_step_[chunk] = {version, std::move(slots)};
}

Reply& ReplyWriter::Write(const Recipient& recipient, int chunk, const ParameterStore::Pin& pin,
                          std::vector<Reply>& replies) {
  const Chunk& place = chunks_[chunk];
  const std::span<const float> weights(pin.value(), place.size);
  const Step& step = last_step_[chunk];
  Reply reply;
  reply.answer.set_version(pin.version());

  if (recipient.replicated_version == pin.version()) {
    reply.answer.set_form(wire::Answer::NONE);
  } else if (step.version == pin.version() && recipient.replicated_version == pin.version() - 1) {
    WriteStrips(recipient.worker, place, step, replies);
    reply.answer.set_form(wire::Answer::FACTORS);
    reply.weights = OutputGradientsOf(step.slots, place.rows());
    if ((step.version + chunk) % kStepsBetweenChecksums == 0)
      reply.answer.set_checksum(ChecksumOf(weights));
  } else if (place.factored() && !plan_.AppliesOnArrival()) {
    strips_sent_[recipient.worker].erase(place.first_tensor);  // it may be a new worker
    reply.answer.set_form(wire::Answer::STATE);
    reply.weights = Lend(pin, place.size * arrays_);
  } else if (recipient.shared != nullptr && recipient.shared->WriteWeights(place.offset, weights)) {
    reply.answer.set_form(wire::Answer::IN_PLACE);
    reply.answer.set_floats_in_place(place.size);
  } else if (compression_ == Compression::kBf16) {
    reply.answer.set_form(wire::Answer::BF16);
    reply.weights = PackBf16(weights);
  } else {
    reply.answer.set_form(wire::Answer::WEIGHTS);
    reply.weights = Lend(pin, place.size);
  }
  return replies.emplace_back(std::move(reply));
}

void ReplyWriter::WriteStrips(int worker, const Chunk& chunk, const Step& step,
                              std::vector<Reply>& replies) {
  int64_t& sent = strips_sent_[worker][chunk.first_tensor];
  if (std::exchange(sent, step.version) == step.version) return;
  int64_t slot = plan_.FirstSlot(step.version - 1);
  for (const ChunkFactors& factors : step.slots) {
    for (int index = 0; index < std::ssize(factors.strips); ++index) {
      replies.push_back(
          {.worker = worker,
           .lane = chunk.lane,
           .strip = StripOf(chunk.first_tensor, slot, index),
           .weights = Payload::Share(factors.strips[index],
                                     StripSize(chunk.inputs, index, factors.examples))});
    }
    ++slot;
  }
}

Payload ReplyWriter::Lend(const ParameterStore::Pin& pin, size_t size) {
  const std::span<const float> floats(pin.value(), size);
  ParameterStore::Loan* loan = store_.Lend(pin);
  if (loan == nullptr) return Payload::Copy(floats);
  const auto end_loan = [](void* /*data*/, void* hint) {
    ParameterStore::EndLoan(static_cast<ParameterStore::Loan*>(hint));
  };
  return Payload::Borrow(floats, end_loan, loan);
}

}  // namespace gradwire
