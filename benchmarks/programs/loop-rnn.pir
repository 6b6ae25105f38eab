pir 1
// h = tanh(h @ w), n times.
program(%n: i64[], %h: f32[A, B], %w: f32[C, D]) -> ("y") {
  %zero = tensor.constant {value = dense<i64[], [0]>}
  %one = tensor.constant {value = dense<i64[], [1]>}
  %starts = tensor.less %zero, %n
  %trips, %last = cf.while %starts, %zero, %h do(%i: i64[], %old: f32[A, ?]) {
    %mixed = tensor.matmul %old, %w
    %next = tensor.tanh %mixed
    %j = tensor.add %i, %one
    %again = tensor.less %j, %n
    cf.yield %again, %j, %next
  }
  cf.return %last
}
