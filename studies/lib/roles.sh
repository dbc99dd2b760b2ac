# shellcheck shell=bash
# What the studies' `roles` scripts share. They run from the cache: on the host, in a container or in a guest.
set -euo pipefail
cache=$(cd "$(dirname "$0")" && pwd)
root=$cache/root
export PATH=$root/usr/bin:$root/usr/sbin:$PATH:/usr/sbin:/sbin LC_ALL=C
export LD_LIBRARY_PATH=$root/usr/lib/$HOSTTYPE-linux-gnu:$root/lib/$HOSTTYPE-linux-gnu

# unprivileged FOLDER COMMAND...: becomes a server that refuses to be root, and owns FOLDER.
unprivileged() {
    local folder=$1 disguise=(unshare --map-user=65534 --map-group=65534)
    shift
    [ "$(id -u)" = 0 ] || exec "$@"
    # On the host, another user could not reach root's cache. A container allows no disguise.
    ! "${disguise[@]}" true 2>/dev/null || exec "${disguise[@]}" "$@"
    chown -R 65534:65534 "$folder"
    exec setpriv --reuid=65534 --regid=65534 --clear-groups "$@"
}

# apache_settings FOLDER ADDRESS MODULE...: what every Apache here begins with.
apache_settings() {
    local module
    printf '%s\n' "ServerRoot \"$1\"" "DefaultRuntimeDir \"$1\"" "PidFile pid" "ErrorLog errors" "ServerName localhost" "Listen $2"
    for module in authz_core "${@:3}"; do echo "LoadModule ${module}_module \"$root/usr/lib/apache2/modules/mod_$module.so\""; done
}
