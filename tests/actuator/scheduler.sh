#!/bin/sh
# A scheduler in a folder: scheduler.sh FOLDER nodes|inspect|drain|release [NODE [REASON]].
# A node is closed while closed/NODE exists. Files in faults/ are named VERB or VERB-NODE, then
# .fail (exit 1), .ignore (do nothing), .before or .after (wait there until the file is gone).
cd "$1" || exit 2
verb=$2 node=$3
echo "$verb $node" >> calls

has() { [ -e "faults/$verb.$1" ] || [ -e "faults/$verb-$node.$1" ]; }
wait_at() {
    has "$1" || return 0
    : > "waiting/$verb.$1"
    while has "$1"; do sleep 0.02; done
}

has fail && { echo "server unreachable" >&2; exit 1; }
has ignore && exit 0
wait_at before
case $verb in
nodes)
    while read -r name queues; do
        if [ -e "closed/$name" ]; then echo "$name drained $queues"; else echo "$name up $queues"; fi
    done < nodes ;;
inspect) if why=$(cat "closed/$node" 2> /dev/null); then echo "closed $why"; else echo open; fi ;;
drain) printf %s "$4" > "new-$$" && mv "new-$$" "closed/$node" ;;
release) rm "closed/$node" ;;
esac
wait_at after
