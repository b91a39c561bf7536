import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mailfilter.classify.folders.postings import Postings
from mailfilter.classify.folders.thresholds import Record, floor_for, threshold_for
from mailfilter.classify.lesson import Lesson
from mailfilter.classify.spam import bayes, views
from mailfilter.classify.spam.calibration import Calibration, label_noise
from mailfilter.classify.spam.counts import FEATURES, Counts
from mailfilter.classify.spam.evidence import SHIPPED, Facts, inputs_of
from mailfilter.classify.spam.views import Scores
from mailfilter.features.sign import NO_SIGNS, Sign
from mailfilter.features.spam import VIEW_BITS, Features


def in_first_view(*ids):
    return Features(np.array(ids, np.uint32), [0, *[len(ids)] * 4])


def test_bayes_score_agrees_with_the_formula():
    model = bayes.Bayes()
    model.add(in_first_view(1, 2), True, [1000, 0, 0, 0])
    model.add(in_first_view(2, 3), False, [1000, 0, 0, 0])
    ratio = math.log((1000 + bayes.SMOOTHING) / bayes.SMOOTHING) ** (1 + bayes.EMPHASIS)
    assert model.scores(in_first_view(1, 2, 2**VIEW_BITS - 1)).views == pytest.approx(
        [ratio * (1000 / 3) ** 0.65 / math.sqrt(1000), 0, 0, 0], abs=1e-5
    )


def test_ten_times_more_of_one_class_does_not_tilt_a_shared_feature():
    model = bayes.Bayes()
    for spam in [True] * 1000 + [False] * 100:
        model.add(in_first_view(7), spam, [1000, 0, 0, 0])
    assert model.scores(in_first_view(7)).views[0] == pytest.approx(0, abs=0.01)


def test_scores_stay_the_same_to_the_last_bit_when_the_ratios_are_tabled():
    model, chance = bayes.Bayes(), np.random.default_rng(0)
    messages = [in_first_view(*np.unique(chance.integers(0, 9000, 5000))) for _ in range(9)]
    for number, features in enumerate(messages):
        model.add(features, number % 3 == 0, [int(chance.integers(1, 1000)), 0, 0, 0])
    before = model.scores(messages[0])
    model.tabulate()
    assert model.scores(messages[0]) == before


@given(
    st.lists(
        st.tuples(
            st.sets(st.sampled_from([0, 1, 63, 64, 65, 9000, FEATURES - 1])), st.booleans(), st.integers(1, 40_000)
        )
    ),
    st.integers(0, 9),
)
def test_counts_are_those_of_a_dictionary_in_every_form(lessons, spread_at):
    counts, slow, probe = Counts(), Counter(), np.array([0, 1, 2, 63, 64, 65, 9000, FEATURES - 1], np.uint32)
    undone = [(ids, spam, -amount) for ids, spam, amount in lessons[::2]]
    for number, (ids, spam, amount) in enumerate(lessons + undone):
        if number == spread_at:
            counts.spread()
        counts.add(np.array(sorted(ids), np.uint32), spam, np.full(len(ids), amount))
        slow.update({(feature, spam): amount for feature in ids})
    expected = [[slow[feature, False], slow[feature, True]] for feature in probe.tolist()]
    assert counts.of(probe).tolist() == Counts(counts.export()).of(probe).tolist() == expected


def test_a_mistake_teaches_more_than_a_confirmation():
    assert bayes.surprise([-3] * 4, True, 1)[0] > 20 * bayes.surprise([3] * 4, True, 1)[0]


def evidence(score):
    return inputs_of(Facts(score, bayes.Novelty(0, 0, 0, 0), ham=1000, spam=1000, ham_of_its_kind=1000))


def test_mail_that_is_left_in_the_inbox_is_doubted_more_where_nearly_all_mail_is_spam():
    assert label_noise(0, False, (500, 0)) == label_noise(0, False, (100, 300)) == pytest.approx(0.2)
    assert label_noise(0, False, (3, 300)) > 0.8


def test_a_few_rescues_of_spammy_mail_do_not_turn_the_lessons_score_around():
    calibration = Calibration()
    for place in range(3):
        calibration.add(Lesson(place, "", False, (), training_order=place), evidence(1), 0, 0, mistake=True)
    weights = calibration.weights({})
    assert weights.log_odds(evidence(4), NO_SIGNS) > weights.log_odds(evidence(1), NO_SIGNS)


