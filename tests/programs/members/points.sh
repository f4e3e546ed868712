# shellcheck shell=sh
# Where a script waits for its test: see tests/harness/ordeal.py.
birthmark=$(od -An -N8 -tx8 /dev/urandom | tr -d ' ')

reach() {
  echo "@at $1 $birthmark" >&2
  until [ -L "$TEST_BOARD/$1" ]; do sleep 0.02; done
}
