#!/bin/sh
# Starts a one-node Slurm in the current folder, and has it tune three problems with the last task killed, then again.
# It runs in network and process namespaces of its own, so nothing can reach the daemons and none outlives it.
set -eu
here=$PWD host=$(hostname -s)
chmod 755 .
ip link set lo up
# With only 127.0.0.1, getaddrinfo finds no address that it will return.
ip addr add 127.0.0.2/8 dev lo

export SLURM_CONF=$here/slurm.conf
cat >"$SLURM_CONF" <<CONF
ClusterName=test
SlurmctldHost=$host(127.0.0.1)
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket=$here/munge.sock
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
MailProg=/bin/true
StateSaveLocation=$here/state
SlurmdSpoolDir=$here/spool
SlurmctldPidFile=$here/slurmctld.pid
SlurmdPidFile=$here/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
NodeName=node NodeHostname=$host NodeAddr=127.0.0.1 CPUs=3
PartitionName=all Nodes=node Default=YES State=UP
CONF

wait_until() {
    tries=0
    until eval "$1" >/dev/null 2>&1; do
        [ $((tries += 1)) -lt 1200 ] || { echo "gave up waiting until: $1"; tail ./*.log ./*.err; exit 1; }
        sleep 0.1
    done
}

mkdir state spool
mungekey --create --keyfile=munge.key
munged --foreground --force --socket="$here/munge.sock" --key-file="$here/munge.key" --pid-file="$here/munge.pid" \
    --seed-file="$here/munge.seed" --origin=127.0.0.1 >munged.log 2>&1 &
wait_until 'test -S munge.sock'
slurmctld -D >slurmctld.log 2>&1 &
slurmd -D -N node >slurmd.log 2>&1 &
wait_until 'sinfo --noheader --format=%t | grep -x idle'

tune() {
    status=0
    "$KERNSMITH" tune gemm:8x8x8 gemm:9x9x9 gemm:10x10x10 --device cpu --threads 1 --vendor none --evaluations 2 \
        --budget 10m --slurm 3 --json -- --job-name="a test" >"$1.json" 2>"$1.err" || status=$?
    echo "$1: $status"
}

# While this holds the device, every task is sure to be running and unfinished.
exec 9>kernsmith-cpu.lock
flock 9
tune first 9>&- &
first=$!
wait_until 'test -e store.db.slurm/*/task-3.db'
scancel --signal=KILL --full "$(squeue --noheader --name="a test" --format=%F | head -n 1)_3"
flock --unlock 9
wait $first
tune second
tune third
"$KERNSMITH" tune --level blas1=simple --device cpu --threads 1 --vendor none --evaluations 1 --budget 2s \
    --slurm 2 --store level.db --json >level.json 2>level.err || cat level.err
