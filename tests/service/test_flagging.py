"""What the traffic shows of a filter before our milter."""

from mailfilter.clock import DAY, SimulatedClock
from mailfilter.config.schema import Config
from mailfilter.service.flagging import is_shown
from mailfilter.service.service import Service


def test_it_takes_three_networks_to_show_a_filter_and_it_is_forgotten_when_it_stops():
    service = Service.in_memory(Config(), clock=(clock := SimulatedClock(1e9)))
    too_few = ["192.0.2.1", "192.0.2.2", None, "nonsense", "2001:db8:1:1::1", "2001:db8:2:2::1"]
    assert not any(is_shown(service, "milter", client) for client in too_few)
    assert is_shown(service, "milter", "198.51.100.1")
    assert not is_shown(service, "another milter", None)
    clock.advance(89 * DAY)
    assert is_shown(service, "milter", None)
    clock.advance(2 * DAY)
    assert not is_shown(service, "milter", None)
