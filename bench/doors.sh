#!/usr/bin/env bash
# Times every way in, small and large, and then bystanders beside many computer matches.
#   bench/doors.sh target/release/rps
set -euo pipefail
rps=$1
scratch=$(mktemp -d)
trap 'kill $(jobs -pr) 2>/dev/null || true; rm -rf "$scratch"' EXIT
head -c 32 /dev/urandom | base64 >"$scratch/secret"

for flags in "" "--via unary" "--via web" --tls "--via unary --jwt-secret-file $scratch/secret" --commit-reveal \
  "--opponent computer" "--opponent expert" "--first-to 3" "--opponent rated" "--opponent invite --first-to 3"; do
  for players in 200 2000; do
    echo "${flags/$scratch\//} | $("$rps" bench --players $players --duration 2s $flags --json)"
  done
done

coproc { exec "$rps" serve --listen 127.0.0.1:0 --store "$scratch/store" --no-rate-limits 2>/dev/null; }
read -r _ _ address <&"${COPROC[0]}"
for crowd in computer expert computer expert; do
  "$rps" bench --server "$address" --opponent $crowd --players 2000 --pace 100ms-300ms --duration 14s >/dev/null &
  # The expert does its full work from round 20.
  sleep 5
  echo "beside $crowd | $("$rps" bench --server "$address" --players 200 --pace 50ms-150ms --duration 8s --json)"
  wait $!
done
