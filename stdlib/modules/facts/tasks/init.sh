#!/bin/sh
# shellcheck disable=SC1091,SC2154
. "$PT__installdir/moonherd/files/package.sh"
. "$PT__installdir/moonherd/files/service.sh"
. "$PT__installdir/moonherd/files/facts.sh"
print_facts
