// Dynamic programming over time steps: Viterbi, beam-search backtracking, and CTC.

#include "dialects/paddle/ops/decoding.h"

#include "dialects/paddle/ops/segments.h"
#include "dialects/tensor/elementary.h"
#include "dialects/tensor/ops.h"

namespace pirogue::paddle {
namespace {

Term arg_max(const Term& x, int64_t axis) {
  return Term::build(tensor::kArgReduceOp, {x}, {{kKindAttr, Reduction::Max}, {kAxisAttr, axis}});
}

struct BestPath {
  Term score;  ///< [batch]
  Term tags;   ///< [batch, step], with zeros past the lengths.
};

/// For emissions[batch, step, tag] and transitions[from, to]. `first` and `last` are added at the ends of a sequence.
BestPath viterbi(const Term& emissions, const Term& lengths, const Term& transitions, const Term& first,
                 const Term& last) {
  const Term batch = emissions.size(0), steps = emissions.size(1), tags = emissions.size(2);
  const Term ends = with_count(lengths, batch, "there must be a length for each sequence").unsqueeze({1});
  const Terms start = {emissions.like(first).broadcast({batch, tags}), steps.filled({steps, batch, tags}, 0)};
  const Terms forward = repeat(steps, start, [&](const Term& step, const Terms& state) -> Terms {
    const Term moves = state[0].unsqueeze({2}) + transitions;
    const Term best =
        select(step == 0, state[0], moves.reduce(Reduction::Max, {1}).squeeze({1})) + emissions.take(step, 1);
    const Term is_live = step < max(ends, 1);
    return {select(is_live, best, state[0]),
            state[1].with_row(step, select(is_live, arg_max(moves, 1).squeeze({1}), emissions.places(2)))};
  });
  const Term scores = forward[0] + select(ends > 0, emissions.like(last), 0);
  const Terms end = {arg_max(scores, 1), steps.filled({steps, batch, 1}, 0)};
  const Terms backward = repeat(steps, end, [&](const Term& done, const Terms& state) -> Terms {
    const Term step = steps - 1 - done;
    return {forward[1].take(step).take_in_rows(state[0]), state[1].with_row(step, select(step < ends, state[0], 0))};
  });
  return {scores.reduce(Reduction::Max, {1}).flatten(), backward[1].squeeze({2}).transpose({1, 0})};
}

Values viterbi_decode(Lowering& l) {
  const Term x = term(l, "Input", 3), transitions = term(l, "Transition", 2), tags = x.size(2);
  const Term lengths = checked_lengths(l, "Length", x.size(1));
  const BestPath best = l.flag("include_bos_eos_tag")
                            ? viterbi(x, lengths, transitions, transitions.take(tags - 1), transitions.take(tags - 2))
                            : viterbi(x, lengths, transitions, 0, 0);
  return {best.score, best.tags.slice(1, 0, lengths.largest())};
}

Values crf_decoding(Lowering& l) {
  const Term table = term(l, "Transition", 2);
  const auto decode = [&](const Term& x, const Term& lengths) {
    return viterbi(x, lengths, table.from(0, 2), table.take(0), table.take(1)).tags;
  };
  // Given labels, the result says where the path is right.
  const auto label = optional_term(l, "Label");
  const auto is_right = [&](const Term& path) { return path == path.like(label->reshape({path.shape()})); };
  if (l.optional_input("Length")) {
    const Term x = term(l, "Emission", 3), lengths = checked_lengths(l, "Length", x.size(1)), path = decode(x, lengths);
    return {label ? path.like(is_right(path) & (x.places(1) < lengths.unsqueeze({1}))) : path,
            offsets_or_none(l, "Emission")};
  }
  const Segments segments = Segments::of(l, "Emission");
  const Term padded = segments.pad(term(l, "Emission", 2), segments.lengths().largest());
  const Term path = segments.unpad(decode(padded, segments.lengths())).unsqueeze({1});
  return {label ? path.like(is_right(path)) : path, segments.offsets()};
}

Values gather_tree(Lowering& l) {
  const Term ids = term(l, "Ids", 3), parents = term(l, "Parents", 3).cast(DType::I64), steps = ids.size(0);
  const Terms end = {ids.filled({ids.shape()}, 0), ids.places(2).broadcast(ids.sizes(1))};
  return {repeat(steps, end, [&](const Term& done, const Terms& state) -> Terms {
    const Term step = steps - 1 - done;
    const Term beams = state[1].checked((state[1] >= 0) & (state[1] < ids.size(2)), "a parent is not among the beams");
    return {state[0].with_row(step, ids.take(step).take_in_rows(beams)), parents.take(step).take_in_rows(beams)};
  })[0]};
}

/// Shifts a matrix right by `distance` columns, filling with `filler`.
Term shifted(const Term& x, int64_t distance, double filler) {
  return concat({x.filled({x.size(0), distance}, filler), x}, 1).slice(1, 0, x.size(1));
}

/// The indices of the tokens that CTC alignment keeps.
Term aligned_indices(Lowering& l, const Term& tokens, const Segments& segments) {
  const Term is_token = tokens != l.integer("blank");
  if (!l.flag("merge_repeated")) return is_token.true_places();
  const Term previous = select(segments.positions() == 0, -1, shifted(tokens.unsqueeze({0}), 1, -1).flatten());
  return (is_token & (tokens != previous)).true_places();
}

Values ctc_align(Lowering& l) {
  const Term x = term(l, "Input", 2);
  if (l.optional_input("InputLength")) {
    const Segments segments = Segments::of_lengths(checked_lengths(l, "InputLength", x.size(1)));
    const Term tokens = segments.unpad(x), indices = aligned_indices(l, tokens, segments);
    const Segments left = segments.keeping(indices);
    return {left.pad(tokens.take(indices), x.size(1), l.integer("padding_value")), offsets_or_none(l, "Input"),
            x.like(left.lengths()).unsqueeze({1})};
  }
  const Segments segments = Segments::of(l, "Input");
  const Term tokens = x.reshape({x.size(0)}), indices = aligned_indices(l, tokens, segments);
  const Segments left = segments.keeping(indices);
  // When nothing is left, Paddle gives [[-1]].
  const Term result = with_extra_row(tokens.take(indices), -1).slice(0, 0, max(indices.size(0), 1));
  return {result.unsqueeze({1}), left.offsets(), x.like(left.lengths()).unsqueeze({1})};
}

/// log(0), but finite when a few are added.
constexpr double kImpossible = -1e30;

/// For logits[batch, step, class] and labels[batch, token]. A label that is too long for its steps costs 0.
Term ctc_loss(const Term& logits, const Term& steps, const Term& labels, const Term& lengths, int64_t blank) {
  const Term centred = logits - logits.reduce(Reduction::Max, {2}),
             log_p = centred - log(exp(centred).reduce(Reduction::Sum, {2}));
  const Term ends = lengths.unsqueeze({1}) * 2, indices = labels.iota(labels.size(1) * 2 + 1);
  // The label with a blank before, between and after its tokens.
  const Term tokens = concat({labels, labels.filled({labels.size(0), 1}, 0)}, 1).take(indices / 2, 1);
  Term spread = select((indices % 2 == 1) & (indices < ends), tokens, blank);
  spread = spread.checked((spread >= 0) & (spread < logits.size(2)), "a label or the blank is not among the classes");
  const Term may_skip = (spread != blank) & (spread != shifted(spread, 2, static_cast<double>(blank)));
  const Term start = select(indices == 0, logits.like(0), kImpossible).broadcast({spread.shape()});
  const Term paths = repeat(logits.size(1), {start}, [&](const Term& step, const Terms& state) -> Terms {
    const Term skipping = select(may_skip, shifted(state[0], 2, kImpossible), kImpossible);
    const Term arriving = log_add_exp(log_add_exp(state[0], shifted(state[0], 1, kImpossible)), skipping);
    return {select(step < steps.unsqueeze({1}), arriving + log_p.take(step, 1).take_in_rows(spread), state[0])};
  })[0];
  const Term total = log_add_exp(paths, shifted(paths, 1, kImpossible)).take_in_rows(ends);
  return select(total < kImpossible / 2, 0, 0 - total);
}

// `norm_by_times` scales only the gradient.
Values warpctc(Lowering& l) {
  const int64_t blank = l.integer("blank");
  const Term labels = term(l, "Label").cast(DType::I64);
  if (l.optional_input("LogitsLength")) {
    const Term logits = term(l, "Logits", 3).transpose({1, 0, 2});
    return {ctc_loss(logits, checked_lengths(l, "LogitsLength", logits.size(1)), labels.with_rank(2),
                     checked_lengths(l, "LabelLength", labels.size(1)), blank)};
  }
  const Segments steps = Segments::of(l, "Logits"), tokens = Segments::of(l, "Label");
  return {ctc_loss(steps.pad(term(l, "Logits", 2), steps.lengths().largest()), steps.lengths(),
                   tokens.pad(labels.flatten(), tokens.lengths().largest()), tokens.lengths(), blank)};
}

}  // namespace

Rows decoding_rows() {
  return {
      {"viterbi_decode",
       {"Input", "Transition", "Length"},
       {"Scores", "Path"},
       {{"include_bos_eos_tag", true}},
       viterbi_decode},
      {"crf_decoding",
       {"Emission", "Transition", "Emission.lod", "Length", "Label"},
       {"ViterbiPath", "ViterbiPath.lod"},
       {},
       crf_decoding,
       {"(Emission, Transition, Label?, Length?)"}},
      {"gather_tree", {"Ids", "Parents"}, {"Out"}, {}, gather_tree},
      {"ctc_align",
       {"Input", "Input.lod", "InputLength"},
       {"Output", "Output.lod", "OutputLength"},
       {{"blank", 0}, {"merge_repeated", true}, {"padding_value", 0}},
       ctc_align,
       {"(Input, InputLength?)"}},
      {"warpctc",
       {"Logits", "Label", "LogitsLength", "LabelLength", "Logits.lod", "Label.lod"},
       {"Loss"},
       {{"blank", 0}},
       warpctc,
       {"(Logits, Label, LogitsLength?, LabelLength?) {norm_by_times~false} -> Loss, _", "-> WarpCTCGrad"}},
  };
}

}  // namespace pirogue::paddle
