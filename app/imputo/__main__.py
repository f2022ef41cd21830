from imputo.cli import app

app(prog_name="imputo")
