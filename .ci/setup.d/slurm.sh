# A real Slurm, for the test of `tune --slurm`.
if ! command -v slurmctld >/dev/null || ! command -v ip >/dev/null; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300 install -y -qq --no-install-recommends \
        slurmctld slurmd slurm-client munge iproute2 >/dev/null
fi
