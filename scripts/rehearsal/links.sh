# shellcheck shell=bash
# Sourced by host.sh: the shaped links between a host and the switch.

on_switch() { nsenter --target 1 --net "$@"; }

# bytes_per_second SPEED
bytes_per_second() {
  local -A unit=([kbit]=125 [mbit]=125000 [gbit]=125000000)
  echo $((${1%?bit} * ${unit[${1: -4}]}))
}

# shape_link DEVICE PORT SPEED limits what each end of a link sends.
shape_link() {
  local rate burst queue packet
  rate=$(bytes_per_second "$3")
  # The bucket makes up for a timer that fires 2 ms late. The queue holds 8 ms, but on a slow link
  # no fewer frames than TCP needs to recover from a loss without a timeout.
  burst=$((rate / 500 > 4000 ? rate / 500 : 4000))
  queue=$((rate / 125 > 24000 ? rate / 125 : 24000))
  # TCP hands down up to 64 KB at once, which would overflow a slow link's queue.
  packet=$((burst / 2 < 65536 ? burst / 2 : 65536))

  ip link set "$1" gso_max_size "$packet"
  tc qdisc add dev "$1" root tbf rate "$3" burst "$burst" limit "$queue"
  on_switch tc qdisc add dev "$2" root tbf rate "$3" burst "$burst" limit "$queue"
}

# add_link HOST_INDEX NETWORK_INDEX SPEED
add_link() {
  local device=eth$2 port=node$1-eth$2
  ip -batch - <<END
link add $device type veth peer name $port netns 1
address add 10.$((77 + $2)).0.$((1 + $1))/24 dev $device
link set $device up
END
  [[ $3 == none ]] || shape_link "$device" "$port" "$3"
  on_switch ip link set "$port" master "switch$2" up
}
