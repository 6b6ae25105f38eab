# For the checks that need a corpus, which is not part of this repository.

# Whether the folder $1 is there. If it is not, that is said, and under CI=true the script ends with a failure.
has_corpus() {
  [[ -d $1 ]] && return
  if [[ ${CI:-} == true ]]; then
    echo "$0 finds no corpus at $1." >&2
    exit 1
  fi
  echo "$0 finds no corpus at $1, and skips the checks that need it." >&2
  return 1
}
