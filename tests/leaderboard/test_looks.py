from veilbench.leaderboard.plot_styles import looks
from veilbench.runner import catalog


def test_a_built_in_defense_looks_the_same_on_every_board():
    everything = looks(catalog.defenses())
    for name, look in everything.items():
        assert looks(["a-plug-in", name])[name] == look
    assert len({each.colour for each in everything.values()}) == len(everything)
    assert len({each.shape for each in everything.values()}) == len(everything)


def test_no_two_defenses_of_a_board_look_alike():
    names = [*(f"own-{at}" for at in range(40)), *catalog.defenses()]
    assert len(set(looks(names).values())) == len(names)
