pir 1
// x = 0.999 x + 0.5, n times.
program(%n: i64[], %x: f32[A]) -> ("y") {
  %zero = tensor.constant {value = dense<i64[], [0]>}
  %one = tensor.constant {value = dense<i64[], [1]>}
  %scale = tensor.constant {value = dense<f32[], [0.999]>}
  %shift = tensor.constant {value = dense<f32[], [0.5]>}
  %starts = tensor.less %zero, %n
  %trips, %last = cf.while %starts, %zero, %x do(%i: i64[], %old: f32[A]) {
    %scaled = tensor.mul %old, %scale
    %next = tensor.add %scaled, %shift
    %j = tensor.add %i, %one
    %again = tensor.less %j, %n
    cf.yield %again, %j, %next
  }
  cf.return %last
}
