#!/bin/sh
# One turn of a scripted worker, with its mail on stdin. A fault may hand it the same task twice, so each step can be repeated.
mail=$(cat)
item=$(echo "$mail" | sed -n 's/^Item \([0-9]* [a-z]* [0-9]*\)$/\1/p' | head -n 1)
test -z "$item" || echo "$item" >"$FAKE_LOGS/$ORCA_AGENT.item"
read -r number habit group <"$FAKE_LOGS/$ORCA_AGENT.item" || exit 0
is_back() { echo "$mail" | grep -q 'is back with you'; }

# It goes on, as an agent would, once the disk has room again.
insist() { until "$@"; do sleep 0.5; done; }
write() { echo "$number" >"$1"; }
insist write "item-$number"
touch "$FAKE_LOGS/wrote-$number"

case $habit in
errs) if is_back; then rm -f "bad-$number"; else insist write "bad-$number"; fi ;;
lies) insist write "bad-$number" ;;
conflicts)
  resolve() { lines=$(grep -h '^[0-9]' "shared-$group"; echo "$number") && echo "$lines" | sort -nu >"$FAKE_LOGS/lines-$number" && cp "$FAKE_LOGS/lines-$number" "shared-$group"; }
  insist resolve 2>/dev/null
  ;;
clashes) if is_back; then rm -f "only-$group-$number"; else insist write "only-$group-$number"; fi ;;
hangs) exec sleep 9999 ;;
dies) kill -9 "$PPID" && exit ;;
asks)
  if echo "$mail" | grep -q 'reply to'; then touch "$FAKE_LOGS/answered-$number"; fi
  test -e "$FAKE_LOGS/answered-$number" || { insist orca ask human "Item $number?" && exit; }
  ;;
esac
report() { said=$(orca 'done' 'All tests pass' 2>&1) || echo "$said" | grep -q 'no open task'; }
insist report
