from dagship import order


def test_loops_that_an_edge_joins_stay_apart_and_the_lower_comes_first():
    parents = {"a": ["b", "outside"], "b": ["a"], "between": ["b"], "c": ["between", "d"], "d": ["c"], "own": ["own"]}
    assert order.loops(parents) == [{"c", "d"}, {"a", "b"}]


def test_a_loop_can_be_longer_than_the_recursion_limit():
    parents = {str(number): [str((number + 1) % 20_000)] for number in range(20_000)}
    assert order.loops(parents) == [set(parents)]
