// Setting some of the training examples aside.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "data/core/dataset.h"

namespace gradwire {

// Which examples go where follows from these and their count alone. The test examples do not depend
// on the validation share.
struct HoldOut {
  enum Use : uint8_t { kTraining, kValidation, kTest };

  double test_share = 0;
  double validation_share = 0;
  uint64_t seed = 0;
  // By example, where the data itself says what each is for. Its reader fills this in.
  std::vector<Use> marked;

  bool Marks(Use use) const;
  // By example. A share is drawn from the training examples, unless some are marked for that use.
  // One above 0 gets at least one, unless that would leave none to train on.
  std::vector<Use> UsesOf(int64_t examples) const;
};

// Those of `all` with that use, in their order. Null if there are none; `all` if there are no
// others.
std::shared_ptr<const Dataset> PartOf(std::shared_ptr<const Dataset> all,
                                      const std::vector<HoldOut::Use>& uses, HoldOut::Use use);

// `data` in a fixed shuffled order if it looks sorted by class or comes in runs of one, so that its
// first examples are a fair sample. Otherwise `data` itself. The fingerprint stays the same.
// Version 1 heeded only labels that rise or fall.
std::shared_ptr<const Dataset> Unsorted(std::shared_ptr<const Dataset> data,
                                        bool as_version_1 = false);

// Whether both hold the same examples with the same labels, in any order. It reads them all if they
// are equally many and their fingerprints differ.
bool HoldSameExamples(const Dataset& a, const Dataset& b);

// How many of `data` are also in `other`, with the same label. 0 if the two are too large to
// compare in a moment, or not in memory.
int64_t CountSharedExamples(const Dataset& data, const Dataset& other);

}  // namespace gradwire
