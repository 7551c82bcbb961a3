# shellcheck shell=bash
# Sourced after common.sh by the scripts that run private copies of system daemons.

# install_daemon PACKAGE SERVICE installs a missing package without letting its service run, now or
# after a reboot. A service that the machine already has is left alone.
install_daemon() (
  [[ -z ${GRADWIRE_NO_INSTALL:-} ]] || return 0
  [[ $(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null) != installed ]] || return 0

  if [[ ! -e /usr/sbin/policy-rc.d ]]; then
    trap 'rm -f /usr/sbin/policy-rc.d' EXIT
    printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d
    chmod 755 /usr/sbin/policy-rc.d
  fi
  install_packages "$1"
  if [[ -d /run/systemd/system ]]; then
    systemctl --quiet disable --now "$2.socket" 2>/dev/null || true
    systemctl --quiet disable --now "$2.service"
  else
    /usr/sbin/update-rc.d "$2" disable >/dev/null
  fi
)

# wait_until SECONDS COMMAND... repeats the command until it succeeds, and fails at the deadline.
wait_until() {
  local deadline=$((SECONDS + $1))
  until "${@:2}"; do
    ((SECONDS <= deadline)) || return 1
    sleep 0.02
  done
}
