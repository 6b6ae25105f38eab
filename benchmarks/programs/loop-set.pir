pir 1
// x[i mod len(x)] = i, for each i below n.
program(%n: i64[], %x: f32[A]) -> ("y") {
  %zero = tensor.constant {value = dense<i64[], [0]>}
  %one = tensor.constant {value = dense<i64[], [1]>}
  %size = tensor.shape %x
  %starts = tensor.less %zero, %n
  %trips, %last = cf.while %starts, %zero, %x do(%i: i64[], %old: f32[A]) {
    %place = tensor.mod %i, %size
    %item = tensor.cast %i {to = f32}
    %next = tensor.update_slice %old, %item, %place, %place {axes = [0], steps = [1], indexed = [0]}
    %j = tensor.add %i, %one
    %again = tensor.less %j, %n
    cf.yield %again, %j, %next
  }
  cf.return %last
}
