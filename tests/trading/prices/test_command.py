"""`batchsim prices`."""

import argparse

from batchsim.cli.main import main
from batchsim.cli.price_options import add_price_options, prices_from


def test_it_shows_what_was_understood(write, capsys):
    rows = "".join(f"2021-03-0{day},[b]\x1b[2J,2,{day % 3 or ''}\n" for day in range(1, 5))
    assert main(["prices", str(write("Date,Ticker,Close,Adj Close\n" + rows))]) == 0
    shown = capsys.readouterr().out
    assert "long; dates in column 1 ('Date'), symbols in column 2 ('Ticker')" in shown
    assert "closes in column 4 ('Adj Close')" in shown
    assert "3, from 2021-03-01 to 2021-03-04" in shown
    assert "dropped 1 of 4 dates (2021-03-03)" in shown
    assert r"[b]\x1b[2J" in shown


def test_an_ambiguous_file_names_the_flag(write, capsys):
    path = str(write("Date,Close\n01/02/2021,1\n"))
    assert main(["prices", path]) == 1
    assert "--dayfirst" in capsys.readouterr().err
    assert main(["prices", path, "--no-dayfirst"]) == 0
    assert "from 2021-01-02" in capsys.readouterr().out


def test_other_commands_share_the_flags(write):
    add_price_options(parser := argparse.ArgumentParser())
    args = parser.parse_args(["--symbols", "Y,X", "--missing", "forward", "--decimal", ","])
    prices = prices_from([write("Date;X;Y\n2021-03-01;1.000;2\n2021-03-02;;3\n")], args)
    assert prices.close.tolist() == [[2, 1000], [3, 1000]]
