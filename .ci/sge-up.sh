#!/bin/bash
# A throwaway one-node Grid Engine for tests, from Debian's packages, unpacked in $SGE_TEST_DIR.
#   sge-up.sh fetch                 downloads them
#   isolated.sh sge-up.sh run CMD   runs CMD with the cluster up, and qsub on PATH
# Its daemons cannot be told an address, and its programs look in /usr/lib/gridengine:
# hence the isolation.
set -euo pipefail
dir=${SGE_TEST_DIR:?name a folder}
tree=$dir/tree
programs=$tree/usr/lib/gridengine
share=$tree/usr/share/gridengine

die() { echo "sge-up: $*" >&2; exit 1; }

fetch() {
    mkdir -p "$dir/debs"
    cd "$dir/debs"
    apt-get -qq -o Acquire::Retries=3 -o APT::Sandbox::User=root \
        download gridengine-{master,exec,client,common} libjemalloc2
    for package in *.deb; do dpkg -x "$package" "$tree"; done
}

patiently() {
    for _ in {1..240}; do "$@" >/dev/null 2>&1 && return; sleep 0.25; done
    cat "$state"/qmaster/messages "$state"/execd/*/messages >&2 || true
    die "gave up on: $*"
}

queue_is_up() { qstat -f -qs u | grep -q all.q && return 1; qstat -f | grep -q all.q; }

start() {
    [ "${HMWAVE_TEST_SCHEDULERS:-}" ] || die "run this through isolated.sh"
    state=$(mktemp -d "$dir/state.XXXXXX")
    export SGE_ROOT=$state/root SGE_CELL=default SGE_QMASTER_PORT=16444 SGE_EXECD_PORT=16445
    export LD_LIBRARY_PATH=$programs:$tree/usr/lib/$(uname -m)-linux-gnu PATH=$programs:$PATH
    mkdir -p /usr/lib/gridengine
    mount --bind "$programs" /usr/lib/gridengine
    local common=$SGE_ROOT/default/common folder arch
    mkdir -p "$common" "$state"/{qmaster/job_scripts,execd,db} "$SGE_ROOT"/{bin,lib,utilbin}
    for folder in bin lib utilbin; do
        for arch in lx-amd64 lx-arm64; do ln -s "$programs" "$SGE_ROOT/$folder/$arch"; done
    done
    sed -e 's/sgeadmin/none/; s/^ignore_fqdn.*/ignore_fqdn true/' \
        -e "s#/var/spool/gridengine/spooldb#$state/db#; s#/var/spool/gridengine#$state#" \
        -e "s#/usr/sbin#$SGE_ROOT/bin#" "$share/default-bootstrap" >"$common/bootstrap"
    sed -E -e "s#/var/spool/gridengine#$state#; s/^(min_[ug]id).*/\1 0/" \
        -e 's#^mailer.*#mailer /bin/true#; s/^(load_report_time).*/\1 00:00:02/' \
        -e 's/^(max_aj_tasks).*/\1 4/; s/^(max_u_jobs).*/\1 2/' \
        "$share/default-configuration" >"$state/conf"  # small limits, for the tests to meet
    echo localhost >"$common/act_qmaster"
    echo localhost $(getent hosts 127.0.0.1 | cut -d' ' -f2- | sed 's/\blocalhost\( \|$\)//g') \
        >"$common/host_aliases"
    spoolinit berkeleydb libspoolb "$state/db" init
    spooldefaults.bin configuration "$state/conf"
    spooldefaults.bin complexes "$share/util/resources/centry"
    spooldefaults.bin usersets "$share/util/resources/usersets"
    spooldefaults.bin managers root
    sge_qmaster
    patiently qconf -sh
    qconf -as localhost
    qconf -ssconf | sed -E 's/^(schedule_interval).*/\1 0:0:1/' >"$state/scheduler"
    qconf -Msconf "$state/scheduler"
    qconf -sq | sed -E -e 's/^(qname).*/\1 all.q/; s/^(hostlist).*/\1 localhost/; s/^(slots).*/\1 3/' \
        -e "s/^(load_thresholds|pe_list).*/\1 NONE/; s#^(tmpdir).*#\1 $state#" >"$state/queue"
    qconf -Aq "$state/queue"
    sge_execd
    patiently queue_is_up
}

case ${1:-} in
fetch) fetch ;;
run) start >&2; shift; exec "$@" ;;
*) die "usage: $0 fetch | run COMMAND..." ;;
esac
