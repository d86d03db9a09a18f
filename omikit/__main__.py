from omikit.cli import app

app(prog_name="omikit")