def test_calibration_finds_the_true_odds():
    chance, calibration = np.random.default_rng(0), Calibration()
    for place, score in enumerate(chance.normal(0, 2, 4000)):
        has_sign = chance.random() < 0.3
        is_spam = chance.random() < 1 / (1 + math.exp(1 - 1.5 * score - 2 * has_sign))
        lesson = Lesson(place, "", is_spam, (), training_order=place)
        calibration.add(lesson, evidence(score), int(Sign.REPLY_TO) * has_sign, 0, mistake=False)
    weights = calibration.weights({Sign.REPLY_TO: 0.5})
    assert [weights.log_odds(evidence(score), NO_SIGNS) for score in (-2, 1, 2)] == pytest.approx([-4, 0.5, 2], abs=0.4)
    assert weights.signs[Sign.REPLY_TO] == pytest.approx(2, abs=0.3)
    for place in range(4000):
        calibration.remove(place)
    assert calibration.weights({Sign.REPLY_TO: 0.5}) == (list(SHIPPED), {Sign.REPLY_TO: 0.5})


def test_a_record_of_missed_spam_alone_does_not_lower_the_bar():
    gains = []
    for corrections in (True, False):
        calibration = Calibration()
        before = calibration.weights({}).log_odds(evidence(0.2), NO_SIGNS)
        for place in range(200):
            lesson = Lesson(place, "", place % 50 > 0, (), training_order=place)
            calibration.add(lesson, evidence(0.2), 0, 0, mistake=corrections)
        gains.append(calibration.weights({}).log_odds(evidence(0.2), NO_SIGNS) - before)
    assert gains[0] < gains[1] - 1


def test_padding_the_body_with_ham_moves_the_score_only_so_far():
    unpadded = views.combined(Scores([2] * 4))
    assert views.combined(Scores([2, -20, 2, 2])) == pytest.approx(unpadded - views.SHARES[1] * views.BODY_LEEWAY)
    assert views.combined(Scores([-2, 20, -2, -2])) > 0


def test_the_worst_passage_counts_only_where_the_header_and_the_subject_agree_with_it():
    assert views.combined(Scores([3, -3, 3, -4], passage=3.4)) == pytest.approx(views.combined(Scores([3] * 4)), 0.02)
    forwarded = [-3, -1, -2, -3]
    assert views.combined(Scores(forwarded, passage=9)) == views.combined(Scores(forwarded))


def threshold(confidence, right):
    return threshold_for(0.95, Record(confidence, right * 1.0, np.ones(len(confidence))))


def test_the_threshold_follows_the_record():
    confidence = np.linspace(0.5, 1, 1000)
    assert threshold(confidence, np.ones(1000)) < 0.65
    assert 0.88 < threshold(confidence, confidence > 0.9) < 0.95
    assert 0.9 <= threshold(confidence[:0], confidence[:0]) < 0.95
    assert threshold(confidence, np.zeros(1000)) > 1


def test_a_bad_patch_is_forgotten():
    confidence, is_right = np.tile(np.linspace(0.8, 0.999, 100), 8), np.arange(800) % 3 > 0
    assert threshold(confidence, is_right | (np.arange(800) >= 200)) < 0.9
    assert threshold(confidence, is_right | (np.arange(800) < 600)) > 1


def test_one_sure_mistake_does_not_stop_filing():
    confidence = np.linspace(0.99, 0.999, 12)
    assert threshold(confidence, confidence < 0.999) < 0.99


def test_the_later_the_lessons_are_the_surer_a_move_has_to_be():
    assert [floor_for(0.95, lag) for lag in (0, 16, 1000)] == pytest.approx([0.5, 0.73, 0.96])


@given(st.lists(st.sets(st.integers(0, 9), min_size=1) | st.sampled_from(["remove", "flatten"]), max_size=25))
def test_postings_agree_with_a_dictionary(steps):
    postings, messages = Postings.empty(), {}
    for row, step in enumerate(steps):
        if step == "flatten":
            postings = Postings(*postings.flat(None))
        elif step != "remove":
            messages[row] = np.array(sorted(step), np.uint32)
            postings.add(row, messages[row], np.full(len(step), 9, np.uint8))
        elif messages:
            victim = list(messages)[len(messages) // 2]
            postings.remove(victim, messages.pop(victim))
    slow = [[row << 8 | 9 for row, terms in messages.items() if term in terms] for term in range(11)]
    counts = postings.frequencies(np.arange(11, dtype=np.uint32))
    entries = postings.latest(counts.nonzero()[0].astype(np.uint32), counts[counts > 0].clip(max=2))
    assert (counts.tolist(), entries.tolist()) == (list(map(len, slow)), [entry for own in slow for entry in own[-2:]])
