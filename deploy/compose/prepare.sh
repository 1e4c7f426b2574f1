#!/bin/sh
# Makes the passwords and the files to fill in. It never replaces one that is there.
set -eu
cd "$(dirname "$0")"

# Compose mounts files with their owner and mode, and the containers run as three different users.
# So the files are readable by all, and the folder around them keeps this machine's users out.
umask 022
mkdir -p secrets/tokens
chmod 700 secrets

for name in postgres store temporal; do
  file=secrets/$name-password
  [ -s "$file" ] || od -An -N24 -tx1 /dev/urandom | tr -d ' \n' >"$file"
done
touch secrets/tokens/datahub secrets/tokens/forge
[ -e tidegate.toml ] || cat tidegate.example.toml >tidegate.toml

echo "Now edit $PWD/tidegate.toml, and put your tokens in the files in $PWD/secrets/tokens."
