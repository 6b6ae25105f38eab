pir 1
// n steps, each of which appends a key to a cache and attends to all of it.
program(%n: i64[], %h: f32[1, 256], %w: f32[256, 256]) -> ("y") {
  %zero = tensor.constant {value = dense<i64[], [0]>}
  %one = tensor.constant {value = dense<i64[], [1]>}
  %starts = tensor.less %zero, %n
  %trips, %y, %whole = cf.while %starts, %zero, %h, %h do(%i: i64[], %old: f32[1, 256], %past: f32[?, 256]) {
    %key = tensor.matmul %old, %w
    %cache = tensor.concat %past, %key {axis = 0}
    %attended = tensor.attention %old, %cache, %cache {scale = 0.0625}
    %sum = tensor.add %attended, %key
    %next = tensor.tanh %sum
    %j = tensor.add %i, %one
    %again = tensor.less %j, %n
    cf.yield %again, %j, %next, %cache
  }
  cf.return %y
}
