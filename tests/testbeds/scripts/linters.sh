#!/bin/bash
# Starts nothing: installs the programs that check the files in deploy/.
. "$(dirname "$0")/lib.sh"

up() { need_debs prometheus prometheus-alertmanager docker-compose systemd; write_run; }
down() { :; }
main "$@"
