# shellcheck shell=bash
# Sourced after common.sh by the checks that run one job under a scheduler and judge its result.

: "${root:?}" "${build_dir:?}"

job_flags=(--model logreg --mode sync --steps 3000 --slots 2 --threads 1)

# Stops a check that lacks root before it installs or builds anything.
require_rehearsal() { "$root/scripts/rehearse_cluster.sh" --hosts 1 true; }

# Starts the calling script again, with the argument --on_node0, on a rehearsed host. No port that
# a scheduler opens there can be reached from outside, and no daemon outlives the check.
continue_on_node0() {
  install_packages jq dataset-fashion-mnist
  [[ -n ${GRADWIRE_BUILD_DIR:-} ]] || "$root/scripts/build.sh"
  [[ -x $build_dir/bin/gradwire ]] || fail "There is no $build_dir/bin/gradwire: run scripts/build.sh."
  exec "$root/scripts/rehearse_cluster.sh" --hosts 1 -- bash "$0" --on_node0 </dev/null
}

# Moves to a folder that goes with the rehearsal, and trains there without a scheduler.
train_reference() {
  [[ -d /run/rehearsal ]] || fail "Run $0 without arguments."
  mkdir /run/check
  cd /run/check || exit
  export TMPDIR=$PWD
  timeout 120 gradwire train "${job_flags[@]}" --workers 2 --run_dir reference >reference.log 2>&1 ||
    fail_with_logs "The job failed without a scheduler."
}

fail_with_logs() {
  tail -n 20 ./*.log >&2
  fail "$*"
}

# kill_worker RUN_DIR kills worker 1 of the job there, once that trains.
kill_worker() {
  wait_until 120 grep -qs 'loss =' "$1/logs/ps-0.log" || fail_with_logs "The job in $1 did not train."
  kill -KILL "$(grep -oP 'worker 1 \(pid \K\d+' "$1/logs/ps-0.log")" ||
    fail_with_logs "The job in $1 ended before a worker could be killed."
}

# check_run RUN_DIR LAUNCHER
check_run() {
  local status roles
  [[ -f $1/summary.json ]] || fail_with_logs "The job under $2 left no summary."
  status=$(jq -r .status "$1/summary.json")
  [[ $status == completed ]] || fail_with_logs "The job under $2 is $status, not completed."
  roles=$(jq -r '[.processes[].role] | sort | join(" ")' "$1/summary.json")
  [[ $roles == 'ps worker worker' ]] ||
    fail_with_logs "The job under $2 had the processes '$roles', not one ps and two workers."
  cmp -s {reference,"$1"}/model.safetensors ||
    fail_with_logs "The job under $2 gave other weights than gradwire train does by itself."
  echo "$2: one ps and two workers completed, with the same weights as gradwire train by itself."
}
