import pytest

from signreel.training.fingerspelling.search import most_trainings, search

pytestmark = pytest.mark.stack


class Rounds:
    def __init__(self, errors):
        self._errors = errors
        self.trained = set()
        self.on_disk = set()
        self.most_on_disk = 0

    def errors(self, path):
        assert not path or path in self.trained or path in self.on_disk
        self.trained.add(path)
        return self._errors(path)

    def crop(self, parent, ratios):
        assert not parent or parent in self.on_disk
        self.on_disk |= {(*parent, ratio) for ratio in ratios}
        self.most_on_disk = max(self.most_on_disk, len(self.on_disk))

    def discard(self, path):
        self.on_disk.discard(path)


def test_the_second_best_of_a_round_can_win_and_the_search_stops_when_nothing_is_gained():
    known = {(): 50, (1,): 40, (2,): 41, (3,): 42, (2, 3): 30, (3, 3): 0}
    rounds = Rounds(lambda path: known.get(path, 45))
    assert search(rounds, (1, 2, 3), 8) == (2, 3)
    assert (len(rounds.trained), (2, 3) in rounds.on_disk, len(rounds.on_disk)) == (1 + 3 + 6 + 6, True, 3)


def test_no_zoom_wins_a_tie():
    assert search(Rounds(lambda path: 10), (1, 2), 8) == ()


def test_the_announced_number_of_trainings_is_the_most():
    rounds = Rounds(lambda path: -len(path))
    assert len(search(rounds, (1, 2, 3, 4), 5)) == 5
    assert (len(rounds.trained), rounds.most_on_disk) == (most_trainings(4, 5), 8)
