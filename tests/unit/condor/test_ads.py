from kiso_htcondor.condor.ads import Ad


def test_an_expression_is_neither_a_number_nor_true():
    listed = {
        "Name": "slot1@a",
        "Start": "/Expr((KeyboardIdle > 900))/",
        "HasDocker": "/Expr(Maybe)/",
        "TotalSlotCpus": "/Expr(Some)/",
        "TotalSlotMemory": 900,
        "Draining": True,
        "GlobalJobId": None,
        "Unknown": 1,
    }
    assert Ad.parse(listed) == Ad(
        name="slot1@a", start="(KeyboardIdle > 900)", total_memory=900, draining=True
    )
