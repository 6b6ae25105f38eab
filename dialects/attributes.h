#pragma once

#include <array>

#include "pir/names.h"

/// The attributes of the built-in ops. Each op's definition says what they mean to it. Those of `paddle` ops are
/// Paddle's own, and are named in its table.
namespace pirogue {

/// How two elements are combined. `Set` keeps the second.
enum class Reduction : uint8_t { Sum, Mean, Prod, Min, Max, Set };
enum class CellKind : uint8_t { Lstm, Gru, Tanh, Relu };
enum class Interpolation : uint8_t { Linear, Cubic };
/// Which points of the input's and the output's pixels coincide.
enum class Alignment : uint8_t { Starts, Centres, Corners };
enum class Suppression : uint8_t { Greedy, Linear, Gaussian };
enum class Distribution : uint8_t { Uniform, Normal };

constexpr auto spellings(Reduction) { return std::array{"sum", "mean", "prod", "min", "max", "set"}; }
constexpr auto spellings(CellKind) { return std::array{"lstm", "gru", "tanh", "relu"}; }
constexpr auto spellings(Interpolation) { return std::array{"linear", "cubic"}; }
constexpr auto spellings(Alignment) { return std::array{"starts", "centres", "corners"}; }
constexpr auto spellings(Suppression) { return std::array{"greedy", "linear", "gaussian"}; }
constexpr auto spellings(Distribution) { return std::array{"uniform", "normal"}; }

inline constexpr AttrKey<Reduction> kKindAttr("kind");
inline constexpr AttrKey<CellKind> kCellAttr("cell");
inline constexpr AttrKey<Interpolation> kInterpolationAttr("kind");
inline constexpr AttrKey<Alignment> kAlignAttr("align");
inline constexpr AttrKey<Suppression> kSuppressionAttr("kind");
inline constexpr AttrKey<Distribution> kDistributionAttr("kind");

inline constexpr AttrKey<bool> kAlignedAttr("aligned");
inline constexpr AttrKey<bool> kAlignCornersAttr("align_corners");
inline constexpr AttrKey<bool> kApproximateAttr("approximate");
inline constexpr AttrKey<bool> kBiasFillsAttr("bias_fills");
inline constexpr AttrKey<bool> kCausalAttr("causal");
inline constexpr AttrKey<bool> kCountPadsAttr("count_pads");
inline constexpr AttrKey<bool> kDropUndefinedAttr("drop_undefined");
inline constexpr AttrKey<bool> kDropsNanAttr("drops_nan");
inline constexpr AttrKey<bool> kExclusiveAttr("exclusive");
inline constexpr AttrKey<bool> kHalfToEvenAttr("half_to_even");
inline constexpr AttrKey<bool> kInt8ActivationsAttr("int8_activations");
inline constexpr AttrKey<bool> kInterleavedAttr("interleaved");
inline constexpr AttrKey<bool> kLargestAttr("largest");
inline constexpr AttrKey<bool> kLenientAttr("lenient");
inline constexpr AttrKey<bool> kMayBeZeroAttr("may_be_zero");
inline constexpr AttrKey<bool> kMultipliesAttr("multiplies");
inline constexpr AttrKey<bool> kNegativeWrapsAttr("negative_wraps");
inline constexpr AttrKey<bool> kOfSizesAttr("of_sizes");
inline constexpr AttrKey<bool> kOnlyOnesAttr("only_ones");
inline constexpr AttrKey<bool> kPairsFitAttr("pairs_fit");
inline constexpr AttrKey<bool> kPartialAttr("partial");
inline constexpr AttrKey<bool> kPixelsAttr("pixels");
inline constexpr AttrKey<bool> kReverseAttr("reverse");
inline constexpr AttrKey<bool> kRightAttr("right");
inline constexpr AttrKey<bool> kRoundUpAttr("round_up");
inline constexpr AttrKey<bool> kSamePaddingAttr("same_padding");
inline constexpr AttrKey<bool> kScalarAttr("scalar");
inline constexpr AttrKey<bool> kSingleHasNoStepAttr("single_has_no_step");
inline constexpr AttrKey<bool> kSlicesBiasAttr("slices_bias");
inline constexpr AttrKey<bool> kStackAttr("stack");
inline constexpr AttrKey<bool> kTransposeLeftAttr("transpose_left");
inline constexpr AttrKey<bool> kTransposeRightAttr("transpose_right");
inline constexpr AttrKey<bool> kTransposedAttr("transposed");
inline constexpr AttrKey<bool> kUnlessEmptyAttr("unless_empty");
inline constexpr AttrKey<bool> kZeroCopiesAttr("zero_copies");

inline constexpr AttrKey<int64_t> kAxisAttr("axis");
inline constexpr AttrKey<int64_t> kBitsAttr("bits");
inline constexpr AttrKey<int64_t> kCandidatesAttr("candidates");
inline constexpr AttrKey<int64_t> kCountAttr("count");
inline constexpr AttrKey<int64_t> kFirstAttr("first");
inline constexpr AttrKey<int64_t> kGroupsAttr("groups");
inline constexpr AttrKey<int64_t> kIndexAttr("index");
inline constexpr AttrKey<int64_t> kKeepAttr("keep");
inline constexpr AttrKey<int64_t> kLaneAttr("lane");
inline constexpr AttrKey<int64_t> kLanesAttr("lanes");
inline constexpr AttrKey<int64_t> kLastAttr("last");
inline constexpr AttrKey<int64_t> kOutputsAttr("outputs");
inline constexpr AttrKey<int64_t> kSamplesAttr("samples");
inline constexpr AttrKey<int64_t> kSkippedClassAttr("skipped_class");
inline constexpr AttrKey<int64_t> kStepAttr("step");

inline constexpr AttrKey<double> kDecayedAboveAttr("decayed_above");
inline constexpr AttrKey<double> kEpsilonAttr("epsilon");
inline constexpr AttrKey<double> kEtaAttr("eta");
inline constexpr AttrKey<double> kOffsetAttr("offset");
inline constexpr AttrKey<double> kOverlapAttr("overlap");
inline constexpr AttrKey<double> kScaleAttr("scale");
inline constexpr AttrKey<double> kScoreAboveAttr("score_above");
inline constexpr AttrKey<double> kSigmaAttr("sigma");
inline constexpr AttrKey<double> kSlopeAttr("slope");

inline constexpr AttrKey<Ints> kAxesAttr("axes");
inline constexpr AttrKey<Ints> kBinsAttr("bins");
inline constexpr AttrKey<Ints> kBuffersAttr("buffers");
inline constexpr AttrKey<Ints> kDilationsAttr("dilations");
inline constexpr AttrKey<Ints> kIndexedAttr("indexed");
inline constexpr AttrKey<Ints> kKernelAttr("kernel");
inline constexpr AttrKey<Ints> kOutputPaddingAttr("output_padding");
inline constexpr AttrKey<Ints> kPadsAttr("pads");
inline constexpr AttrKey<Ints> kPermAttr("perm");
inline constexpr AttrKey<Ints> kRangeAttr("range");
inline constexpr AttrKey<Ints> kStepsAttr("steps");
inline constexpr AttrKey<Ints> kStridesAttr("strides");

inline constexpr AttrKey<std::string> kAlgorithmAttr("algorithm");
inline constexpr AttrKey<std::string> kBackendAttr("backend");
inline constexpr AttrKey<std::string> kCalleeAttr("callee");
inline constexpr AttrKey<std::string> kDeviceAttr("device");
inline constexpr AttrKey<std::string> kLayoutAttr("layout");
inline constexpr AttrKey<std::string> kMessageAttr("message");
inline constexpr AttrKey<std::string> kNameAttr("name");
inline constexpr AttrKey<std::string> kOpAttr("op");
inline constexpr AttrKey<std::string> kTripsAttr("trips");
inline constexpr AttrKey<std::string> kWithAttr("with");

inline constexpr AttrKey<DType> kDtypeAttr("dtype");
inline constexpr AttrKey<DType> kToAttr("to");

inline constexpr AttrKey<Dims> kValuesAttr("values");

}  // namespace pirogue
