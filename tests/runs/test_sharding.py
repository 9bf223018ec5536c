from hypothesis import given
from hypothesis import strategies as st

from onnx_parity.runs.planning.sharding import ShardPolicy, cut


@given(st.lists(st.floats(0.01, 30), min_size=1, max_size=60), st.integers(1, 8))
def test_every_case_is_in_one_shard_of_each_kind_and_costs_are_even(seconds, least):
    costs = {f"case-{number}": cost for number, cost in enumerate(seconds)}
    shards = cut(list(costs), costs, ["cpu", "gpu"], ShardPolicy(least, 40))
    builds = {shard.name: shard for shard in shards if shard.after is None}
    assert sorted(case for shard in builds.values() for case in shard.cases) == sorted(costs)
    assert len({(shard.after, shard.pool) for shard in shards if shard.after}) == 2 * len(builds)
    assert all(shard.cases == builds[shard.after].cases for shard in shards if shard.after)
    loads = [sum(costs[case] for case in shard.cases) for shard in builds.values()]
    assert max(loads) <= sum(seconds) / min(least, len(seconds)) + max(seconds) + 1e-9
    assert [case for shard in builds.values() for case in shard.cases] == list(costs)
