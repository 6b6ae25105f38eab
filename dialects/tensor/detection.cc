#include <limits>

#include "dialects/tensor/operand_checks.h"
#include "dialects/tensor/ops.h"

namespace pirogue::tensor {
namespace {

void infer_suppress(Inference& c) {
  c.attr(kSuppressionAttr);  // fails on an unknown spelling
  const DType dtype = float_tensor(c, 0).dtype();
  const Dim any = Dim::unknown();
  const Dims scores = dims_fitting(c, 1, dtype, {any, any}), boxes = dims_fitting(c, 0, dtype, {scores[0], any, 4});
  if (provably_different(boxes[1], 1) && provably_different(boxes[1], scores[1])) {
    fail("the boxes {} do not fit the scores {}", c.tensor(0), c.tensor(1));
  }
  const Dim offsets = dims_fitting(c, 2, DType::I64, {any})[0];
  if (offsets == 0) fail("there are no offsets");
  const int64_t keep = c.attr(kKeepAttr);
  const Dim capacity = keep < 0 ? product(scores) : min(product(scores), (offsets - 1) * keep);
  c.add_result(Type::tensor(DType::I64, {capacity}));
  c.add_result(Type::tensor(dtype, {capacity}));
  c.add_result(Type::tensor(DType::I64, {offsets}));
}

}  // namespace

void add_detection_ops(Dialect& dialect) {
  dialect.ops.push_back(
      {.name = kSuppressOp,
       .operands = 3,
       .attrs = {{kSuppressionAttr, Suppression::Greedy},
                 {kScoreAboveAttr, -std::numeric_limits<double>::infinity()},
                 {kCandidatesAttr, -1},
                 {kKeepAttr, -1},
                 {kSkippedClassAttr, -1},
                 {kPixelsAttr, false},
                 {kOverlapAttr, 0.5},
                 {kDropUndefinedAttr, true},
                 {kEtaAttr, 1.0},
                 {kSigmaAttr, 2.0},
                 {kDecayedAboveAttr, 0.0}},
       .infer = infer_suppress,
       .is_sensitive = always,
       .operand_names = {"boxes", "scores", "offsets"},
       .summary = "Non-maximum suppression of `boxes[row, 1 or class, (left, top, right, bottom)]` by `scores[row, "
                  "class]`; the offsets cut the rows into images. In each image and each class but `skipped_class`, "
                  "the best `candidates` above `score_above` are taken in order. The kind greedy drops one whose "
                  "overlap with a kept one is above `overlap`, or with `drop_undefined` is 0 / 0; each one kept "
                  "multiplies that limit by `eta` while it is above 1/2. The kinds linear and gaussian lower the "
                  "scores as Matrix NMS does, and drop those no longer above `decayed_above`. An image keeps its best "
                  "`keep`. A negative count means all. With `pixels`, a box includes its right and bottom edge. Gives "
                  "the flat indices in `scores` that are kept, best first in each image; their scores; and their "
                  "offsets. The first two are padded with zeros to the most that could be kept."});
}

}  // namespace pirogue::tensor
