# One pool on FABRIC and Chameleon. Put in your credentials files and key, then run `kiso up`.
# `kiso-htcondor plan` shows who gets a public address, and `up --local` rehearses the pool.
name: multi-testbed-pool

sites:
  - kind: fabric
    rc_file: secrets/fabric_rc
    walltime: "04:00:00"
    site: UCSD
    image: default_rocky_9       # the default image's Python is too old for Kiso
    resources:
      machines:
        - labels: [manager, submit]   # on one machine, they share one public address
          flavour: big
          number: 1
        - labels: [execute]
          flavour: big
          number: 2
      networks:
        - labels: [pool]
          kind: FABNetv4         # one for each FABRIC location that has machines
          site: UCSD

  - kind: chameleon
    rc_file: secrets/chameleon-openrc.sh
    walltime: "04:00:00"
    lease_name: multi-testbed-pool
    key_name: my-key             # your key pair's name in this region
    image: CC-Ubuntu22.04
    resources:
      machines:
        - labels: [execute]
          flavour: compute_zen3
          number: 1
      networks: [sharednet1]

deployment:
  htcondor:                      # an entry applies to every machine that has one of its labels
    - kind: central-manager      # exactly one
      labels: [manager]
      # version: "25.0"          # for the whole pool; default: the newest LTS for every node
    - kind: submit               # where you run condor_submit
      labels: [submit]
    - kind: execute              # where jobs run
      labels: [execute]
      # config:                  # HTCondor settings for these nodes; or config_file: execute.conf
      #   NUM_CPUS: 2

experiments:                     # for `kiso-htcondor study` or `kiso run`
  - kind: htcondor
    name: first                  # its results go in output/first
    command: sleep {seconds}     # run once for each value; or `main:` with a submit file or a DAG
    grid:
      seconds: [1, 2, 3]
    count: 2                     # repetitions
