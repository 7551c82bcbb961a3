#include "ps/shard/parameter_store.h"

#include <algorithm>

#include <glog/logging.h>

#include "common/base/arithmetic.h"

namespace gradwire {

static_assert(std::atomic<uint64_t>::is_always_lock_free);
static_assert(ParameterStore::Loan::is_always_lock_free);

// Every change to a count of references is acquire-release. That orders a block's last read before
// the first write of whoever claims it next.

ParameterStore::Pin& ParameterStore::Pin::operator=(Pin&& other) noexcept {
  if (references_ != nullptr) references_->fetch_sub(1, std::memory_order_acq_rel);
  references_ = std::exchange(other.references_, nullptr);
  value_ = std::exchange(other.value_, nullptr);
  version_ = std::exchange(other.version_, -1);
  return *this;
}

ParameterStore::Pin::~Pin() {
  if (references_ != nullptr) references_->fetch_sub(1, std::memory_order_acq_rel);
}

ParameterStore::Pin ParameterStore::Pin::Share() const {
  references_->fetch_add(1, std::memory_order_acq_rel);
  Pin pin;
  pin.references_ = references_;
  pin.value_ = value_;
  pin.version_ = version_;
  return pin;
}

ParameterStore::ParameterStore(const Limits& limits, int64_t version)
    : block_stride_(DivideRoundingUp<size_t>(limits.block_floats, 16) * 16),  // whole cache lines
      heads_(limits.chunks),
      references_(limits.chunks + 2 * limits.threads + limits.kept_pins + limits.loans),
      loans_(limits.loans),
      values_(references_.size() * block_stride_) {
  CHECK_LE(references_.size(), size_t{1} << kBlockBits);
  for (int chunk = 0; chunk < limits.chunks; ++chunk) {
    heads_[chunk] = static_cast<uint64_t>(version) << kBlockBits | chunk;
    references_[chunk] = 1;
  }
}

ParameterStore::Pin ParameterStore::Read(int chunk) {
  while (true) {
    // Acquire: pairs with Publish(), so that the block's floats are visible.
    const uint64_t head = heads_[chunk].load(std::memory_order_acquire);
    const size_t block = head & ((1 << kBlockBits) - 1);
    references_[block].fetch_add(1, std::memory_order_acq_rel);
    Pin pin = PinOf(block, static_cast<int64_t>(head >> kBlockBits));
    // The block may have been replaced, freed and claimed before our reference counted. In that
    // case the count's ordering makes the new head visible here; a head never repeats.
    if (heads_[chunk].load(std::memory_order_acquire) == head) return pin;
  }
}

ParameterStore::Loan* ParameterStore::Lend(const Pin& pin) {
  for (Loan& loan : loans_) {
    References* unused = nullptr;
    if (loan.load(std::memory_order_relaxed) == nullptr &&
        loan.compare_exchange_strong(unused, pin.references_, std::memory_order_acq_rel)) {
      pin.references_->fetch_add(1, std::memory_order_acq_rel);
      return &loan;
    }
  }
  return nullptr;
}

void ParameterStore::EndLoan(Loan* loan) {
  // In this order, so that a loan counts against the limit for as long as it holds a block.
  loan->load(std::memory_order_acquire)->fetch_sub(1, std::memory_order_acq_rel);
  loan->store(nullptr, std::memory_order_release);
}

bool ParameterStore::AnyLoanIsOut() const {
  return std::ranges::any_of(
      loans_, [](const Loan& loan) { return loan.load(std::memory_order_acquire) != nullptr; });
}

uint64_t ParameterStore::HeadOf(const Pin& pin, int64_t version) const {
  return static_cast<uint64_t>(version) << kBlockBits |
         static_cast<uint64_t>(pin.references_ - references_.data());
}

ParameterStore::Pin ParameterStore::PinOf(size_t block, int64_t version) {
  Pin pin;
  pin.references_ = &references_[block];
  pin.value_ = BlockValue(block);
  pin.version_ = version;
  return pin;
}

// Takes the lowest free block: the pool's far end is then never touched, and takes no memory. A
// free block always exists, so a scan fails only if other threads have made progress during it.
ParameterStore::Pin ParameterStore::ClaimFreeBlock() {
  for (size_t block = 0;; block = (block + 1) % references_.size()) {
    uint32_t free = 0;
    if (references_[block].load(std::memory_order_relaxed) == 0 &&
        references_[block].compare_exchange_strong(free, 1, std::memory_order_acq_rel)) {
      return PinOf(block, -1);
    }
  }
}

bool ParameterStore::Publish(int chunk, const Pin& current, Pin& next) {
  uint64_t expected = HeadOf(current, current.version_);
  // Release: pairs with Read().
  if (!heads_[chunk].compare_exchange_strong(expected, HeadOf(next, current.version_ + 1),
                                             std::memory_order_acq_rel)) {
    return false;
  }
  next.references_ = nullptr;  // the claim's reference is now the head's
  current.references_->fetch_sub(1, std::memory_order_acq_rel);
  return true;
}

}  // namespace gradwire
