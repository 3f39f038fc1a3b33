# A whole pool on one Vagrant machine. `kiso-htcondor up` creates it.
name: personal-pool

sites:
  - kind: vagrant
    backend: virtualbox          # or libvirt
    box: rocky-9                 # or the address or path of a .box file
    resources:
      machines:
        - labels: [compute]
          flavour: medium        # tiny, small, medium, big, large or extra-large
          number: 1
      networks:
        - labels: [pool]
          cidr: 192.168.56.0/24  # VirtualBox allows this range without further setup

deployment:
  htcondor:
    - kind: personal             # central manager, submit and execute node in one
      labels: [compute]
      # config:                  # HTCondor settings; or config_file: personal.conf
      #   NUM_CPUS: 2

experiments:                     # for `kiso-htcondor study` or `kiso run`
  - kind: htcondor
    name: first                  # its results go in output/first
    command: sleep {seconds}     # run once for each value; or `main:` with a submit file or a DAG
    grid:
      seconds: [1, 2, 3]
    count: 2                     # repetitions
