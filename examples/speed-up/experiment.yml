# How much faster does a sweep get with more nodes? Try: kiso up && kiso run
name: speed-up

sites:
  - kind: vagrant
    backend: virtualbox
    box: rocky-9
    user: vagrant
    config_extra: 'config.vm.synced_folder ".", "/vagrant", disabled: true'
    resources:
      machines:
        - {labels: [manager, submit], flavour: small, number: 1}
        - {labels: [execute], flavour: small, number: 4}
      networks:
        - {labels: [pool], cidr: 192.168.59.0/24}

deployment:
  htcondor:
    - {kind: central-manager, labels: [manager]}
    - {kind: submit, labels: [submit]}
    - {kind: execute, labels: [execute], config: {NUM_CPUS: 1}}

experiments:
  - kind: htcondor
    name: scaling                # the figure is output/scaling/figures/speed-up.pdf
    command: ./work.sh {part}
    grid:
      part: 1..16
    count: 3
    vary:
      nodes: [1, 2, 4]
