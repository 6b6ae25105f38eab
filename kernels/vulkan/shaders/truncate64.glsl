// Saturates; NaN gives 0. A macro, so that it also serves f64, which not every device has.
#define TRUNCATE(x) (isnan(x) ? 0l : abs(x) < 9223372036854775808.0 ? int64_t(x) : x > 0.0 ? ~(1l << 63) : 1l << 63)

