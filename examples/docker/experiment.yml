# Docker jobs that write to one folder. Try: kiso-htcondor run squares.sub --up
name: docker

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
        - {labels: [pool], cidr: 192.168.60.0/24}

software:
  docker:
    labels: [execute]

deployment:
  htcondor:
    - kind: central-manager
      labels: [manager]
      shared_dirs: [/shared]
      docker_volumes:
        results: /shared/results:/results
    - {kind: submit, labels: [submit]}
    - {kind: execute, labels: [execute]}
