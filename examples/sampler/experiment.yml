# Python jobs that need NumPy. Try: kiso-htcondor run sampler.sub --up
name: sampler

sites:
  - kind: vagrant
    backend: virtualbox
    box: rocky-9
    user: vagrant
    config_extra: 'config.vm.synced_folder ".", "/vagrant", disabled: true'
    resources:
      machines:
        - {labels: [manager, submit], flavour: small, number: 1}
        - {labels: [execute], flavour: medium, number: 2}
      networks:
        - {labels: [pool], cidr: 192.168.58.0/24}

deployment:
  htcondor:
    - {kind: central-manager, labels: [manager]}
    - {kind: submit, labels: [submit]}
    - {kind: execute, labels: [execute]}
