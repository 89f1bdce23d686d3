#!/bin/sh
# make-secrets.sh [FOLDER]: a random password for each NATS user, and the server's passwords.conf.
# Passwords that exist are kept. FOLDER defaults to deploy/secrets.
set -eu
folder=${1:-$(dirname "$0")/secrets}

# The folder keeps others out. Its files must be readable by the user of a container.
mkdir -p "$folder"
chmod 700 "$folder"
cd "$folder"
umask 022

for user in ingest detector actuator notifier operator tickets; do
    [ -s $user.password ] || od -An -N24 -tx1 /dev/urandom | tr -d ' \n' >$user.password
    printf '%s_PASSWORD: "%s"\n' "$(echo $user | tr a-z A-Z)" "$(cat $user.password)"
done >passwords.conf
echo "The passwords are in $folder."
