from drperf.bot.cli import main

main(prog_name="drperf")
