# Four Vagrant machines. `kiso-htcondor up` creates them; `up --local` uses containers instead.
name: distributed-pool

sites:
  - kind: vagrant
    backend: virtualbox          # or libvirt
    box: rocky-9                 # or the address or path of a .box file
    resources:
      machines:
        - labels: [manager, submit]
          flavour: small         # tiny, small, medium, big, large or extra-large
          number: 1
        - labels: [execute]
          flavour: small
          number: 3
      networks:
        - labels: [pool]
          cidr: 192.168.56.0/24  # VirtualBox allows this range without further setup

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
