import re

import pytest

from mailfilter.config.schema import Config
from mailfilter.message.reader import read
from mailfilter.service.scanning import judge
from mailfilter.service.service import Service
from mailfilter.service.training import train
from tests.support.mail import SAMPLE
from tests.support.programs import REPOSITORY
from tests.support.walkthrough import Walkthrough


def test_the_commands_print_what_the_page_shows(home):
    (home.path / "sample_mail").symlink_to(SAMPLE)
    page = Walkthrough("how-it-works.md", home)
    page.run(9)
    assert page.steps == []


def test_the_worked_verdict_has_the_figures_of_the_code():
    account = Service.in_memory(Config()).account()
    train(account, [str(SAMPLE)])
    section = (REPOSITORY / "docs/methods.md").read_text().partition("### One verdict")[2].partition("###")[0]
    odds = judge(account, read((SAMPLE / ".arriving/7-phish.eml").read_bytes())).judgement.odds
    scores = odds.prior, odds.learned, odds.by_starter
    others = sum(odds.terms.values()) - sum(scores)
    terms = *scores, others, sum(odds.by_sign.values()), sum(odds.stated.values()), odds.total
    assert list(map(float, re.findall(r"[+-]\d+\.\d", section))) == pytest.approx(terms, abs=0.06)
    assert all(f"{score:.1f}" in section for score in (*odds.facts.views, odds.facts.score, odds.facts.starter.score))
