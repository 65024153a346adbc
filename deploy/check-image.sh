#!/usr/bin/env bash
# Builds the Dockerfile with buildah and runs the image. Needs root, but no daemon and no registry:
# the base image is made with debootstrap. With an argument, also saves the image to that archive.
set -euo pipefail
cd "$(dirname "$0")/.."

cache="${XDG_CACHE_HOME:-$HOME/.cache}/fairpack"
export STORAGE_DRIVER=vfs BUILDAH_ISOLATION=chroot
scratch=$(mktemp --directory)
trap 'rm -rf "$scratch"' EXIT
buildah() { command buildah --root "$scratch/storage" --runroot "$scratch/run" "$@"; }

if [ ! -e "$cache/debian.done" ]; then
  rm -rf "$cache/debian"
  mkdir -p "$cache"
  debootstrap --variant=minbase --include=python3,python3-venv,ca-certificates \
    bookworm "$cache/debian" >/dev/null
  touch "$cache/debian.done"
fi
base=$(buildah from scratch)
buildah copy --quiet "$base" "$cache/debian" /
# pip must trust what this machine trusts, such as a proxy's authority.
buildah copy --quiet "$base" /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
buildah commit --quiet --rm "$base" localhost/debian-python

buildah build --pull-never --build-arg BASE=localhost/debian-python --tag localhost/fairpack .

# With these covered, the image's user can write nowhere, as under readOnlyRootFilesystem.
mkdir "$scratch/empty"
container=$(buildah from --pull-never localhost/fairpack)
run() {
  buildah run --volume "$scratch/empty:/tmp:ro" --volume "$scratch/empty:/var/tmp:ro" \
    --volume "$scratch/empty:/run/lock:ro" "$container" -- "$@"
}
test "$(run id --user)" = 65532
writable=$(run find / -xdev \( ! -readable -o -path /dev \) -prune -o -type d -writable -print)
test -z "$writable"
run fairpack --version
run fairpack simulate
run python3 -c 'import fairpack.web.server, fairpack.fairness.solver, fairpack.sandbox.device_plugin'
[ $# = 0 ] || buildah push --quiet localhost/fairpack "docker-archive:$1:localhost/fairpack:latest"
echo "The image runs, as user 65532, with nowhere to write."
