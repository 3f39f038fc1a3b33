# Machines that already exist. Put in their addresses, then run `kiso-htcondor up`.
name: ssh-pool

sites:
  - kind: ssh                    # one site for each private network
    name: lab
    # user: alice                # root, or a user with sudo; default: from ~/.ssh/config
    # key: ~/.ssh/id_ed25519     # default: the agent and ~/.ssh/config
    # gateway: alice@bastion     # a jump host
    resources:
      machines:
        - labels: [manager, submit]
          address: 192.0.2.11    # for SSH, and for the other nodes of this site
          # public_address: 203.0.113.11   # for the nodes of other sites
        - labels: [execute]
          address: 192.0.2.12
        - labels: [execute]
          address: 192.0.2.13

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
