from . import main

main(prog_name="deap-ensemble")
