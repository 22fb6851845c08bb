from signreel.cli.main import run

run()
