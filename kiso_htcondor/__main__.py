from kiso_htcondor.cli import main

main(prog_name="kiso-htcondor")
