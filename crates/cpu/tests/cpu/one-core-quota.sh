# Runs a command with files that describe a quota of one core, in both versions of control groups' layout.
# It must be started in a mount namespace of its own.
set -eu
mount -t tmpfs tmpfs /sys/fs/cgroup
while IFS=: read -r _ _ group; do
    mkdir -p "/sys/fs/cgroup$group" "/sys/fs/cgroup/cpu$group"
    echo cpu >"/sys/fs/cgroup$group/cgroup.controllers"
    echo 100000 100000 >"/sys/fs/cgroup$group/cpu.max"
    echo 100000 | tee "/sys/fs/cgroup/cpu$group/cpu.cfs_quota_us" >"/sys/fs/cgroup/cpu$group/cpu.cfs_period_us"
done </proc/self/cgroup
exec "$@"
