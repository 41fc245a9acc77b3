from retr.cli.main import run

run()
