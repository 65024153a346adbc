import pytest

from tests.builders import claim, counted_node, engine, pod, request


@pytest.mark.parametrize(("policy", "node"), [("fgd", "leaves-6"), ("fgd-buddy", "leaves-4")])
def test_a_tie_goes_to_the_node_that_is_left_with_a_power_of_two(policy, node):
    nodes = counted_node("leaves-6", 7), counted_node("leaves-4", 5)
    cluster = engine(*nodes, policy=policy, known_mix=[request(claim())])
    assert cluster.place(pod(claim())).node == node
